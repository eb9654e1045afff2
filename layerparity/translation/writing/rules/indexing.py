"""Picking parts of a tensor, and writing to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from layerparity.translation.writing.operands import (
    Laid,
    NoRule,
    Tensor,
    listed,
)
from layerparity.translation.writing.rules.arithmetic import masked_fill
from layerparity.translation.writing.rules.shapes import expand_as, unsqueeze
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation

_ALL = slice(None)


@operation("chunk")
def _chunk(op: Context, x: Tensor, chunks: Any, dim: int = 0) -> list[Laid]:
    if x.shape[dim] % chunks or dim % x.rank in x.value.free:
        return _split(op, x, f"(({x.size(dim)} + {chunks} - 1) // {chunks})", dim)
    x = x.whole()
    code = f"ops.split({x.code}, {int(chunks)}, axis={x.axis(dim)})"
    return [x.then(part) for part in op.variables(code, *["part"] * chunks)]


@operation("split")
def _split(op: Context, x: Tensor, sizes: Any, dim: int = 0) -> list[Laid]:
    count = len(op.results)
    if isinstance(sizes, list | tuple):
        ends = list(accumulate((f"{size}" for size in sizes), lambda a, b: f"{a} + {b}"))
    else:
        ends = [f"{index} * " * (index > 1) + f"{sizes}" for index in range(1, count + 1)]
    bounds = [None, *ends[:-1], None]
    return [_along(op, x, dim, slice(*bounds[index : index + 2])) for index in range(count)]


@operation("unbind")
def _unbind(op: Context, x: Tensor, dim: int = 0) -> list[Laid]:
    return [_along(op, x, dim, index) for index in range(len(op.results))]


@operation("narrow")
def _narrow(op: Context, x: Tensor, dim: int, start: Any, length: Any) -> Laid:
    return _along(op, x, dim, slice(start, f"{start} + {length}"))


@operation("select index_select")
def _along(op: Context, x: Tensor, dim: int, index: Any) -> Laid:
    return _getitem(op, x, (*[_ALL] * (dim % x.rank), index))


def index_code(parts: Sequence[Any]) -> str:
    def written(part: Any) -> str:
        if not isinstance(part, slice):
            return f"{part}"
        ends = ("" if end is None else f"{end}" for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    while len(parts) > 1 and parts[-1] == _ALL:
        parts = parts[:-1]
    return ", ".join(map(written, parts))


def _spelled_out(x: Tensor, index: Any) -> list[Any]:
    has_slices = isinstance(index, list) and any(isinstance(part, slice) for part in index)
    parts = list(index) if has_slices or isinstance(index, tuple) else [index]
    parts += [...] * all(part is not ... for part in parts)
    rest = x.rank - sum(part is not None and part is not ... for part in parts)
    return [each for part in parts for each in ([_ALL] * rest if part is ... else [part])]


def _is_gathering(part: Any) -> bool:
    return isinstance(part, list) or (isinstance(part, Tensor) and part.rank > 0)


@operation("getitem")
def _getitem(op: Context, x: Tensor, index: Any) -> Laid:
    """LiteRT cannot add an axis in a slice, so new axes stay pending."""
    parts = _spelled_out(x, index)
    if any(isinstance(part, Tensor) and part.dtype == "bool" for part in parts):
        raise NoRule("by a mask, whose result has no known size; use torch.where")
    own = [part for part in parts if part is not None]
    x = x.whole() if any(own[axis] != _ALL for axis in range(x.rank) if axis not in x.order) else x
    plain = [_ALL if _is_gathering(own[axis]) else own[axis] for axis in x.order]
    code = x.code if all(part == _ALL for part in plain) else f"({x.code})[{index_code(plain)}]"
    kept = [
        part for part in parts if part is None or isinstance(part, slice) or _is_gathering(part)
    ]
    sources = [
        axis for axis, part in enumerate(own) if isinstance(part, slice) or _is_gathering(part)
    ]
    places = dict(zip(sources, (i for i, part in enumerate(kept) if part is not None), strict=True))
    order = tuple(places[axis] for axis in x.order if axis in places)
    axes = [axis for axis, part in enumerate(kept) if _is_gathering(part)]
    if not axes:
        return replace(x, code=code, order=order)
    picked = replace(x, code=code, order=order, value=replace(x.value, shape=(2,) * len(kept)))
    return _gathered(picked, axes, [kept[axis] for axis in axes])


@operation("index")
def _index_by_tensors(op: Context, x: Tensor, indices: Sequence[Any]) -> Laid:
    return _getitem(op, x, tuple(_ALL if each is None else each for each in indices))


def _gathered(x: Tensor, axes: list[int], indices: list[Any]) -> Laid:
    if len(axes) == 1 and isinstance(index := indices[0], list):
        return x.then(f"ops.take({x.code}, {list(map(int, index))}, axis={x.order.index(axes[0])})")
    if axes != list(range(axes[0], axes[-1] + 1)) or any(isinstance(i, list) for i in indices):
        raise NoRule("by several indices that are not side by side")
    rank = max(index.rank for index in indices)
    codes = [f"{indices[0]}"]
    for axis, index in zip(axes[1:], indices[1:], strict=True):
        codes = [f"({codes[0]}) * {x.size(axis)} + {index} % {x.size(axis)}"]
    source = f"flatten({x}, {axes[0]}, {axes[-1] + 1})" if len(axes) > 1 else f"{x}"
    code = f"ops.take({source}, {codes[0]}, axis={axes[0]})"
    return Laid(code, tuple(range(x.rank - len(axes) + rank)))


@operation("setitem")
def _setitem(op: Context, x: Tensor, index: Any, value: Any) -> Any:
    if isinstance(index, Tensor) and index.dtype == "bool" and getattr(value, "rank", 0) < 2:
        if getattr(value, "rank", 0) > x.rank - index.rank:
            raise NoRule("by a mask, from as many values; use torch.where")
        while index.rank < x.rank:
            index = unsqueeze(op, index, -1)
        return masked_fill(op, x, index, value)
    parts = _spelled_out(x, index)
    if any(part is None or _is_gathering(part) for part in parts):
        raise NoRule("by a tensor of indices")
    return f"assigned({x}, np.s_[{index_code(parts)}], {value})"


@operation("copy")
def _copy(op: Context, x: Tensor, source: Tensor, non_blocking: bool = False) -> Laid:
    return expand_as(op, source.as_type(op.dtype), x)


@operation("take_along_dim")
def _take_along(op: Context, x: Tensor, indices: Tensor, dim: int) -> str:
    return f"ops.take_along_axis({x}, {indices}, axis={dim % x.rank})"


def _cut_to(x: Tensor, index: Tensor, whole_axis: int | None = None) -> str:
    """torch takes the corner that the index spans, where Keras would broadcast."""
    parts = [
        _ALL if axis == whole_axis or size == x.shape[axis] else slice(index.size(axis))
        for axis, size in enumerate(index.shape)
    ]
    return f"{x}" if all(part == _ALL for part in parts) else f"({x})[{index_code(parts)}]"


@operation("gather")
def _gather(op: Context, x: Tensor, dim: int, index: Tensor) -> str:
    return f"ops.take_along_axis({_cut_to(x, index, dim % x.rank)}, {index}, axis={dim % x.rank})"


def _scatter(
    how: str, op: Context, x: Tensor, dim: int, index: Tensor, src: Any = None, value: Any = None
) -> str:
    if _cut_to(x, index, dim % x.rank) != f"{x}":
        raise NoRule("by an index that is smaller along another axis")
    given = _cut_to(src, index) if isinstance(src, Tensor) else value if src is None else src
    return f"scattered({x}, {index}, {given}, {dim % x.rank}{how})"


OPERATIONS.update(scatter=partial(_scatter, ""), scatter_add=partial(_scatter, ", add=True"))


@operation("flip")
def _flip(op: Context, x: Tensor, *given: Any, dims: Any = None) -> Laid:
    axes = {dim % x.rank for dim in listed(given if dims is None else [dims])}
    return _getitem(
        op, x, tuple(slice(None, None, -1) if a in axes else _ALL for a in range(x.rank))
    )
