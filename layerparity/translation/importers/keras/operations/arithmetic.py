"""Element by element, along axes, and between matrices."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from layerparity.translation.importers.keras.calls import Call, plain_number
from layerparity.translation.importers.keras.operations.table import READERS, reads
from layerparity.translation.ir.program import Value
from parity_core.vocabulary import Op

_POINTWISE = {
    **{
        name: Op[name.upper()]
        for name in """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor
        IsFinite IsInf IsNan Log Log1p Neg Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Sign Sin
        Sinh Softsign Sqrt Square Tan Tanh Cast""".split()
    },
    "Inv": Op.RECIPROCAL,
    "Rint": Op.ROUND,
    "LogicalNot": Op.NOT,
    "StopGradient": Op.STOP_GRADIENT,
}
_BINARY = {
    **dict.fromkeys(("Add", "AddV2"), Op.ADD),
    "Sub": Op.SUB,
    "Mul": Op.MUL,
    "RealDiv": Op.DIV,
    "FloorDiv": Op.FLOOR_DIV,
    "FloorMod": Op.MOD,
    "Pow": Op.POW,
    "Maximum": Op.MAXIMUM,
    "Minimum": Op.MINIMUM,
    **dict.fromkeys(("LogicalAnd", "BitwiseAnd"), Op.AND),
    **dict.fromkeys(("LogicalOr", "BitwiseOr"), Op.OR),
    "BitwiseXor": Op.XOR,
    "Equal": Op.EQUAL,
    "NotEqual": Op.NOT_EQUAL,
    "Less": Op.LESS,
    "LessEqual": Op.LESS_EQUAL,
    "Greater": Op.GREATER,
    "GreaterEqual": Op.GREATER_EQUAL,
}
_REDUCTIONS = {name: Op[name.upper()] for name in "Sum Mean Prod Max Min All Any".split()}


def _pointwise(op: Op, call: Call, x: Any, **_: Any) -> Value:
    return call.gives(op, x=call.tensor(x))


def _binary(op: Op, call: Call, *given: Any, **_: Any) -> Value:
    x, y = call.operands(*given)
    if op in (Op.MUL, Op.DIV) and y == 1:
        return x
    return call.gives(op, x=x, y=y)


def _reducing(
    op: Op, call: Call, given: Any, axes: Any, keep_dims: bool = False, **_: Any
) -> Value:
    x = call.tensor(given)
    along = sorted(set(call.axes(axes, x.rank)))
    return call.gives(op, x=x, axes=along, keepdims=keep_dims) if along else x


READERS.update({name: partial(_pointwise, op) for name, op in _POINTWISE.items()})
READERS.update({name: partial(_binary, op) for name, op in _BINARY.items()})
READERS.update({name: partial(_reducing, op) for name, op in _REDUCTIONS.items()})
READERS.update(ArgMax=partial(_reducing, Op.ARGMAX), ArgMin=partial(_reducing, Op.ARGMIN))


@reads("Identity", "IdentityN", "Snapshot", "EnsureShape", "CheckNumerics", "ReadVariableOp")
def _unchanged(call: Call, *given: Any, **_: Any) -> list[Any]:
    """A `custom_gradient` ends in one too. The check tells whether it is the true gradient."""
    return [each.meaning for each in given]


@reads("Elu")
def _elu(call: Call, x: Any, **_: Any) -> Value:
    return call.gives(Op.ELU, x=call.tensor(x), alpha=1.0)


@reads("LeakyRelu")
def _leaky_relu(call: Call, x: Any, alpha: float, **_: Any) -> Value:
    return call.gives(Op.LEAKY_RELU, x=call.tensor(x), slope=plain_number(np.float32(alpha)))


@reads("Softplus")
def _softplus(call: Call, x: Any, **_: Any) -> Value:
    return call.gives(Op.SOFTPLUS, x=call.tensor(x), beta=1.0)


@reads("Erfc")
def _erfc(call: Call, x: Any, **_: Any) -> Value:
    return call.gives(Op.SUB, x=1.0, y=call.gives(Op.ERF, x=call.tensor(x)))


@reads("Atan2")
def _angle(call: Call, y: Any, x: Any, **_: Any) -> Value:
    return call.gives(Op.ATAN2, x=call.tensor(y), y=call.tensor(x))


@reads("SquaredDifference")
def _squared_difference(call: Call, x: Any, y: Any, **_: Any) -> Value:
    return call.gives(Op.SQUARE, x=_binary(Op.SUB, call, x, y))


@reads("DivNoNan")
def _safe_quotient(call: Call, x: Any, y: Any, **_: Any) -> Value:
    """The divisor is replaced too, or the gradient would not be a number."""
    if y.value is not None and y.value.step is not None and y.value.step.op is Op.SIZE:  # Never 0.
        return _binary(Op.DIV, call, x, y)
    steps, divisor = call.steps, call.tensor(y)
    is_zero = steps.add(Op.EQUAL, replace(divisor, dtype="bool"), x=divisor, y=0)
    safe = steps.add(Op.WHERE, divisor, condition=is_zero, x=1.0, y=divisor)
    return call.gives(
        Op.WHERE, condition=is_zero, x=0.0, y=call.gives(Op.DIV, x=call.operand(x), y=safe)
    )


@reads("AddN")
def _total(call: Call, *given: Any, **_: Any) -> Value:
    return reduce(lambda x, y: call.gives(Op.ADD, x=x, y=y), map(call.tensor, given))


@reads("BiasAdd")
def _with_a_bias(call: Call, x: Any, bias: Any, data_format: str = "NHWC", **_: Any) -> Value:
    window = range(1, call.result.rank - 1) if data_format == "NCHW" else ()
    return call.gives(Op.ADD, x=call.tensor(x), y=call.steps.unsqueezed(call.tensor(bias), window))


@reads("ClipByValue")
def _clip(call: Call, x: Any, low: Any, high: Any, **_: Any) -> Value:
    return call.gives(Op.CLIP, x=call.tensor(x), low=call.operand(low), high=call.operand(high))


@reads("SelectV2")
def _where(call: Call, condition: Any, x: Any, y: Any, **_: Any) -> Value:
    return call.gives(
        Op.WHERE, condition=call.tensor(condition), x=call.operand(x), y=call.operand(y)
    )


@reads("Select")
def _where_by_rows(call: Call, condition: Any, x: Any, y: Any, **_: Any) -> Value:
    """Its condition may have only the first axis."""
    chosen = call.tensor(condition)
    chosen = call.steps.unsqueezed(chosen, range(chosen.rank, call.result.rank))
    return call.gives(Op.WHERE, condition=chosen, x=call.tensor(x), y=call.tensor(y))


@reads("Softmax", "LogSoftmax")
def _softmax(call: Call, x: Any, **_: Any) -> Value:
    op = Op.SOFTMAX if call.steps.spelling == "Softmax" else Op.LOG_SOFTMAX
    return call.gives(op, x=call.tensor(x), axis=call.result.rank - 1)


@reads("Cumsum", "Cumprod")
def _running(call: Call, given: Any, along: Any, exclusive: bool, reverse: bool, **_: Any) -> Value:
    op = Op.CUMSUM if call.steps.spelling == "Cumsum" else Op.CUMPROD
    x, (axis,) = call.tensor(given), call.axes(along, call.result.rank)
    flipped = partial(call.steps.indexed, like=x, axis=axis, index=slice(None, None, -1))
    x = flipped(x) if reverse else x
    if exclusive:
        widths = [(int(each == axis), 0) for each in range(x.rank)]
        padded = call.gives(
            Op.PAD, x=x, widths=widths, mode="constant", value=int(op is Op.CUMPROD)
        )
        x = call.steps.indexed(padded, x, axis, slice(None, -1))
    x = call.gives(op, x=x, axis=axis)
    return flipped(x) if reverse else x


@reads("TopKV2")
def _top_k(call: Call, x: Any, k: Any, **_: Any) -> list[Value]:
    axis = call.result.rank - 1
    return call.gives_all(Op.TOP_K, x=call.tensor(x), axis=axis, k=call.operand(k), largest=True)


@reads("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _matmul(call: Call, x: Any, y: Any, **flags: Any) -> Value:
    def factor(given: Any, *names: str) -> Value:
        matrix = call.tensor(given)
        turned = [*range(matrix.rank - 2), matrix.rank - 1, matrix.rank - 2]
        return call.steps.permuted(matrix, turned) if any(map(flags.get, names)) else matrix

    return call.gives(
        Op.MATMUL, x=factor(x, "transpose_a", "adj_x"), y=factor(y, "transpose_b", "adj_y")
    )


@reads("Einsum")
def _einsum(call: Call, *given: Any, equation: str, **_: Any) -> Value:
    return call.gives(Op.EINSUM, equation=equation, operands=list(map(call.tensor, given)))


@reads("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")
def _uniform(call: Call, shape: Any, *seeds: Any, **_: Any) -> Value:
    return call.gives(Op.UNIFORM, shape=call.numbers(shape))


@reads("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2")
def _normal(call: Call, shape: Any, *seeds: Any, **_: Any) -> Value:
    return call.gives(Op.NORMAL, shape=call.numbers(shape))
