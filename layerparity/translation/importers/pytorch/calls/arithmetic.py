"""Element by element, along axes, and between matrices."""

import math
from dataclasses import replace
from typing import Any

from layerparity.translation.importers.pytorch.calls.table import (
    Call,
    NotDescribed,
    Site,
    axes_of,
    axis_of,
    listed,
    rank_of,
    reads,
)
from layerparity.translation.ir.program import Value, is_tensor, number_in
from parity_core.vocabulary import Family, Op

_OF_ONE_TENSOR = [op for op in Op if op.family is Family.POINTWISE and len(op.parameters) == 1]
_OF_TWO = [op for op in Op if op.family is Family.BROADCASTING and len(op.parameters) == 2]
_OF_MASKS = (Op.AND, Op.OR, Op.XOR, Op.NOT)
_PLAIN_REDUCTIONS = [op for op in Op if op.family is Family.REDUCING and len(op.parameters) == 3]


def _require_masks(site: Site) -> None:
    if site.op in _OF_MASKS and site.results[0].dtype != "bool":
        raise NotDescribed("on integers")


@reads(*_OF_ONE_TENSOR)
def _of_one_tensor(site: Site, x: Value, inplace: bool = False) -> Call:
    _require_masks(site)
    return Call(site.op, x=x)


@reads(*_OF_TWO)
def _of_two(site: Site, x: Any, other: Any) -> Call:
    _require_masks(site)
    if site.op is Op.MUL and site.results[0].dtype == "bool":
        return Call(Op.AND, x=x, y=other)
    return Call(site.op, x=x, y=other)


@reads("pow")
def _power(site: Site, x: Any, exponent: Any) -> Call:
    return Call(Op.POW, x=x, y=exponent)


@reads("rdiv", "rpow")
def _reflected(site: Site, x: Value, other: Any) -> Call:
    return Call(site.op, x=other, y=x)


@reads(Op.ADD, Op.SUB)
def _sum(site: Site, x: Any, other: Any, *, alpha: Any = None) -> Call:
    if site.name == "rsub":
        x, other = other, x
    if site.results[0].dtype == "bool":
        return Call(Op.OR, x=x, y=other)
    if alpha is not None and is_tensor(other):
        scaled = replace(other, dtype=site.results[0].dtype, names={})
        other = site.build.inline(Op.MUL, scaled, x=alpha, y=other)
    elif alpha is not None:
        other = site.build.arithmetic(alpha, "*", other)
    return Call(site.op, x=x, y=other)


@reads("div", "divide")
def _divide(site: Site, x: Any, other: Any, rounding_mode: str | None = None) -> Call:
    ops = {None: Op.DIV, "floor": Op.FLOOR_DIV, "trunc": Op.TRUNC_DIV}
    return Call(ops[rounding_mode], x=x, y=other)


@reads("clamp", "clip", "clamp_min")
def _clamp(site: Site, x: Value, min: Any = None, max: Any = None) -> Call:
    if max is None:
        return Call(Op.MAXIMUM, x=x, y=min)
    return _clamp_max(site, x, max) if min is None else Call(Op.CLIP, x=x, low=min, high=max)


@reads("clamp_max")
def _clamp_max(site: Site, x: Value, max: Any) -> Call:
    return Call(Op.MINIMUM, x=x, y=max)


@reads("where")
def _where(site: Site, condition: Value, x: Any, other: Any) -> Call:
    if condition.dtype != "bool":  # As a method, it takes the condition second.
        condition, x = x, condition
    return Call(Op.WHERE, condition=condition, x=x, y=other)


@reads("masked_fill")
def _masked_fill(site: Site, x: Value, mask: Value, value: Any) -> Call:
    return Call(Op.WHERE, condition=mask, x=value, y=x)


def _reduced(op: Op, x: Value, dim: Any, keepdim: Any, **settings: Any) -> Call:
    """torch takes no axes at all for every axis."""
    axes = axes_of(x, None if dim in ((), []) else dim)
    return Call(op, x=x, axes=axes, keepdims=bool(keepdim), **settings)


