"""Element by element, along axes, and between matrices."""

from typing import Any

from layerparity.translation.writers.operands import one_or_several, sequence
from layerparity.translation.writers.pytorch.operands import Tensor, typed
from layerparity.translation.writers.pytorch.rules.table import Context, writes
from layerparity.translation.writers.table import call
from parity_core.vocabulary import Op

# Their operands get the result's type.
_FORMULAS = {
    **{
        Op[name.upper()]: f"torch.{name}({{x}})"
        for name in """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log
        log1p reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh""".split()
    },
    Op.STOP_GRADIENT: "({x}).detach()",
    Op.NEG: "-({x})",
    Op.NOT: "~({x})",
    Op.ADD: "({x}) + ({y})",
    Op.SUB: "({x}) - ({y})",
    Op.MUL: "({x}) * ({y})",
    Op.DIV: "({x}) / ({y})",
    Op.FLOOR_DIV: "({x}) // ({y})",
    Op.MOD: "({x}) % ({y})",
    Op.POW: "({x}) ** ({y})",
    Op.AND: "({x}) & ({y})",
    Op.OR: "({x}) | ({y})",
    Op.XOR: "({x}) ^ ({y})",
}
_COMPARISONS = {
    Op.EQUAL: "==",
    Op.NOT_EQUAL: "!=",
    Op.LESS: "<",
    Op.LESS_EQUAL: "<=",
    Op.GREATER: ">",
    Op.GREATER_EQUAL: ">=",
}
_REDUCTIONS = {
    **{op: op.name.lower() for op in (Op.SUM, Op.MEAN, Op.ALL, Op.ANY, Op.ARGMAX, Op.ARGMIN)},
    # These share a gradient among ties, as TensorFlow does.
    Op.MAX: "amax",
    Op.MIN: "amin",
}


@writes(*_FORMULAS)
def _formula(op: Context, **operands: Any) -> str:
    return _FORMULAS[op.op].format(**{name: typed(x, op.dtype) for name, x in operands.items()})


@writes(*_COMPARISONS)
def _comparison(op: Context, x: Any, y: Any) -> str:
    return f"({x}) {_COMPARISONS[op.op]} ({y})"


@writes(Op.ISNAN, Op.ISINF, Op.ISFINITE)
def _test(op: Context, x: Tensor) -> str:
    return f"torch.{op.op.name.lower()}({x})"


@writes(Op.ATAN2)
def _angle(op: Context, x: Tensor, y: Tensor) -> str:
    return f"torch.atan2({x}, {y})"


@writes(Op.MAXIMUM, Op.MINIMUM)
def _extreme(op: Context, x: Any, y: Any) -> str:
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return f"torch.{op.op.name.lower()}({x}, {y})"
    tensor, bound = (x, y) if isinstance(x, Tensor) else (y, x)
    return f"({tensor}).clamp({'min' if op.op is Op.MAXIMUM else 'max'}={bound})"


@writes(Op.CLIP)
def _clip(op: Context, x: Tensor, low: Any, high: Any) -> str:
    if isinstance(low, Tensor) == isinstance(high, Tensor):
        return f"({x}).clamp({low}, {high})"
    return f"({x}).clamp(min={low}).clamp(max={high})"


@writes(Op.WHERE)
def _where(op: Context, condition: Tensor, x: Any, y: Any) -> str:
    code = f"torch.where({condition}, {x}, {y})"
    has_type = isinstance(x, Tensor) or isinstance(y, Tensor)
    is_float_by_itself = op.dtype == "float32" and any(isinstance(n, float) for n in (x, y))
    return code if has_type or is_float_by_itself else f"{code}.to(torch.{op.dtype})"


@writes(*_REDUCTIONS)
def _reduction(op: Context, x: Tensor, axes: list[int], keepdims: bool) -> str:
    if len(axes) == x.rank and not keepdims:
        return f"({x}).{_REDUCTIONS[op.op]}()"
    dims = one_or_several([*map(x.axis, axes)])
    return call(f"({x}).{_REDUCTIONS[op.op]}", dim=dims, keepdim=keepdims or None)


@writes(Op.PROD)
def _product(op: Context, x: Tensor, axes: list[int], keepdims: bool) -> str:
    """torch takes it along one axis at a time."""
    code = x.code
    for axis in sorted(axes, reverse=True):
        code = call(f"({code}).prod", axis, keepdim=keepdims or None)
    return code


@writes(Op.NORM)
def _norm(op: Context, x: Tensor, axes: list[int], keepdims: bool, order: Any) -> str:
    return call(
        "torch.linalg.vector_norm", x, order, dim=one_or_several(axes), keepdim=keepdims or None
    )


@writes(Op.SOFTMAX, Op.LOG_SOFTMAX, Op.CUMSUM, Op.CUMPROD)
def _along(op: Context, x: Tensor, axis: int) -> str:
    return f"({x}).{op.op.name.lower()}(dim={x.axis(axis)})"


@writes(Op.TOP_K)
def _top_k(op: Context, x: Tensor, axis: int, k: Any, largest: bool) -> list[str]:
    """Of equal values TensorFlow takes the first, which `topk` does not promise."""
    code = f"({x}).sort(dim={x.axis(axis)}, descending={largest}, stable=True)"
    return [f"{each}[..., :{k}]" for each in op.variables(code, "values", "places")]


@writes(Op.MATMUL)
def _matmul(op: Context, x: Tensor, y: Tensor) -> str:
    return f"({x}) @ ({y})"


@writes(Op.EINSUM)
def _einsum(op: Context, equation: str, operands: list[Tensor]) -> str:
    return f"torch.einsum{sequence([repr(equation), *operands])}"


@writes(Op.RFFT)
def _rfft(op: Context, x: Tensor, length: Any) -> list[str]:
    (spectrum,) = op.variables(f"torch.fft.rfft({x}, {length})", "spectrum")
    return [f"{spectrum}.real", f"{spectrum}.imag"]


@writes(Op.FFT)
def _fft(op: Context, real: Tensor, imag: Tensor) -> list[str]:
    (spectrum,) = op.variables(f"torch.fft.fft(torch.complex({real}, {imag}))", "spectrum")
    return [f"{spectrum}.real", f"{spectrum}.imag"]
