"""Activations, dropout, dense layers, tables and norms."""

from typing import Any

from layerparity.translation.writers.operands import is_just, one_or_several
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules.table import (
    Context,
    through,
    writes,
    writes_layer,
)
from layerparity.translation.writers.table import call, false_if_absent
from parity_core.backends.pytorch.layers import kept_share
from parity_core.vocabulary import Op

# Those with no settings, by torch's names.
_ACTIVATIONS = {
    Op.RELU: "relu",
    Op.RELU6: "relu6",
    Op.SELU: "selu",
    Op.SILU: "silu",
    Op.MISH: "mish",
    Op.LOG_SIGMOID: "logsigmoid",
    Op.HARD_SIGMOID: "hardsigmoid",
    Op.HARD_SWISH: "hardswish",
    Op.SOFTSIGN: "softsign",
}


@writes(*_ACTIVATIONS)
def _activation(op: Context, x: Tensor) -> str:
    return f"F.{_ACTIVATIONS[op.op]}({x})"


@writes(Op.GELU)
def _gelu(op: Context, x: Tensor, approximate: bool) -> str:
    return call("F.gelu", x, approximate="'tanh'" if approximate else None)


@writes(Op.LEAKY_RELU)
def _leaky_relu(op: Context, x: Tensor, slope: Any) -> str:
    return f"F.leaky_relu({x}, {slope})"


@writes(Op.ELU)
def _elu(op: Context, x: Tensor, alpha: Any) -> str:
    return call("F.elu", x, alpha=None if is_just(alpha, 1) else alpha)


@writes(Op.SOFTPLUS)
def _softplus(op: Context, x: Tensor, beta: Any) -> str:
    return call("F.softplus", x, beta=None if is_just(beta, 1) else beta)


@writes(Op.DROPOUT)
def _dropout(op: Context, x: Tensor, rate: Any) -> str:
    return f"F.dropout({x}, {rate}, self.training)"


@writes_layer(Op.DROPOUT, Op.CHANNEL_DROPOUT)
def _dropout_layer(op: Context, x: Tensor, rate: float, **_: Any) -> str:
    kind = "Dropout" if op.op is Op.DROPOUT else f"Dropout{x.rank - 2}d"
    return through(op, x, f"nn.{kind}({op.size('rate', rate)})")


@writes(Op.SHARED_DROPOUT)
@writes_layer(Op.SHARED_DROPOUT)
def _shared_dropout(op: Context, x: Tensor, axes: list[int], rate: Any) -> str:
    layer = op.layer(f"SharedDropout({op.size('rate', float(rate))}, dims={tuple(axes)})")
    return f"{layer}({x})"


@writes_layer(Op.LINEAR)
def _linear(op: Context, x: Tensor, kernel: Any, bias: Any) -> str:
    sizes = op.size("in_features", kernel.shape[1]), op.size("units", kernel.shape[0])
    return through(op, x, call("nn.Linear", *sizes, bias=false_if_absent(bias)))


@writes(Op.EMBEDDING)
def _embedding(op: Context, x: Tensor, table: Tensor, padding_id: None) -> str:
    return f"F.embedding({x.as_type('int64')}, {table})"


@writes_layer(Op.EMBEDDING)
def _embedding_layer(op: Context, x: Tensor, table: Any, padding_id: None) -> str:
    sizes = op.size("rows", table.shape[0]), op.size("width", table.shape[1])
    return through(op, x.as_type("int64"), call("nn.Embedding", *sizes))


def _norm_layer(
    op: Context, x: Tensor, kind: str, *given: Any, scale: Any, offset: Any, **settings: Any
) -> str:
    switch = "elementwise_affine" if kind == "nn.LayerNorm" else "affine"
    code = call(kind, *given, **settings, **{switch: false_if_absent(scale or offset)})
    if (scale is None) != (offset is None):
        code = f"without({'weight' if scale is None else 'bias'!r}, {code})"
    return through(op, x, code)


@writes_layer(Op.LAYER_NORM)
def _layer_norm(op: Context, x: Tensor, rank: int, epsilon: float, **weights: Any) -> str:
    sizes = one_or_several([op.size("width", size) for size in x.shape[-rank:]])
    return _norm_layer(op, x, "nn.LayerNorm", sizes, eps=epsilon, **weights)


@writes_layer(Op.RMS_NORM)
def _rms_norm(op: Context, x: Tensor, epsilon: float, **_: Any) -> str:
    return through(op, x, call("nn.RMSNorm", op.size("width", x.shape[-1]), eps=epsilon))


@writes_layer(Op.GROUP_NORM)
def _group_norm(
    op: Context, x: Tensor, groups: int, epsilon: float, channels_last: bool, **weights: Any
) -> str:
    sizes = op.size("groups", groups), op.size("channels", x.shape[1])
    return _norm_layer(op, x, "nn.GroupNorm", *sizes, eps=epsilon, **weights)


@writes_layer(Op.BATCH_NORM)
def _batch_norm(
    op: Context, x: Tensor, scale: Any, offset: Any, epsilon: float, momentum: Any, **_: Any
) -> str:
    kind, share = "FrozenBatchNorm", None
    if momentum is not None:
        kind, share = f"nn.BatchNorm{max(x.rank - 2, 1)}d", kept_share(momentum)
    channels = op.size("channels", x.shape[1])
    return _norm_layer(
        op, x, kind, channels, eps=epsilon, momentum=share, scale=scale, offset=offset
    )
