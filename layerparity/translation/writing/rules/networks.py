"""The functions of torch.nn.functional."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import Laid, NoRule, Tensor, listed, sequence
from layerparity.translation.writing.rules.shapes import pad
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation

ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "silu", "selu", "softsign", "mish")},
    **{"hardswish": "hard_silu", "hardsigmoid": "hard_sigmoid", "log_sigmoid": "log_sigmoid"},
}


def _activation(name: str, op: Context, x: Tensor, inplace: bool = False) -> Laid:
    return x.then(f"{'keras.activations' if name == 'mish' else 'ops'}.{name}({x.code})")


OPERATIONS.update({name: partial(_activation, own) for name, own in ACTIVATIONS.items()})


@operation("gelu")
def _gelu(op: Context, x: Tensor, approximate: str = "none") -> Laid:
    return x.then(f"ops.gelu({x.code}, approximate={approximate == 'tanh'})")


@operation("leaky_relu")
def _leaky_relu(op: Context, x: Tensor, negative_slope: Any = 0.01, inplace: bool = False) -> Laid:
    return x.then(f"ops.leaky_relu({x.code}, {negative_slope})")


@operation("elu")
def _elu(op: Context, x: Tensor, alpha: Any = 1.0, inplace: bool = False) -> Laid:
    return x.then(f"ops.elu({x.code}, {alpha})")


@operation("softplus")
def _softplus(op: Context, x: Tensor, beta: Any = 1, threshold: Any = 20) -> Laid:
    return x.then(
        f"ops.softplus({x.code})" if beta == 1 else f"ops.softplus({x.code} * {beta}) / {beta}"
    )


@operation("hardtanh")
def _hardtanh(
    op: Context, x: Tensor, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False
) -> Laid:
    if (min_val, max_val) == (0, 6):
        return x.then(f"ops.relu6({x.code})")
    return x.then(f"ops.clip({x.code}, {min_val}, {max_val})")


@operation("prelu")
def _prelu(op: Context, x: Tensor, weight: Tensor) -> Laid:
    x = x.channels_last()
    return x.then(f"ops.where({x.code} > 0, {x.code}, {x.code} * {weight})")


@operation("glu")
def _glu(op: Context, x: Tensor, dim: int = -1) -> Laid:
    x = x.whole()
    return x.then(f"ops.glu({x.code}, axis={x.axis(dim)})")


def dropout(
    rank: int,
    op: Context,
    x: Tensor,
    p: Any = 0.5,
    training: bool = True,
    inplace: bool = False,
    train: bool = True,
) -> Laid:
    if not (p and training and train):
        return x
    if rank and x.rank < 3:
        raise NoRule("without a batch axis")
    x, kind = (x.channels_last(), f"SpatialDropout{x.rank - 2}D") if rank else (x, "Dropout")
    made = op.layer(f"layers.{kind}({op.size('p', float(p))})")
    return x.then(f"{made}({x.code})")


OPERATIONS.update({f"dropout{rank}d": partial(dropout, rank) for rank in (1, 2, 3)})
OPERATIONS["dropout"] = partial(dropout, 0)


def _affine(code: str, weight: Any, bias: Any) -> str:
    return code + (f" * {weight}" if weight else "") + (f" + {bias}" if bias else "")


@operation("linear")
def _linear(op: Context, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Laid:
    x, kernel = x.ending_in(1), weight.laid((1, 0))
    product = f"{x.code} @ {kernel}" if x.rank > 1 else f"ops.matmul({x.code}, {kernel})"
    return x.then(_affine(product, None, bias))


@operation("embedding")
def _embedding(
    op: Context,
    x: Tensor,
    weight: Tensor,
    padding_idx: Any = None,
    max_norm: Any = None,
    *_: Any,
    **__: Any,
) -> str:
    if max_norm is not None:
        raise NoRule("with max_norm")
    (rows,) = op.variables(f"ops.take({weight}, {x}, axis=0)", "rows")
    if padding_idx is None:
        return rows
    return (
        f"ops.where(ops.expand_dims({x} == {padding_idx}, -1), ops.stop_gradient({rows}), {rows})"
    )


def _standardized(op: Context, code: str, axes: Any, eps: Any) -> str:
    (centred,) = op.variables(f"{code} - ops.mean({code}, axis={axes}, keepdims=True)", "centred")
    return (
        f"{centred} * ops.rsqrt(ops.mean(ops.square({centred}), axis={axes}, "
        f"keepdims=True) + {eps})"
    )


def _last_axes(shape: Any) -> Any:
    return -1 if len(listed([shape])) == 1 else tuple(range(-len(shape), 0))


@operation("layer_norm")
def _layer_norm(
    op: Context,
    x: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
) -> Laid:
    x = x.ending_in(len(listed([normalized_shape])))
    return x.then(
        _affine(_standardized(op, x.code, _last_axes(normalized_shape), eps), weight, bias)
    )


@operation("rms_norm")
def _rms_norm(
    op: Context, x: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Laid:
    x = x.ending_in(len(listed([normalized_shape])))
    mean = f"ops.mean(ops.square({x.code}), axis={_last_axes(normalized_shape)}, keepdims=True)"
    return x.then(
        _affine(f"{x.code} * ops.rsqrt({mean} + {2.0**-23 if eps is None else eps})", weight, None)
    )


@operation("group_norm")
def _group_norm(
    op: Context, x: Tensor, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Laid:
    x = x.channels_last()
    shape = sequence([x.size(0), -1, num_groups, f"{x.size(1)} // {num_groups}"])
    (groups,) = op.variables(f"ops.reshape({x.code}, {shape})", "groups")
    code = f"ops.reshape({_standardized(op, groups, (1, 3), eps)}, ops.shape({x.code}))"
    return x.then(_affine(code, weight, bias))


@operation("batch_norm")
def _batch_norm(
    op: Context,
    x: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Laid:
    x = x.channels_last()
    if running_mean is None:
        return x.then(
            _affine(_standardized(op, x.code, tuple(range(x.rank - 1)), eps), weight, bias)
        )
    if training:
        raise NoRule("that updates its own statistics; use a stock batch norm with a momentum")
    return x.then(
        _affine(f"({x.code} - {running_mean}) * ops.rsqrt({running_var} + {eps})", weight, bias)
    )


@operation("_weight_norm")
def _weight_norm(op: Context, v: Tensor, g: Tensor, dim: int = 0) -> str:
    axes = tuple(axis for axis in range(v.rank) if axis != dim)
    return f"{v} * ({g} * ops.rsqrt(ops.sum(ops.square({v}), axis={axes}, keepdims=True)))"


def each_axis(setting: Any, rank: int) -> list[Any]:
    given = listed([setting])
    return given * rank if len(given) == 1 else given


def short(settings: Sequence[Any]) -> str:
    return f"{settings[0]}" if len(set(settings)) == 1 else sequence(settings)


def _padded(op: Context, x: Tensor, padding: Sequence[Any], value: Any = None) -> str:
    widths = [n for each in reversed(padding) for n in (each, each)]
    return pad(op, x, widths, value=value).code if any(padding) else x.code


@operation("conv1d conv2d conv3d")
def _conv(
    op: Context,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Laid:
    x, rank = x.channels_last(), weight.rank - 2
    if x.rank != weight.rank:
        raise NoRule("without a batch axis")
    kernel = weight.laid((*range(2, weight.rank), 1, 0))
    settings = f"{short(each_axis(stride, rank))}, dilation_rate={short(each_axis(dilation, rank))}"
    if isinstance(padding, str):
        padding, settings = 0, f"{settings}, padding={padding!r}"
    given = _padded(op, x, each_axis(padding, rank))
    if 1 < groups == x.shape[1] == weight.shape[0] and rank < 3:
        kernel = weight.laid((*range(2, weight.rank), 0, 1))
        code = f"ops.depthwise_conv({given}, {kernel}, {settings})"
    elif groups > 1:  # Keras would compile a grouped one for each shape, and LiteRT has none.
        parts = (
            f"zip(ops.split({given}, {groups}, -1), ops.split({kernel}, {groups}, -1), strict=True)"
        )
        code = f"ops.concatenate([ops.conv(*group, {settings}) for group in {parts}], -1)"
    else:
        code = f"ops.conv({given}, {kernel}, {settings})"
    return x.then(_affine(code, None, bias))


@operation("max_pool1d max_pool2d max_pool3d")
def _max_pool(
    op: Context,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Laid:
    if set(listed([dilation])) != {1}:
        raise NoRule("with dilation")
    x, rank = x.channels_last(), x.rank - 2
    size, steps, ends = (
        each_axis(each, rank) for each in (kernel_size, stride or kernel_size, padding)
    )
    # One step less than a stride more lets a last, partial window in.
    more = [
        min(step - 1, n - 1 - end) * ceil_mode
        for step, n, end in zip(steps, size, ends, strict=True)
    ]
    widths = [
        n for end, extra in zip(ends[::-1], more[::-1], strict=True) for n in (end, end + extra)
    ]
    given = pad(op, x, widths, value="-math.inf").code if any(widths) else x.code
    return x.then(f"ops.max_pool({given}, {short(size)}, {short(steps)})")


@operation("avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool(
    op: Context,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Laid:
    if ceil_mode or divisor_override:
        raise NoRule("with ceil_mode or divisor_override")
    x, rank = x.channels_last(), x.rank - 2
    size, steps, ends = (
        each_axis(each, rank) for each in (kernel_size, stride or kernel_size, padding)
    )
    ones = replace(x, code=f"ops.ones_like({x.code})")
    pooled = [
        f"ops.average_pool({_padded(op, y, ends)}, {short(size)}, {short(steps)})"
        for y in (x, ones)
    ]
    return x.then(pooled[0] if count_include_pad or not any(ends) else " / ".join(pooled))


def _adaptive(
    name: str, rank: int, op: Context, x: Tensor, output_size: Any, return_indices: bool = False
) -> Laid:
    x, sizes = x.whole(), each_axis(output_size, rank)
    axes = [x.order.index(axis) for axis in range(x.rank - rank, x.rank)]
    if set(sizes) == {1}:
        return x.then(f"ops.{name}({x.code}, axis={tuple(axes)}, keepdims=True)")
    if name == "max":
        raise NoRule("to a size other than 1")
    code = x.code
    for size, axis in zip(sizes, axes, strict=True):
        code = code if size is None else f"binned_mean({code}, {size}, {axis})"
    return x.then(code)


for _rank in (1, 2):
    OPERATIONS[f"adaptive_avg_pool{_rank}d"] = partial(_adaptive, "mean", _rank)
    OPERATIONS[f"adaptive_max_pool{_rank}d"] = partial(_adaptive, "max", _rank)


@operation("interpolate")
def _interpolate(
    op: Context,
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: bool = False,
) -> Laid:
    x, axes = x.whole(), range(2, x.rank)
    factors = [] if size else each_axis(scale_factor, len(axes))
    if antialias or not (mode == "nearest" or "linear" in mode) or any(f % 1 for f in factors):
        raise NoRule(f"in mode {mode!r} with these settings")
    sizes = (
        each_axis(size, len(axes))
        if size
        else [f"{x.size(a)} * {int(f)}" for a, f in zip(axes, factors, strict=True)]
    )
    code, how = (
        x.code,
        ", linear=True" * (mode != "nearest") + ", corners=True" * bool(align_corners),
    )
    for axis, new in zip(axes, sizes, strict=True):
        code = f"resized({code}, {new}, {x.order.index(axis)}{how})"
    return x.then(code)


@operation("pixel_shuffle")
def _pixel_shuffle(op: Context, x: Tensor, upscale_factor: Any) -> Laid:
    x, n = x.channels_last(), upscale_factor
    batch, height, width, depth = x.size(0), x.size(2), x.size(3), f"{x.size(1)} // {n} ** 2"
    cells = f"ops.reshape({x.code}, {sequence([batch, height, width, depth, n, n])})"
    shape = sequence([batch, f"{height} * {n}", f"{width} * {n}", depth])
    return x.then(f"ops.reshape(ops.transpose({cells}, (0, 1, 4, 2, 5, 3)), {shape})")


@operation("scaled_dot_product_attention")
def _attention(
    op: Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> str:
    keys, values = f"{key}", f"{value}"
    if enable_gqa and (count := query.shape[-3] // key.shape[-3]) > 1:
        keys, values = (f"ops.repeat({each}, {count}, axis=-3)" for each in (keys, values))
    options = {"mask": attn_mask, "scale": scale, "causal": is_causal or None}
    given = "".join(f", {name}={each}" for name, each in options.items() if each is not None)
    (weights,) = op.variables(f"attention_weights({query}, {keys}{given})", "weights")
    dropped = dropout(0, op, replace(query, code=weights), dropout_p).code
    return f"{dropped} @ {values}"
