"""Activations, dropout, dense layers, tables and norms."""

from typing import Any

from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules.table import Context, through, writes, writes_layer
from layerparity.translation.writers.operands import (
    one_or_several,
    sequence,
)
from layerparity.translation.writers.table import affine, false_if_absent
from parity_core.vocabulary import Op

# Those with no settings, by Keras's names.
_ACTIVATIONS = {
    Op.RELU: "relu",
    Op.RELU6: "relu6",
    Op.SELU: "selu",
    Op.SILU: "silu",
    Op.MISH: "mish",
    Op.TANH: "tanh",
    Op.SIGMOID: "sigmoid",
    Op.LOG_SIGMOID: "log_sigmoid",
    Op.HARD_SIGMOID: "hard_sigmoid",
    Op.HARD_SWISH: "hard_silu",
    Op.SOFTSIGN: "softsign",
}


@writes(*_ACTIVATIONS)
def _activation(op: Context, x: Tensor) -> str:
    home = "keras.activations" if op.op is Op.MISH else "ops"
    return f"{home}.{_ACTIVATIONS[op.op]}({x.as_type(op.dtype)})"


@writes_layer(*_ACTIVATIONS)
def _activation_layer(op: Context, x: Tensor) -> str:
    if op.op is Op.RELU:
        return through(op, x, "layers.ReLU")
    return through(op, x, "layers.Activation", repr(_ACTIVATIONS[op.op]))


@writes(Op.GELU)
def _gelu(op: Context, x: Tensor, approximate: bool) -> str:
    return f"ops.gelu({x}, approximate={approximate})"


@writes_layer(Op.GELU, when=lambda x, approximate: not approximate)
def _gelu_layer(op: Context, x: Tensor, approximate: bool) -> str:
    return through(op, x, "layers.Activation", "'gelu'")


@writes(Op.LEAKY_RELU)
def _leaky_relu(op: Context, x: Tensor, slope: Any) -> str:
    return f"ops.leaky_relu({x}, {slope})"


@writes_layer(Op.LEAKY_RELU, when=lambda x, slope: slope >= 0)
def _leaky_relu_layer(op: Context, x: Tensor, slope: float) -> str:
    return through(op, x, "layers.LeakyReLU", float(slope))


@writes(Op.ELU)
def _elu(op: Context, x: Tensor, alpha: Any) -> str:
    return f"ops.elu({x}, {alpha})"


@writes_layer(Op.ELU)
def _elu_layer(op: Context, x: Tensor, alpha: float) -> str:
    return through(op, x, "layers.ELU", float(alpha))


@writes(Op.SOFTPLUS)
def _softplus(op: Context, x: Tensor, beta: Any) -> str:
    return f"ops.softplus({x})" if beta == 1 else f"ops.softplus({x} * {beta}) / {beta}"


@writes(Op.PRELU)
def _prelu(op: Context, x: Tensor, slope: Tensor, **_: Any) -> str:
    return f"ops.where({x} > 0, {x}, {x} * {slope})"


@writes(Op.DROPOUT, Op.CHANNEL_DROPOUT)
@writes_layer(Op.DROPOUT, Op.CHANNEL_DROPOUT)
def _dropout(op: Context, x: Tensor, rate: Any, **_: Any) -> str:
    if op.op is Op.DROPOUT:
        return dropped(op, x.code, rate)
    return dropped(op, x.code, rate, f"SpatialDropout{x.rank - 2}D") if rate else x.code


def dropped(op: Context, code: str, rate: Any, kind: str = "Dropout") -> str:
    """Always a layer, since only a layer knows whether the model trains."""
    made = op.layer(f"layers.{kind}({op.size('rate', float(rate))})")
    return f"{made}({code})"


@writes(Op.LINEAR)
def linear(op: Context, x: Tensor, kernel: Tensor, bias: Tensor | None) -> str:
    if kernel.source is None:  # It may be a tied table, which a transposition would copy.
        # With an ellipsis, TensorFlow would make the kernel's gradient once for each position.
        axes = "abcdefgh"[: x.rank - 1]
        return affine(f"ops.einsum('{axes}i,oi->{axes}o', {x}, {kernel})", None, bias)
    kernel = kernel.rearranged((1, 0))
    return affine(f"{x} @ {kernel}" if x.rank > 1 else f"ops.matmul({x}, {kernel})", None, bias)


@writes_layer(Op.LINEAR, when=lambda x, **_: x.rank > 1)
def _dense(op: Context, x: Tensor, kernel: Any, bias: Any) -> str:
    units = op.size("units", kernel.shape[0])
    return through(op, x, "layers.Dense", units, use_bias=false_if_absent(bias))


