"""torch's stock layers as Keras's."""

from typing import Any

from layerparity.translation.writing.operands import Laid, Tensor
from layerparity.translation.writing.rules import networks
from layerparity.translation.writing.rules.table import Context, layer
from layerparity.translation.writing.rules.windows import each_axis, keras_can_stride, pad, short

_ACTIVATIONS = {
    "SiLU": "silu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "SELU": "selu",
    "Mish": "mish",
    "Softsign": "softsign",
    "ReLU6": "relu6",
    "Hardswish": "hard_silu",
    "Hardsigmoid": "hard_sigmoid",
    "GELU": "gelu",
}


def _call(kind: str, *given: Any, **settings: Any) -> str:
    """A setting of None is Keras's default."""
    named = (f"{name}={each}" for name, each in settings.items() if each is not None)
    return f"{kind}({', '.join([*map(str, given), *named])})"


def _through(op: Context, x: Tensor, kind: str, *given: Any, **settings: Any) -> Laid:
    return x.then(f"{op.layer(_call(kind, *given, **settings), is_filled=True)}({x.code})")


def _if_absent(weight: Any) -> bool | None:
    return False if weight is None else None


def _unless(default: Any, settings: Any) -> str | None:
    return None if set(settings) == {default} else short(settings)


@layer(" ".join(_ACTIVATIONS), when=lambda m, **_: getattr(m, "approximate", "none") == "none")
def _activation(op: Context, m: Any, input: Tensor) -> Laid:
    name = next(_ACTIVATIONS[c.__name__] for c in type(m).__mro__ if c.__name__ in _ACTIVATIONS)
    return _through(op, input, "layers.Activation", repr(name))


@layer("ReLU")
def _relu(op: Context, m: Any, input: Tensor) -> Laid:
    return _through(op, input, "layers.ReLU")


@layer("LeakyReLU", when=lambda m, **_: m.negative_slope >= 0)
def _leaky_relu(op: Context, m: Any, input: Tensor) -> Laid:
    return _through(op, input, "layers.LeakyReLU", float(m.negative_slope))


@layer("ELU")
def _elu(op: Context, m: Any, input: Tensor) -> Laid:
    return _through(op, input, "layers.ELU", float(m.alpha))


@layer("Dropout")
def _dropout(op: Context, m: Any, input: Tensor) -> Laid:
    return _through(op, input, "layers.Dropout", op.size("p", float(m.p)))


@layer("Dropout1d Dropout2d Dropout3d")
def _spatial_dropout(op: Context, m: Any, input: Tensor) -> Laid:
    return networks.dropout(1, op, input, m.p)


@layer("Linear", when=lambda m, input: input.ndim > 1)
def _linear(op: Context, m: Any, input: Tensor) -> Laid:
    units = op.size("out_features", m.out_features)
    return _through(op, input.ending_in(1), "layers.Dense", units, use_bias=_if_absent(m.bias))


@layer("Embedding", when=lambda m, **_: m.max_norm is None and not m.scale_grad_by_freq)
def _embedding(op: Context, m: Any, input: Tensor) -> Laid:
    sizes = [op.size(name, getattr(m, name)) for name in ("num_embeddings", "embedding_dim")]
    x = input.in_order(range(input.rank))
    if m.padding_idx is None:
        made = _through(op, x, "layers.Embedding", *sizes)
    else:
        made = _through(op, x, "PaddedEmbedding", *sizes, padding_id=int(m.padding_idx))
    return Laid(made.code, (*x.order, x.rank))


def _has_batch(m: Any, input: Any, **_: Any) -> bool:
    return input.ndim == m.weight.ndim


def _is_plain_conv(m: Any, input: Any) -> bool:
    """Keras would compile a grouped convolution for each shape, and LiteRT has none."""
    has_layer = m.groups == 1 or (m.groups == m.in_channels and input.ndim < 5)
    can_stride = keras_can_stride(m.stride, m.dilation, m.groups > 1)
    return _has_batch(m, input) and has_layer and can_stride


