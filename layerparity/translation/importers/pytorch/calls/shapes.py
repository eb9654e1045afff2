"""Moving, reshaping, joining and picking."""

from collections.abc import Sequence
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
from layerparity.translation.ir.building import new_number
from layerparity.translation.ir.program import Value, is_tensor, number_in
from parity_core.vocabulary import Op

ALL = slice(None)


@reads("permute")
def _permute(site: Site, x: Value, *order: Any, dims: Any = None) -> Call:
    return Call(Op.PERMUTE, x=x, order=axes_of(x, dims or listed(order)))


@reads("t", "T")
def _reverse_axes(site: Site, x: Value) -> Call:
    return Call(Op.PERMUTE, x=x, order=axes_of(x, None)[::-1])


@reads("transpose", "swapaxes", "swapdims", "mT")
def _transpose(site: Site, x: Value, dim0: Any = -2, dim1: Any = -1) -> Call:
    order = axes_of(x, None)
    if order:
        first, second = axis_of(x, dim0), axis_of(x, dim1)
        order[first], order[second] = second, first
    return Call(Op.PERMUTE, x=x, order=order)


@reads("movedim", "moveaxis")
def _movedim(site: Site, x: Value, source: Any, destination: Any) -> Call:
    moved = dict(zip(axes_of(x, destination), axes_of(x, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    order = [moved[place] if place in moved else next(others) for place in range(x.rank)]
    return Call(Op.PERMUTE, x=x, order=order)


@reads(Op.UNSQUEEZE)
def _unsqueeze(site: Site, x: Value, dim: Any) -> Call:
    return Call(Op.UNSQUEEZE, x=x, axes=[axis_of(x, dim, new_axes=1)])


@reads(Op.SQUEEZE)
def _squeeze(site: Site, x: Any, dim: Any = None) -> Call:
    return Call(Op.SQUEEZE, x=x, axes=[axis for axis in axes_of(x, dim) if x.shape[axis] == 1])


@reads(Op.RESHAPE)
def _reshape(site: Site, x: Value, *sizes: Any, shape: Any = None, size: Any = None) -> Call:
    given = list(shape or size or listed(sizes))
    if given == [site.results[0].dtype]:
        raise NotDescribed("as another type")
    return Call(Op.RESHAPE, x=x, shape=given)


@reads("view_as", "reshape_as", "expand_as")
def _like(site: Site, x: Value, other: Value) -> Call:
    return Call(site.op, x=x, like=other)


@reads("copy")
def _copy(site: Site, x: Value, source: Value, non_blocking: bool = False) -> Call:
    return Call(Op.BROADCAST_LIKE, x=source, like=x)


@reads(Op.FLATTEN)
def _flatten(site: Site, x: Value, start_dim: Any = 0, end_dim: Any = -1) -> Call:
    if not x.rank:
        return Call(Op.UNSQUEEZE, x=x, axes=[0])
    return Call(Op.FLATTEN, x=x, axes=list(range(axis_of(x, start_dim), axis_of(x, end_dim) + 1)))


@reads(Op.UNFLATTEN)
def _unflatten(site: Site, x: Value, dim: Any, sizes: Sequence[Any]) -> Call:
    return Call(Op.UNFLATTEN, x=x, axis=axis_of(x, dim), sizes=list(sizes))


@reads(Op.BROADCAST)
def _expand(site: Site, x: Value, *sizes: Any, size: Any = None) -> Call:
    return Call(Op.BROADCAST, x=x, shape=list(size or listed(sizes)))


@reads(Op.TILE)
def _tile(site: Site, x: Value, *counts: Any) -> Call:
    given = listed(counts)
    if new := list(range(len(given) - x.rank)):
        x = _with_new_axes(site, x, new)
    return Call(Op.TILE, x=x, counts=[*[1] * (x.rank - len(given)), *given])


def _with_new_axes(site: Site, x: Value, axes: list[int]) -> Value:
    shape = list(x.shape or ())
    for axis in axes:
        shape.insert(axis, 1)
    wider = replace(x, shape=tuple(shape), free=frozenset(), names={})
    return site.build.inline(Op.UNSQUEEZE, wider, x=x, axes=axes)


@reads(Op.REPEAT_EACH)
def _repeat_each(
    site: Site, x: Value, repeats: Any, dim: Any = None, output_size: Any = None
) -> Call:
    if is_tensor(repeats) or (dim is None and x.rank > 1):
        raise NotDescribed("by a tensor of counts, or with no dim")
    return Call(Op.REPEAT_EACH, x=x, axis=axis_of(x, dim or 0), count=repeats)


@reads(Op.CONCAT)
def _concat(site: Site, tensors: Sequence[Value], dim: Any = 0) -> Call:
    kept = [x for x in tensors if x.shape != (0,)] or tensors  # torch lets that stand for nothing.
    return Call(Op.CONCAT, tensors=list(kept), axis=axis_of(kept[0], dim))


@reads(Op.STACK)
def _stack(site: Site, tensors: Sequence[Value], dim: Any = 0) -> Call:
    return Call(Op.STACK, tensors=list(tensors), axis=axis_of(tensors[0], dim, new_axes=1))


@reads(Op.ROLL)
def _roll(site: Site, x: Value, shifts: Any, dims: Any = ()) -> Call:
    if not listed([dims]) or not x.rank:
        raise NotDescribed("with no dims")
    return Call(Op.ROLL, x=x, axes=axes_of(x, dims), shifts=listed([shifts]))


@reads(Op.TRIANGLE)
def _triangle(site: Site, x: Value, diagonal: Any = 0) -> Call:
    return Call(Op.TRIANGLE, x=x, diagonal=diagonal, is_upper=site.name == "triu")


@reads("pad")
def _pad(site: Site, x: Value, pad: Any, mode: str = "constant", value: Any = None) -> Call:
    """torch lists the last axis first."""
    if mode == "circular" and any((number_in(width) or 0) < 0 for width in pad):
        raise NotDescribed("that is circular and cuts")
    given = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    widths = [*[(0, 0)] * (x.rank - len(given)), *given]
    return Call(Op.PAD, x=x, widths=widths, mode=mode, value=0 if value is None else value)


@reads(Op.WINDOWS)
def _unfold(site: Site, x: Value, dimension: Any, size: Any, step: Any) -> Call:
    return Call(Op.WINDOWS, x=x, axis=axis_of(x, dimension), size=size, step=step)


@reads(Op.CHUNK)
def _chunk(site: Site, x: Value, chunks: Any, dim: Any = 0) -> Call:
    return Call(Op.CHUNK, x=x, axis=axis_of(x, dim), count=chunks)


@reads(Op.SPLIT)
def _split(site: Site, x: Value, sizes: Any, dim: Any = 0) -> Call | list[Call]:
    if axis_of(x, dim) in x.free and not isinstance(sizes, list | tuple):
        compute, length = site.build.arithmetic, site.build.size(x, axis_of(x, dim))
        count = compute(compute(length, "+", compute(sizes, "-", 1)), "//", sizes)
        starts = [compute(each, "*", sizes) for each in _positions(site, count)]
        return [_piece(site, x, dim, slice(each, compute(each, "+", sizes))) for each in starts]
    each = list(sizes) if isinstance(sizes, list | tuple) else [sizes] * len(site.results)
    return Call(Op.SPLIT, x=x, axis=axis_of(x, dim), sizes=each)


@reads(Op.UNBIND)
def _unbind(site: Site, x: Value, dim: Any = 0) -> Call | list[Call]:
    if (axis := axis_of(x, dim)) in x.free:
        return [_piece(site, x, dim, each) for each in _positions(site, site.build.size(x, axis))]
    return Call(Op.UNBIND, x=x, axis=axis)


def _positions(site: Site, count: Value) -> list[Value]:
    """One for each result. A loop over those may run any number of rounds."""
    numbers = (new_number(index, is_free=True) for index in range(len(site.results)))
    return [
        site.build.inline(Op.POSITION, each, count=count, index=each.number) for each in numbers
    ]


def _piece(site: Site, x: Value, dim: Any, index: Any) -> Call:
    return _getitem(site, x, (*[ALL] * axis_of(x, dim), index))


@reads("narrow")
def _narrow(site: Site, x: Value, dim: Any, start: Any, length: Any) -> Call:
    if (number_in(start) or 0) < 0:
        start = site.build.arithmetic(site.build.size(x, axis_of(x, dim)), "+", start)
    return _select(site, x, dim, slice(start, site.build.arithmetic(start, "+", length)))


@reads("select", "index_select")
def _select(site: Site, x: Value, dim: Any, index: Any) -> Call:
    if site.name == "index_select" and not index.rank:
        index = _with_new_axes(site, index, [0])
    return _piece(site, x, dim, index)


@reads("flip")
def _flip(site: Site, x: Value, *given: Any, dims: Any = None) -> Call:
    axes = axes_of(x, listed(given) if dims is None else dims)
    backwards = slice(None, None, -1)
    return _getitem(site, x, tuple(backwards if axis in axes else ALL for axis in range(x.rank)))


def _spelled_out(x: Value, index: Any) -> list[Any]:
    """With something for every axis, and no ellipsis."""
    has_slices = isinstance(index, list) and any(isinstance(part, slice) for part in index)
    parts = list(index) if has_slices or isinstance(index, tuple) else [index]
    if all(part is not ... for part in parts):
        parts.append(...)
    rest = x.rank - sum(part is not None and part is not ... for part in parts)
    return [each for part in parts for each in ([ALL] * rest if part is ... else [part])]


def _is_a_mask(index: Any) -> bool:
    return is_tensor(index) and index.dtype == "bool"


def _gathers(index: Any) -> bool:
    return isinstance(index, list) or (is_tensor(index) and rank_of(index) > 0)


@reads("getitem")
def _getitem(site: Site, x: Value, index: Any) -> Call:
    indices = _spelled_out(x, index)
    if any(map(_is_a_mask, indices)):
        raise NotDescribed("by a mask, whose result has no known size; use torch.where")
    return Call(Op.INDEX, x=x, indices=indices)


@reads("index")
def _index_by_tensors(site: Site, x: Value, indices: Sequence[Any]) -> Call:
    return _getitem(site, x, tuple(ALL if each is None else each for each in indices))


@reads(Op.ASSIGN)
def _setitem(site: Site, x: Value, index: Any, value: Any) -> Call:
    given_rank = value.rank if is_tensor(value) else 0
    if _is_a_mask(index) and given_rank < 2:
        if given_rank > x.rank - index.rank:
            raise NotDescribed("by a mask, from as many values; use torch.where")
        if new := list(range(index.rank, x.rank)):
            index = _with_new_axes(site, index, new)
        return Call(Op.WHERE, condition=index, x=value, y=x)
    indices = _spelled_out(x, index)
    if any(each is None or _gathers(each) for each in indices):
        raise NotDescribed("by a tensor of indices")
    return Call(Op.ASSIGN, x=x, indices=indices, value=value)


@reads("gather")
def _gather(site: Site, x: Value, dim: Any, index: Value) -> Call:
    return Call(Op.GATHER, x=x, axis=axis_of(x, dim), indices=index, broadcasts=False)


@reads("take_along_dim")
def _take_along(site: Site, x: Value, indices: Value, dim: Any) -> Call:
    return Call(Op.GATHER, x=x, axis=axis_of(x, dim), indices=indices, broadcasts=True)


@reads(Op.SCATTER)
def _scatter(
    site: Site, x: Value, dim: Any, index: Value, src: Any = None, value: Any = None
) -> Call:
    values, adds = value if src is None else src, site.name == "scatter_add"
    return Call(Op.SCATTER, x=x, axis=axis_of(x, dim), indices=index, values=values, adds=adds)