@writes(Op.EMBEDDING)
def _embedding(op: Context, x: Tensor, table: Tensor, padding_id: Any) -> str:
    (rows,) = op.variables(f"ops.take({table}, {x}, axis=0)", "rows")
    if padding_id is None:
        return rows
    return f"ops.where(ops.expand_dims({x} == {padding_id}, -1), ops.stop_gradient({rows}), {rows})"


@writes_layer(Op.EMBEDDING)
def _embedding_layer(op: Context, x: Tensor, table: Any, padding_id: int | None) -> str:
    sizes = op.size("rows", table.shape[0]), op.size("width", table.shape[1])
    kind = "layers.Embedding" if padding_id is None else "PaddedEmbedding"
    return through(op, x, kind, *sizes, padding_id=padding_id)


def _standardized(op: Context, code: str, axes: Any, epsilon: Any) -> str:
    (centred,) = op.variables(f"{code} - ops.mean({code}, axis={axes}, keepdims=True)", "centred")
    variance = f"ops.mean(ops.square({centred}), axis={axes}, keepdims=True)"
    return f"{centred} * ops.rsqrt({variance} + {epsilon})"


def _norm_layer(
    op: Context, x: Tensor, kind: str, *given: Any, scale: Any, offset: Any, **settings: Any
) -> str:
    settings["epsilon"] = float(settings.pop("epsilon"))
    absent = {"scale": false_if_absent(scale), "center": false_if_absent(offset)}
    return through(op, x, f"layers.{kind}", *given, **settings, **absent)


@writes(Op.LAYER_NORM)
def _layer_norm(op: Context, x: Tensor, rank: int, scale: Any, offset: Any, epsilon: Any) -> str:
    axes = one_or_several(range(-rank, 0))
    return affine(_standardized(op, x.code, axes, epsilon), scale, offset)


@writes_layer(Op.LAYER_NORM)
def _layer_norm_layer(op: Context, x: Tensor, rank: int, **rest: Any) -> str:
    axes = list(range(-rank, 0)) if rank > 1 else None
    return _norm_layer(op, x, "LayerNormalization", axis=axes, **rest)


@writes(Op.RMS_NORM)
def _rms_norm(op: Context, x: Tensor, rank: int, scale: Any, offset: Any, epsilon: Any) -> str:
    mean = f"ops.mean(ops.square({x}), axis={one_or_several(range(-rank, 0))}, keepdims=True)"
    return affine(f"{x} * ops.rsqrt({mean} + {epsilon})", scale, offset)


@writes_layer(Op.RMS_NORM, when=lambda rank, scale, offset, **_: rank == 1 and scale and not offset)
def _rms_norm_layer(op: Context, x: Tensor, epsilon: float, **_: Any) -> str:
    return through(op, x, "layers.RMSNormalization", epsilon=float(epsilon))


@writes(Op.GROUP_NORM)
def _group_norm(
    op: Context, x: Tensor, groups: Any, scale: Any, offset: Any, epsilon: Any, **_: Any
) -> str:
    shape = sequence([x.size(0), -1, groups, f"{x.size(-1)} // {groups}"])
    (grouped,) = op.variables(f"ops.reshape({x}, {shape})", "groups")
    code = f"ops.reshape({_standardized(op, grouped, (1, 3), epsilon)}, ops.shape({x}))"
    return affine(code, scale, offset)


@writes_layer(Op.GROUP_NORM)
def _group_norm_layer(op: Context, x: Tensor, groups: int, channels_last: bool, **rest: Any) -> str:
    count = -1 if groups == x.shape[-1] else op.size("groups", groups)
    return _norm_layer(op, x, "GroupNormalization", count, **rest)


@writes(Op.BATCH_NORM)
def _batch_norm(
    op: Context,
    x: Tensor,
    mean: Any,
    variance: Any,
    scale: Any,
    offset: Any,
    epsilon: Any,
    **_: Any,
) -> str:
    if mean is None:
        code = _standardized(op, x.code, tuple(range(x.rank - 1)), epsilon)
    else:
        code = f"({x} - {mean}) * ops.rsqrt({variance} + {epsilon})"
    return affine(code, scale, offset)


@writes_layer(Op.BATCH_NORM)
def _batch_norm_layer(
    op: Context, x: Tensor, mean: Any, variance: Any, channels_last: bool, **rest: Any
) -> str:
    if rest["momentum"] is None:  # The original keeps it in inference mode.
        x = x.with_code(f"{x}, training=False")
    return _norm_layer(op, x, "BatchNormalization", **rest)


@writes(Op.WEIGHT_NORM)
def _weight_norm(op: Context, direction: Tensor, length: Tensor, axes: list[int]) -> str:
    return op.variables(f"weight_norm({direction}, {length}, {tuple(axes)})", "weight")[0]
