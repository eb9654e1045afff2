"""Element by element, along axes, and between matrices."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import Laid, NoRule, Tensor, aligned, listed, sequence
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation

# In the result's type.
_FORMULAS = {
    **{
        name: f"ops.{name}({{}})"
        for name in """abs ceil cos cosh erf exp expm1 floor log log10 log1p log2 reciprocal round
        rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc""".split()
    },
    **{name: f"ops.{name}({{}}, {{}})" for name in ("maximum", "minimum", "logaddexp")},
    **{f"a{name}": f"ops.arc{name}({{}})" for name in "cos cosh sin sinh tan tanh".split()},
    "atan2": "ops.arctan2({}, {})",
    "neg": "-({})",
    "rsub": "({1}) - ({0})",
    "rdiv": "({1}) / ({0})",
    "true_divide": "({}) / ({})",
    "floordiv": "({}) // ({})",
    "floor_divide": "({}) // ({})",
    "remainder": "({}) % ({})",
    "pow": "({}) ** ({})",
    "rpow": "({1}) ** ({0})",
    "rshift": "({}) // 2 ** ({})",
    "lshift": "({}) * 2 ** ({})",
    "clamp_min": "ops.maximum({}, {})",
    "clamp_max": "ops.minimum({}, {})",
    "detach": "ops.stop_gradient({})",
}
_OF_MASKS = {
    **dict.fromkeys(("and", "logical_and", "bitwise_and"), "({}) & ({})"),
    **dict.fromkeys(("or", "logical_or", "bitwise_or"), "({}) | ({})"),
    **dict.fromkeys(("xor", "logical_xor"), "({}) != ({})"),
    **dict.fromkeys(("invert", "logical_not"), "~({})"),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def formula(template: str, operands: Sequence[Any], dtype: str) -> Laid:
    codes, order = aligned(operands, [dtype] * len(operands))
    return Laid(template.format(*codes), order)


def _in_its_type(template: str, op: Context, *operands: Any, **named: Any) -> Laid:
    if len(operands) + len(named) != template.count("{") or named.keys() - {
        "other",
        "exponent",
        "min",
        "max",
    }:
        raise NoRule("with these arguments")
    return formula(template, [*operands, *named.values()], op.dtype)


def _of_masks(template: str, op: Context, *operands: Any) -> Laid:
    if op.dtype != "bool":
        raise NoRule("on integers")
    return formula(template, operands, "bool")


def _compare(symbol: str, op: Context, x: Tensor, other: Any) -> Laid:
    types = {
        y.dtype if isinstance(y, Tensor) else "float32" if isinstance(y, float) else "int32"
        for y in (x, other)
    }
    return formula(
        f"({{}}) {symbol} ({{}})",
        [x, other],
        max(types, key=["bool", "int32", "float32", "float64"].index),
    )


def _test(name: str, op: Context, x: Tensor) -> Laid:
    return x.then(f"ops.{name}({x.code})")


OPERATIONS.update({name: partial(_in_its_type, each) for name, each in _FORMULAS.items()})
OPERATIONS.update({name: partial(_of_masks, each) for name, each in _OF_MASKS.items()})
OPERATIONS.update({name: partial(_compare, each) for name, each in _COMPARISONS.items()})
OPERATIONS.update({name: partial(_test, name) for name in ("isnan", "isinf", "isfinite")})


def _sum(symbol: str, op: Context, x: Any, other: Any, alpha: Any = None) -> Laid:
    if op.dtype == "bool":
        return formula("({}) | ({})", [x, other], "bool")
    template = f"({{}}) {symbol} " + ("({})" if alpha is None else f"({alpha}) * ({{}})")
    return formula(template, [x, other], op.dtype)


OPERATIONS.update(add=partial(_sum, "+"), sub=partial(_sum, "-"))


@operation("mul")
def _multiply(op: Context, x: Any, other: Any) -> Laid:
    return formula("({}) & ({})" if op.dtype == "bool" else "({}) * ({})", [x, other], op.dtype)


@operation("div")
def _divide(op: Context, x: Any, other: Any, rounding_mode: str | None = None) -> Laid:
    toward_zero = "ops.sign({0}) * ops.sign({1}) * (ops.abs({0}) // ops.abs({1}))"
    templates = {None: "({}) / ({})", "floor": "({}) // ({})", "trunc": toward_zero}
    return formula(templates[rounding_mode], [x, other], op.dtype)


@operation("clamp clip")
def _clamp(op: Context, x: Tensor, min: Any = None, max: Any = None) -> Laid:
    """At a bound itself, torch's gradient is that of the inside."""
    if min is None or max is None:
        bound = "ops.minimum({}, {})" if min is None else "ops.maximum({}, {})"
        return formula(bound, [x, max if min is None else min], op.dtype)
    return formula("ops.clip({}, {}, {})", [x, min, max], op.dtype)


