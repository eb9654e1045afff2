"""Activations, dropout, norms and attention."""

from dataclasses import replace
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import Laid, NoRule, Tensor, listed, sequence
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation

_ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "silu", "selu", "softsign", "mish")},
    **{"hardswish": "hard_silu", "hardsigmoid": "hard_sigmoid", "log_sigmoid": "log_sigmoid"},
}


def _activation(name: str, op: Context, x: Tensor, inplace: bool = False) -> Laid:
    return x.then(f"{'keras.activations' if name == 'mish' else 'ops'}.{name}({x.code})")


OPERATIONS.update({name: partial(_activation, own) for name, own in _ACTIVATIONS.items()})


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


def affine(code: str, weight: Any, bias: Any) -> str:
    return code + (f" * {weight}" if weight else "") + (f" + {bias}" if bias else "")


@operation("linear")
def _linear(op: Context, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Laid:
    x, kernel = x.ending_in(1), weight.laid((1, 0))
    product = f"{x.code} @ {kernel}" if x.rank > 1 else f"ops.matmul({x.code}, {kernel})"
    return x.then(affine(product, None, bias))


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
        affine(_standardized(op, x.code, _last_axes(normalized_shape), eps), weight, bias)
    )


@operation("rms_norm")
def _rms_norm(
    op: Context, x: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Laid:
    x = x.ending_in(len(listed([normalized_shape])))
    mean = f"ops.mean(ops.square({x.code}), axis={_last_axes(normalized_shape)}, keepdims=True)"
    return x.then(
        affine(f"{x.code} * ops.rsqrt({mean} + {2.0**-23 if eps is None else eps})", weight, None)
    )


@operation("group_norm")
def _group_norm(
    op: Context, x: Tensor, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Laid:
    x = x.channels_last()
    shape = sequence([x.size(0), -1, num_groups, f"{x.size(1)} // {num_groups}"])
    (groups,) = op.variables(f"ops.reshape({x.code}, {shape})", "groups")
    code = f"ops.reshape({_standardized(op, groups, (1, 3), eps)}, ops.shape({x.code}))"
    return x.then(affine(code, weight, bias))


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
            affine(_standardized(op, x.code, tuple(range(x.rank - 1)), eps), weight, bias)
        )
    if training:
        raise NoRule("that updates its own statistics; use a stock batch norm with a momentum")
    return x.then(
        affine(f"({x.code} - {running_mean}) * ops.rsqrt({running_var} + {eps})", weight, bias)
    )


@operation("_weight_norm")
def _weight_norm(op: Context, v: Tensor, g: Tensor, dim: int = 0) -> str:
    axes = tuple(axis for axis in range(v.rank) if axis != dim)
    return op.variables(f"weight_norm({v}, {g}, {axes})", "weight")[0]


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


def _gates(op: Context, x: Tensor, weight: Tensor, bias: Any, *names: str) -> list[str]:
    return op.variables(f"ops.split({_linear(op, x, weight, bias).code}, {len(names)}, -1)", *names)


@operation("lstm_cell")
def _lstm_cell(
    op: Context, x: Tensor, state: Any, w_x: Tensor, w_h: Tensor, b_x: Any, b_h: Any
) -> list[str]:
    total = f"{_linear(op, x, w_x, b_x).code} + {_linear(op, state[0], w_h, b_h).code}"
    names = ("admit", "keep", "new", "show")
    admit, keep, new, show = op.variables(f"ops.split({total}, 4, -1)", *names)
    update = f"ops.sigmoid({keep}) * {state[1]} + ops.sigmoid({admit}) * ops.tanh({new})"
    (cell,) = op.variables(update, "cell")
    return [f"ops.sigmoid({show}) * ops.tanh({cell})", cell]


@operation("gru_cell")
def _gru_cell(
    op: Context, x: Tensor, state: Tensor, w_x: Tensor, w_h: Tensor, b_x: Any, b_h: Any
) -> str:
    of_x = _gates(op, x, w_x, b_x, "reset_x", "update_x", "new_x")
    of_h = _gates(op, state, w_h, b_h, "reset_h", "update_h", "new_h")
    (update,) = op.variables(f"ops.sigmoid({of_x[1]} + {of_h[1]})", "update")
    new = f"ops.tanh({of_x[2]} + ops.sigmoid({of_x[0]} + {of_h[0]}) * {of_h[2]})"
    return f"{update} * {state} + (1 - {update}) * {new}"
