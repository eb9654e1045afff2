"""Moving, reshaping, repeating and joining."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import (
    Laid,
    NoRule,
    Tensor,
    aligned,
    listed,
    number,
    sequence,
)
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation


@operation("permute")
def _permute(op: Context, x: Tensor, *order: Any, dims: Any = None) -> Tensor:
    sources = [dim % x.rank for dim in dims or listed(order)]
    return replace(x, order=tuple(map(sources.index, x.order)))


@operation("t T")
def _reverse_axes(op: Context, x: Tensor) -> Tensor:
    return _permute(op, x, [*range(x.rank)][::-1])


@operation("transpose swapaxes mT")
def _transpose(op: Context, x: Tensor, dim0: int = -2, dim1: int = -1) -> Tensor:
    order = list(range(x.rank))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(op, x, order)


@operation("movedim")
def _movedim(op: Context, x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return _permute(op, x, order)


@operation("unsqueeze")
def unsqueeze(op: Context, x: Tensor, dim: int) -> Tensor:
    new = dim % (x.rank + 1)
    value = replace(x.value, shape=(*x.shape[:new], 1, *x.shape[new:]))
    return replace(x, order=tuple(axis + (axis >= new) for axis in x.order), value=value)


@operation("squeeze")
def _squeeze(op: Context, x: Tensor, dim: Any = None) -> Laid:
    """An axis whose size varies stays. If that matters at size 1, the check shows it."""
    dims = range(x.rank) if dim is None else [each % x.rank for each in listed([dim])]
    ones = [axis for axis in dims if x.shape[axis] == 1 and axis not in x.value.free]
    axes = tuple(x.order.index(axis) for axis in ones if axis in x.order)
    code = f"ops.squeeze({x.code}, {axes if len(axes) > 1 else axes[0]})" if axes else x.code
    return x.without(code, ones)


@operation("view reshape")
def _reshape(op: Context, x: Tensor, *sizes: Any, shape: Any = None, size: Any = None) -> str:
    given, result = list(shape or size or listed(sizes)), op.results[0]
    if given == [result.dtype]:
        raise NoRule("as another type")
    # TensorFlow could not work out a -1 beside sizes that it does not know.
    if -1 in given and result.free and (axis := given.index(-1)) not in result.free:
        given[axis] = number((result.shape or ())[axis])
    return f"ops.reshape({x}, {sequence(given)})"


@operation("view_as reshape_as")
def _reshape_as(op: Context, x: Tensor, other: Tensor) -> str:
    return f"ops.reshape({x}, {other.sizes()})"


@operation("flatten")
def _flatten(op: Context, x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Laid:
    merged, x = tuple(range(start_dim % x.rank, end_dim % x.rank + 1)), x.whole()
    if x.order[x.order.index(merged[0]) :][: len(merged)] != merged:
        x = x.in_order(range(x.rank))
    start = x.order.index(merged[0])
    stop = f", {start + len(merged)}" * (start + len(merged) < x.rank)
    return x.without(f"flatten({x.code}, {start}{stop})", merged[1:])


@operation("unflatten")
def _unflatten(op: Context, x: Tensor, dim: int, sizes: Sequence[Any]) -> str:
    kept = [x.size(axis) for axis in range(x.rank)]
    return _reshape(op, x, [*kept[: dim % x.rank], *sizes, *kept[dim % x.rank + 1 :]])


@operation("expand broadcast_to")
def _expand(op: Context, x: Tensor, *sizes: Any, size: Any = None) -> str:
    given = list(size or listed(sizes))
    shape = [x.size(axis - len(given)) if n == -1 else n for axis, n in enumerate(given)]
    return f"ops.broadcast_to({x.laid(range(x.rank), may_broadcast=True)}, {sequence(shape)})"


@operation("expand_as")
def expand_as(op: Context, x: Tensor, other: Tensor) -> Laid:
    other = replace(other.whole(), age=-1)
    (code, _), order = aligned([x, other], [x.dtype, other.dtype])
    return Laid(f"ops.broadcast_to({code}, ops.shape({other.laid(order)}))", order)


@operation("repeat tile")
def _repeat(op: Context, x: Tensor, *counts: Any) -> str:
    given = [*[1] * (x.rank - len(listed(counts))), *listed(counts)]
    while x.rank < len(given):
        x = unsqueeze(op, x, 0)
    return f"tile({x}, {sequence(given)})"


@operation("repeat_interleave")
def _repeat_interleave(
    op: Context, x: Tensor, repeats: Any, dim: Any = None, output_size: Any = None
) -> Laid:
    if isinstance(repeats, Tensor) or (dim is None and x.rank > 1):
        raise NoRule("by a tensor of counts, or with no dim")
    x, dim = x.whole(), dim or 0
    places = f"ops.arange({x.size(dim)} * {repeats}) // {repeats}"
    return x.then(f"ops.take({x.code}, {places}, axis={x.axis(dim)})")


@operation("cat concat concatenate")
def _cat(op: Context, tensors: Sequence[Tensor], dim: int = 0) -> Laid:
    tensors = [x for x in tensors if x.shape != (0,)]  # torch lets that stand for nothing.
    first = max(tensors, key=lambda x: len(x.order)).whole()
    parts = [x.as_type(op.dtype).laid(first.order) for x in tensors]
    code = f"ops.concatenate([{', '.join(parts)}], axis={first.axis(dim)})"
    return first.then(code if len(parts) > 1 else parts[0])


@operation("stack")
def _stack(op: Context, tensors: Sequence[Tensor], dim: int = 0) -> str:
    return f"ops.stack([{', '.join(f'{x.as_type(op.dtype)}' for x in tensors)}], axis={int(dim)})"


@operation("roll")
def _roll(op: Context, x: Tensor, shifts: Any, dims: Any) -> Laid:
    x = x.whole()
    code = x.code
    for shift, dim in zip(listed([shifts]), listed([dims]), strict=True):
        places = f"(ops.arange({x.size(dim)}) - {shift}) % {x.size(dim)}"
        code = f"ops.take({code}, {places}, axis={x.axis(dim)})"
    return x.then(code)


def _triangle(is_upper: bool, op: Context, x: Tensor, diagonal: Any = 0) -> str:
    zero = "False" if op.dtype == "bool" else "0"
    if is_upper:
        return f"ops.where(triangle({x}, {diagonal} - 1), {zero}, {x})"
    return f"ops.where(triangle({x}, {diagonal}), {x}, {zero})"


OPERATIONS.update(tril=partial(_triangle, False), triu=partial(_triangle, True))


@operation("unfold")
def _unfold(op: Context, x: Tensor, dimension: int, size: Any, step: Any) -> Laid:
    axis = dimension % x.rank
    order = (*range(axis + 1), x.rank, *range(axis + 1, x.rank))
    return Laid(f"windows({x}, {size}, {step}, {axis})", order)