@layer("Conv1d Conv2d Conv3d", when=_is_plain_conv)
def _conv(op: Context, m: Any, input: Tensor) -> Laid:
    x, rank = input.channels_last(), input.rank - 2
    reach = [(size - 1) * step for size, step in zip(m.kernel_size, m.dilation, strict=True)]
    same = [(n // 2, n - n // 2) for n in reach]
    ends = {"same": same, "valid": [(0, 0)] * rank}.get(m.padding) or [(n, n) for n in m.padding]
    padding = None
    if m.padding_mode != "zeros":
        code = pad(op, x, [n for each in ends[::-1] for n in each], m.padding_mode).code
        x = Tensor(code, x.order, value=x.value)
    elif any(map(any, ends)) and ends == same and set(m.stride) == {1}:
        padding = "'same'"
    elif any(map(any, ends)):
        widths = short([left for left, _ in ends])
        made = op.layer(f"layers.ZeroPadding{rank}D({widths})", "padding")
        x = Tensor(f"{made}({x.code})", x.order, value=x.value)
    size = (
        op.size("kernel_size", m.kernel_size[0])
        if rank == 1 < m.kernel_size[0]
        else short(m.kernel_size)
    )
    settings = {
        "strides": _unless(1, m.stride),
        "padding": padding,
        "dilation_rate": _unless(1, m.dilation),
        "use_bias": _if_absent(m.bias),
    }
    if m.groups == 1:
        filters = op.size("out_channels", m.out_channels)
        return _through(op, x, f"layers.Conv{rank}D", filters, size, **settings)
    times = _unless(1, [m.out_channels // m.groups])
    return _through(op, x, f"layers.DepthwiseConv{rank}D", size, depth_multiplier=times, **settings)


def _is_plain_transposed(m: Any, input: Any, output_size: Any = None) -> bool:
    fits = all(extra <= n for extra, n in zip(m.output_padding, m.padding, strict=True))
    covers = all(size >= step for size, step in zip(m.kernel_size, m.stride, strict=True))
    return (
        _has_batch(m, input)
        and fits
        and covers
        and m.groups == 1 == max(m.dilation)
        and not output_size
    )


@layer("ConvTranspose1d ConvTranspose2d", when=_is_plain_transposed)
def _transposed(op: Context, m: Any, input: Tensor, output_size: None = None) -> Laid:
    x, rank = input.channels_last(), input.rank - 2
    sizes = op.size("out_channels", m.out_channels), short(m.kernel_size), short(m.stride)
    made = _through(op, x, f"layers.Conv{rank}DTranspose", *sizes, use_bias=_if_absent(m.bias))
    if not any(m.padding):
        return made
    cuts = tuple((n, n - extra) for n, extra in zip(m.padding, m.output_padding, strict=True))
    cropping = op.layer(f"layers.Cropping{rank}D({cuts if rank > 1 else cuts[0]})", "cropping")
    return x.then(f"{cropping}({made.code})")


def _is_plain_pool(m: Any, input: Any) -> bool:
    rank = next(int(c.__name__[-2]) for c in type(m).__mro__ if c.__name__[-1] == "d")
    settings = [*each_axis(m.padding, 1), *(n - 1 for n in each_axis(getattr(m, "dilation", 1), 1))]
    odd = (getattr(m, name, None) for name in ("ceil_mode", "return_indices", "divisor_override"))
    return input.ndim == rank + 2 and not any([*settings, *odd])


@layer("MaxPool1d MaxPool2d AvgPool1d AvgPool2d", when=_is_plain_pool)
def _pool(op: Context, m: Any, input: Tensor) -> Laid:
    kind = f"layers.{'Max' if hasattr(m, 'dilation') else 'Average'}Pooling{input.rank - 2}D"
    sizes = (short(each_axis(each, 1)) for each in (m.kernel_size, m.stride))
    return _through(op, input.channels_last(), kind, *sizes)


def _norm(op: Context, m: Any, x: Tensor, kind: str, *given: Any, **settings: Any) -> Laid:
    affine = {"scale": _if_absent(m.weight), "center": _if_absent(m.bias)}
    return _through(op, x, f"layers.{kind}", *given, **settings, epsilon=float(m.eps), **affine)


@layer(
    "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm",
    when=lambda m, **_: m.track_running_stats and m.momentum is not None,
)
def _batch_norm(op: Context, m: Any, input: Tensor) -> Laid:
    kept = round(1 - m.momentum, 12)
    return _norm(op, m, input.channels_last(), "BatchNormalization", momentum=kept)


@layer("LayerNorm")
def _layer_norm(op: Context, m: Any, input: Tensor) -> Laid:
    count = len(m.normalized_shape)
    axes = list(range(-count, 0)) if count > 1 else None
    return _norm(op, m, input.ending_in(count), "LayerNormalization", axis=axes)


@layer("RMSNorm", when=lambda m, **_: len(m.normalized_shape) == 1 and m.weight is not None)
def _rms_norm(op: Context, m: Any, x: Tensor) -> Laid:
    epsilon = 2.0**-23 if m.eps is None else float(m.eps)
    return _through(op, x.ending_in(1), "layers.RMSNormalization", epsilon=epsilon)


@layer("GroupNorm")
def _group_norm(op: Context, m: Any, input: Tensor) -> Laid:
    groups = -1 if m.num_groups == m.num_channels else op.size("num_groups", m.num_groups)
    return _norm(op, m, input.channels_last(), "GroupNormalization", groups)


@layer(
    "InstanceNorm1d InstanceNorm2d InstanceNorm3d", when=lambda m, **_: not m.track_running_stats
)
def _instance_norm(op: Context, m: Any, input: Tensor) -> Laid:
    return _norm(op, m, input.channels_last(), "GroupNormalization", -1)


@layer(
    "LSTM GRU RNN", when=lambda m, input, **_: getattr(input, "ndim", 0) == 3 and not m.proj_size
)
def _recurrent(
    op: Context, m: Any, input: Tensor, hx: Any = None, lengths: Any = None
) -> list[Any]:
    """With `lengths`, the input is a packed sequence, whose batch comes first."""
    x, ways = (
        input.in_order((0, 1, 2) if m.batch_first or lengths else (1, 0, 2)),
        1 + m.bidirectional,
    )
    real = f"ops.arange(ops.shape({x.code})[1]) < ops.expand_dims({lengths}, 1)"
    mask = op.variables(real, "real")[0] if lengths else None
    given = [] if hx is None else list(hx) if m.mode == "LSTM" else [hx]
    count = 1 + (m.mode == "LSTM")
    keeps_states = any(op.is_used(result) for result in op.results[1:])
    cell = _call(
        f"layers.{m.mode if m.mode in ('LSTM', 'GRU') else 'SimpleRNN'}",
        op.size("hidden_size", m.hidden_size),
        activation="'relu'" if m.mode == "RNN_RELU" else None,
        use_bias=None if m.bias else False,
        return_sequences=True,
        zero_output_for_mask=True if mask else None,
        return_state=keeps_states or None,
    )
    code, finals = x.code, list[str]()
    for index in range(m.num_layers):
        if index and m.dropout:
            code = f"{op.layer(f'layers.Dropout({float(m.dropout)})', is_listed=True)}({code})"
        made = op.layer(
            f"layers.Bidirectional({cell})" if ways > 1 else cell,
            is_filled=True,
            is_listed=m.num_layers > 1,
        )
        starts = [f"({state})[{index * ways + way}]" for way in range(ways) for state in given]
        code = _call(
            made, code, mask=mask, initial_state=f"[{', '.join(starts)}]" if starts else None
        )
        if keeps_states:
            code, *states = op.variables(code, "x", *["state", "cell"][:count] * ways)
            finals += states
    return [
        x.then(code),
        *(f"ops.stack([{', '.join(finals[kind::count])}])" for kind in range(count)),
    ]


def _is_plain_attention(
    m: Any, query: Any, key_padding_mask: Any = None, attn_mask: Any = None, **_: Any
) -> bool:
    """Keras can only hide a key, and not add to its score."""
    masks = [mask for mask in (key_padding_mask, attn_mask) if mask is not None]
    only_hide = all(
        not mask.is_floating_point() or ((mask == 0) | mask.isneginf()).all() for mask in masks
    )
    is_usual = query.ndim == 3 and m.bias_k is None and not m.add_zero_attn
    return is_usual and only_hide and (attn_mask is None or attn_mask.ndim == 2)


@layer("MultiheadAttention", when=_is_plain_attention)
def _attention(
    op: Context,
    m: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Any = None,
    attn_mask: Any = None,
    average_attn_weights: bool = True,
    **_: Any,
) -> list[Any]:
    order = (0, 1, 2) if m.batch_first else (1, 0, 2)
    sizes = op.size("num_heads", m.num_heads), op.size("head_dim", m.head_dim)
    rate = op.size("dropout", float(m.dropout)) if m.dropout else None
    kind = _call(
        "layers.MultiHeadAttention", *sizes, dropout=rate, use_bias=_if_absent(m.in_proj_bias)
    )
    seen = [
        f"ops.expand_dims({f'~{mask}' if mask.dtype == 'bool' else f'{mask} == 0'}, {axis})"
        for mask, axis in ((key_padding_mask, 1), (attn_mask, 0))
        if mask is not None
    ]
    given = [x.laid(order) for x in (query, value, key)]
    given = given[:2] if given[1] == given[2] else given
    has_scores = any(map(op.is_used, op.results[1:]))
    code = _call(
        op.layer(kind, is_filled=True),
        *given,
        attention_mask=" & ".join(seen) or None,
        return_attention_scores=has_scores or None,
    )
    if not has_scores:
        return [Laid(code, order), "None"][: len(op.results)]
    output, scores = op.variables(code, "attended", "scores")
    return [Laid(output, order), f"ops.mean({scores}, axis=1)" if average_attn_weights else scores]
