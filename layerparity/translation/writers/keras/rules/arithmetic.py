"""Element by element, along axes, and between matrices."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from layerparity.translation.writers.keras.operands import Tensor, keras_type, typed
from layerparity.translation.writers.keras.rules.table import Context, writes
from layerparity.translation.writers.operands import (
    is_just,
    one_or_several,
    sequence,
)
from parity_core.vocabulary import Op


def _functions(names: str, template: str) -> dict[Op, str]:
    """Those that `keras.ops` has under their own names."""
    return {Op[name.upper()]: template.replace("NAME", name) for name in names.split()}


# Their operands get the result's type.
_FORMULAS = {
    **_functions(
        """abs ceil cos cosh erf exp expm1 floor log log10 log1p log2 reciprocal round rsqrt sign
        sin sinh sqrt square stop_gradient tan trunc""",
        "ops.NAME({x})",
    ),
    **{
        Op[f"A{name.upper()}"]: f"ops.arc{name}({{x}})"
        for name in "cos cosh sin sinh tan tanh".split()
    },
    **_functions("maximum minimum logaddexp", "ops.NAME({x}, {y})"),
    Op.ATAN2: "ops.arctan2({x}, {y})",
    Op.NEG: "-({x})",
    Op.NOT: "~({x})",
    Op.ADD: "({x}) + ({y})",
    Op.SUB: "({x}) - ({y})",
    Op.MUL: "({x}) * ({y})",
    Op.DIV: "({x}) / ({y})",
    Op.FLOOR_DIV: "({x}) // ({y})",
    Op.TRUNC_DIV: "ops.sign({x}) * ops.sign({y}) * (ops.abs({x}) // ops.abs({y}))",
    Op.MOD: "({x}) % ({y})",
    Op.POW: "({x}) ** ({y})",
    Op.SHIFT_LEFT: "({x}) * 2 ** ({y})",
    Op.SHIFT_RIGHT: "({x}) // 2 ** ({y})",
    Op.AND: "({x}) & ({y})",
    Op.OR: "({x}) | ({y})",
    Op.XOR: "({x}) != ({y})",
    Op.CLIP: "ops.clip({x}, {low}, {high})",
}
_COMPARISONS = {
    Op.EQUAL: "==",
    Op.NOT_EQUAL: "!=",
    Op.LESS: "<",
    Op.LESS_EQUAL: "<=",
    Op.GREATER: ">",
    Op.GREATER_EQUAL: ">=",
}
HALF_OF_INT32 = 2**30
_NARROWEST_FIRST = ["bool", "int32", "float32", "float64"]
_REDUCTIONS = (Op.SUM, Op.MEAN, Op.PROD, Op.MAX, Op.MIN, Op.ALL, Op.ANY, Op.LOGSUMEXP)


@writes(*_FORMULAS)
def _formula(op: Context, **operands: Any) -> str:
    dtype = "int64" if _may_overflow(op, operands.values()) else op.dtype
    code = _FORMULAS[op.op].format(**{name: typed(x, dtype) for name, x in operands.items()})
    return code if dtype == op.dtype else f"as_int32({code})"


def _may_overflow(op: Context, operands: Collection[Any]) -> bool:
    """Sizes and masks stay small. The values of an input of integers may not."""
    if op.results[0].dtype != "int64" or not op.results[0].follows_inputs:
        return False
    if op.op in (Op.MUL, Op.POW, Op.SHIFT_LEFT):
        return not any(getattr(x, "dtype", "") == "bool" or is_just(x, -1) for x in operands)
    return any(isinstance(x, int) and abs(x) >= HALF_OF_INT32 for x in operands)


@writes(*_COMPARISONS)
def _comparison(op: Context, x: Any, y: Any) -> str:
    dtype = max(map(_type_of, (x, y)), key=_NARROWEST_FIRST.index)
    return f"({typed(x, dtype)}) {_COMPARISONS[op.op]} ({typed(y, dtype)})"


def _type_of(operand: Any) -> str:
    if isinstance(operand, Tensor):
        return keras_type(operand.dtype)
    return "float32" if isinstance(operand, float) else "int32"


@writes(Op.ISNAN, Op.ISINF, Op.ISFINITE)
def _test(op: Context, x: Tensor) -> str:
    return f"ops.{op.op.name.lower()}({x})"


@writes(Op.WHERE)
def _where(op: Context, condition: Tensor, x: Any, y: Any) -> str:
    code = f"ops.where({typed(condition, 'bool')}, {typed(x, op.dtype)}, {typed(y, op.dtype)})"
    has_type = isinstance(x, Tensor) or isinstance(y, Tensor)
    return code if has_type else f"ops.cast({code}, {op.dtype!r})"


def _reduced(function: str, x: Tensor, axes: Sequence[int], keepdims: bool) -> str:
    if len(axes) == x.rank and not keepdims:
        return f"ops.{function}({x})"
    code = f"ops.{function}({x}, axis={one_or_several([*map(x.axis, axes)])}"
    return f"{code}, keepdims=True)" if keepdims else f"{code})"


@writes(*_REDUCTIONS)
def _reduction(op: Context, x: Tensor, axes: list[int], keepdims: bool) -> str:
    return _reduced(op.op.name.lower(), x.as_type(op.dtype), axes, keepdims)


@writes(Op.ARGMAX, Op.ARGMIN)
def _position(op: Context, x: Tensor, axes: list[int], keepdims: bool) -> str:
    if keepdims and len(axes) != 1:
        return f"ops.reshape({_position(op, x, axes, False)}, {(1,) * x.rank})"
    return _reduced(op.op.name.lower(), x, axes, keepdims)


@writes(Op.VARIANCE, Op.STD)
def _spread(op: Context, x: Tensor, axes: list[int], keepdims: bool, correction: Any) -> str:
    code = _reduced("var", x, axes, keepdims)
    if correction:
        sizes = " * ".join(map(x.size, axes)) or "1"
        (count,) = op.variables(f"ops.cast({sizes}, 'float32')", "count")
        code = f"{code} * ({count} / ({count} - {correction}))"
    return code if op.op is Op.VARIANCE else f"root({code})"


@writes(Op.NORM)
def _norm(op: Context, x: Tensor, axes: list[int], keepdims: bool, order: Any) -> str:
    if order == 2:
        return f"root({_reduced('sum', x.with_code(f'ops.square({x})'), axes, keepdims)})"
    sizes = x.with_code(f"ops.abs({x})")
    return _reduced("max" if order == math.inf else "sum", sizes, axes, keepdims)


@writes(Op.NORMALIZE)
def _normalize(op: Context, x: Tensor, axis: int, order: Any, epsilon: Any) -> str:
    if order != 2:
        return f"{x} / ops.maximum({_norm(op, x, [axis], True, order)}, {epsilon})"
    squares = f"ops.sum(ops.square({x}), axis={x.axis(axis)}, keepdims=True)"
    return f"{x} * ops.rsqrt(ops.maximum({squares}, {epsilon} ** 2))"


@writes(Op.SOFTMAX, Op.LOG_SOFTMAX, Op.CUMSUM, Op.CUMPROD, Op.GLU)
def _along(op: Context, x: Tensor, axis: int) -> str:
    return f"ops.{op.op.name.lower()}({x.as_type(op.dtype)}, axis={x.axis(axis)})"


@writes(Op.TOP_K)
def _top_k(op: Context, x: Tensor, axis: int, k: Any, largest: bool) -> list[str]:
    """The layout has made `axis` the last."""
    sign = "" if largest else "-"
    values, places = op.variables(f"ops.top_k({sign}{x}, {k})", "values", "places")
    return [sign + values, places]


@writes(Op.MATMUL)
def _matmul(op: Context, x: Tensor, y: Tensor) -> str:
    return f"{x} @ {y}" if min(x.rank, y.rank) > 1 else f"ops.matmul({x}, {y})"


@writes(Op.GROUPED_MATMUL)
def _grouped(op: Context, x: Tensor, matrices: Tensor, ends: Tensor) -> str:
    return f"grouped_matmul({x}, {matrices}, {ends})"


@writes(Op.ADD_MATMUL)
def _add_matmul(op: Context, addend: Tensor, x: Tensor, y: Tensor, beta: Any, alpha: Any) -> str:
    product = f"{x} @ {y}" if is_just(alpha, 1) else f"{x} @ {y} * {alpha}"
    if is_just(beta, 0):
        return product
    return f"{product} + {addend}" if is_just(beta, 1) else f"{product} + {beta} * {addend}"


@writes(Op.OUTER)
def _outer(op: Context, x: Tensor, y: Tensor) -> str:
    return f"ops.expand_dims({x.as_type(op.dtype)}, 1) * {y.as_type(op.dtype)}"


@writes(Op.EINSUM)
def _einsum(op: Context, equation: str, operands: list[Tensor]) -> str:
    return f"ops.einsum{sequence([repr(equation), *operands])}"


@writes(Op.RFFT)
def _rfft(op: Context, x: Tensor, length: Any) -> list[str]:
    parts = op.variables(f"ops.rfft({x}, {length})", "real", "imag")
    return [_with_its_sizes(part, x, f"{length} // 2 + 1") for part in parts]


@writes(Op.FFT)
def _fft(op: Context, real: Tensor, imag: Tensor) -> list[str]:
    parts = op.variables(f"ops.fft(({real}, {imag}))", "real", "imag")
    return [f"ops.reshape({part}, {real.sizes()})" for part in parts]


@writes(Op.IRFFT)
def _irfft(op: Context, real: Tensor, imag: Tensor, length: Any) -> str:
    return _with_its_sizes(f"ops.irfft(({real}, {imag}), {length})", real, length)


def _with_its_sizes(code: str, given: Tensor, last: Any) -> str:
    """Under tf.function, Keras's transforms forget the sizes that are known."""
    return f"ops.reshape({code}, (*{given.sizes()}[:-1], {last}))"