@reads(*_PLAIN_REDUCTIONS)
def _reduction(
    site: Site, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Call:
    return _reduced(site.op, x, dim, keepdim)


@reads("max", "min")
def _extreme(
    site: Site, x: Value, dim: Any = None, keepdim: bool = False, other: Any = None
) -> list[Call]:
    of_two, of_values, of_places = {
        "max": (Op.MAXIMUM, Op.MAX, Op.ARGMAX),
        "min": (Op.MINIMUM, Op.MIN, Op.ARGMIN),
    }[site.name]
    if is_tensor(other := other or dim):
        return [Call(of_two, x=x, y=other)]
    return [_reduced(op, x, dim, keepdim) for op in (of_values, of_places)][: len(site.results)]


@reads(Op.VARIANCE, Op.STD)
def _spread(
    site: Site,
    x: Value,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: Any = None,
) -> Call:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = int(unbiased) if correction is None else correction
    return _reduced(site.op, x, dim, keepdim, correction=correction)


def _order(given: Any) -> Any:
    order = 2 if given in (None, "fro") else number_in(given)
    if order not in (1, 2, math.inf):
        raise NotDescribed("of an order other than 1, 2 or infinity")
    return order


@reads(Op.NORM)
def _norm(
    site: Site,
    x: Value,
    p: Any = None,
    dim: Any = None,
    keepdim: bool = False,
    ord: Any = None,
    **_: Any,
) -> Call:
    order = ord if p is None else p
    if site.name == "linalg_norm" and order not in (None, "fro") and len(axes_of(x, dim)) > 1:
        raise NotDescribed("of a matrix, other than Frobenius's")
    return _reduced(Op.NORM, x, dim, keepdim, order=_order(order))


@reads(Op.NORMALIZE)
def _normalize(
    site: Site, x: Value, p: Any = 2, dim: Any = 1, eps: Any = 1e-12, out: None = None
) -> Call:
    if isinstance(dim, list | tuple):
        raise NotDescribed("along several axes")
    return Call(Op.NORMALIZE, x=x, axis=axis_of(x, dim), order=_order(p), epsilon=eps)


@reads(Op.SOFTMAX, Op.LOG_SOFTMAX, Op.CUMSUM, Op.CUMPROD)
def _along(site: Site, x: Value, dim: Any = None, dtype: Any = None, **_: Any) -> Call:
    if dim is None:  # As torch's softmax guesses it.
        dim = 0 if rank_of(x) in (0, 1, 3) else 1
    return Call(site.op, x=x, axis=axis_of(x, dim))


@reads(Op.TOP_K)
def _top_k(
    site: Site, x: Value, k: Any, dim: Any = -1, largest: bool = True, sorted: bool = True
) -> Call:
    return Call(Op.TOP_K, x=x, axis=axis_of(x, dim), k=k, largest=bool(largest))


@reads(Op.MATMUL, Op.OUTER)
def _product(site: Site, x: Value, other: Value) -> Call:
    return Call(site.op, x=x, y=other)


@reads(Op.GROUPED_MATMUL)
def _grouped(site: Site, x: Value, weight: Value, offs: Value, **others: Any) -> Call:
    if (x.rank, weight.rank) != (2, 3) or any(others.values()):
        raise NotDescribed("other than of rows and a stack of matrices")
    return Call(Op.GROUPED_MATMUL, x=x, matrices=weight, ends=offs)


@reads(Op.ADD_MATMUL)
def _add_matmul(
    site: Site, addend: Value, *given: Value, beta: Any = 1, alpha: Any = 1, **named: Value
) -> Call:
    x, y = *given, *(named[name] for name in sorted(named))
    return Call(Op.ADD_MATMUL, addend=addend, x=x, y=y, beta=beta, alpha=alpha)


@reads(Op.EINSUM)
def _einsum(site: Site, equation: Any, *operands: Any) -> Call:
    if not isinstance(equation, str):
        raise NotDescribed("with lists of axes in place of an equation")
    return Call(Op.EINSUM, equation="".join(equation.split()), operands=listed(operands))


@reads("rfft_parts", "fft_parts", "irfft_parts")
def _transform(site: Site, *given: Any) -> Call:
    return Call(site.op, **dict(zip(site.op.parameters, given, strict=True)))