@operation("where")
def where(op: Context, condition: Tensor, x: Any, other: Any) -> Laid:
    if condition.dtype != "bool":  # As a method, it takes the condition second.
        condition, x = x, condition
    codes, order = aligned([condition, x, other], ["bool", op.dtype, op.dtype])
    code = f"ops.where({', '.join(codes)})"
    has_type = isinstance(x, Tensor) or isinstance(other, Tensor)
    return Laid(code if has_type else f"ops.cast({code}, {op.dtype!r})", order)


@operation("masked_fill")
def masked_fill(op: Context, x: Tensor, mask: Tensor, value: Any) -> Laid:
    return where(op, mask.as_type("bool"), value, x)


def _reduce(
    name: str, op: Context, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Laid:
    return reduced(
        f"ops.{name}", x if name.startswith("arg") else x.as_type(op.dtype), dim, keepdim
    )


def reduced(function: str, x: Tensor, dim: Any, keepdim: bool) -> Laid:
    if dim is None and not keepdim:
        return Laid(f"{function}({x})", ())
    x, dims = x.whole(), range(x.rank) if dim is None else listed([dim])
    axes = tuple(map(x.axis, dims))
    code = f"{function}({x.code}, axis={axes if len(axes) > 1 else axes[0]}"
    return x.then(f"{code}, keepdims=True)") if keepdim else x.without(f"{code})", dims)


for _name in ("sum", "mean", "prod", "amax", "amin", "all", "any", "argmax", "argmin", "logsumexp"):
    OPERATIONS[_name] = partial(_reduce, _name)


def _extreme(
    name: str, op: Context, x: Tensor, dim: Any = None, keepdim: bool = False, other: Any = None
) -> Any:
    if isinstance(other := other or dim, Tensor):
        return formula(f"ops.{name}imum({{}}, {{}})", [x, other], op.dtype)
    return [reduced(f"ops.{each}{name}", x, dim, keepdim) for each in ("", "arg")][
        : len(op.results)
    ]


def _spread(
    name: str,
    op: Context,
    x: Tensor,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: Any = None,
) -> Laid:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    result, less = (
        reduced("ops.var", x, dim, keepdim),
        int(unbiased if correction is None else correction),
    )
    code = result.code
    if less:
        sizes = " * ".join(map(x.size, range(x.rank) if dim is None else listed([dim])))
        (count,) = op.variables(f"ops.cast({sizes}, 'float32')", "count")
        code = f"{code} * ({count} / ({count} - {less}))"
    return Laid(code if name == "var" else f"root({code})", result.order)


OPERATIONS.update({name: partial(_extreme, name) for name in ("max", "min")})
OPERATIONS.update({name: partial(_spread, name) for name in ("var", "std")})


@operation("norm linalg_norm linalg_vector_norm")
def norm(
    op: Context,
    x: Tensor,
    p: Any = None,
    dim: Any = None,
    keepdim: bool = False,
    ord: Any = None,
    **_: Any,
) -> Laid:
    power = next((each for each in (p, ord) if each not in (None, "fro")), 2)
    if power not in (1, 2, math.inf):
        raise NoRule("of an order other than 1, 2 or infinity")
    x = x.whole()
    terms = Tensor(f"ops.{'square' if power == 2 else 'abs'}({x.code})", x.order, value=x.value)
    total = reduced("ops.max" if power == math.inf else "ops.sum", terms, dim, keepdim)
    return Laid(f"root({total.code})", total.order) if power == 2 else total


@operation("normalize")
def _normalize(
    op: Context, x: Tensor, p: Any = 2, dim: int = 1, eps: Any = 1e-12, out: None = None
) -> Laid:
    x = x.whole()
    if p != 2:
        return x.then(f"{x.code} / ops.maximum({norm(op, x, p, dim, True).code}, {eps})")
    squares = f"ops.sum(ops.square({x.code}), axis={x.axis(dim)}, keepdims=True)"
    return x.then(f"{x.code} * ops.rsqrt(ops.maximum({squares}, {eps} ** 2))")


def _along(
    name: str, op: Context, x: Tensor, dim: int | None = None, dtype: Any = None, **_: Any
) -> Laid:
    x = x.as_type(op.dtype).whole()
    dim = int(x.rank not in (0, 1, 3)) if dim is None else dim
    return x.then(f"ops.{name}({x.code}, axis={x.axis(dim)})")


OPERATIONS.update({n: partial(_along, n) for n in ("softmax", "log_softmax", "cumsum", "cumprod")})


@operation("topk")
def _topk(
    op: Context, x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Laid]:
    x = x.in_order([*(axis for axis in range(x.rank) if axis != dim % x.rank), dim % x.rank])
    sign = "" if largest else "-"
    values, places = op.variables(f"ops.top_k({sign}{x.code}, {k})", "values", "places")
    return [x.then(sign + values), x.then(places)]


@operation("matmul mm bmm mv dot")
def _matmul(op: Context, x: Tensor, other: Tensor) -> str:
    return f"{x} @ {other}" if min(x.rank, other.rank) > 1 else f"ops.matmul({x}, {other})"


@operation("addmm baddbmm")
def _addmm(
    op: Context, x: Tensor, *given: Tensor, beta: Any = 1, alpha: Any = 1, **named: Tensor
) -> str:
    a, b = *given, *(named[name] for name in sorted(named))
    product = f"{a} @ {b}" + f" * {alpha}" * (alpha != 1)
    return product if beta == 0 else f"{product} + " + f"{beta} * " * (beta != 1) + f"{x}"


@operation("outer")
def _outer(op: Context, x: Tensor, other: Tensor) -> str:
    return f"ops.expand_dims({x.as_type(op.dtype)}, 1) * {other.as_type(op.dtype)}"


@operation("einsum")
def _einsum(op: Context, equation: str, *operands: Any) -> str:
    """A pending transposition goes into the equation."""
    given, arrow, result = "".join(equation.split()).partition("->")
    terms, codes = [], []
    for term, x in zip(given.split(","), listed(operands), strict=True):
        x = x.whole() if arrow and "." not in term else x.in_order(range(x.rank))
        terms.append(term if "." in term else "".join(term[axis] for axis in x.order))
        codes.append(x.code)
    return f"ops.einsum{sequence([repr(','.join(terms) + arrow + result), *codes])}"


@operation("rfft_parts")
def _rfft(op: Context, x: Tensor, length: Any) -> list[Laid]:
    x = x.ending_in(1)
    return [x.then(part) for part in op.variables(f"ops.rfft({x.code}, {length})", "real", "imag")]


@operation("fft_parts")
def _fft(op: Context, real: Tensor, imag: Tensor) -> list[str]:
    return op.variables(f"ops.fft(({real}, {imag}))", "real", "imag")


@operation("irfft_parts")
def _irfft(op: Context, real: Tensor, imag: Tensor, length: Any) -> str:
    return f"ops.irfft(({real}, {imag}), {length})"
