"""What a slip makes of an axis, a count or an index: the values near to it, likeliest first."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from parity_core.arrays import Array

# A reduction is tried over every set of up to this many axes.
MOST_AXES = 3
OFF_BY = (-1, 1, -2, 2)


def other_axes(axes: Any, rank: int) -> list[Any]:
    """For one axis, for an order of all axes, or for a set of them."""
    if isinstance(axes, int):
        return [axis for axis in range(rank) if axis != axes % rank]
    if rank == 0:
        return []
    own = {axis % rank for axis in axes}
    is_an_order = rank > 1 and len(axes) == len(own) == rank
    if is_an_order:
        return list(_with_two_exchanged(np.array(axes)))
    sets = (each for n in range(1, MOST_AXES + 1) for each in combinations(range(rank), n))
    return [list(each) for each in sets if set(each) != own]


def other_integers(array: Array, least: int) -> list[Any]:
    """As plain numbers or lists, none below `least` and all within the array's type."""
    limits = np.iinfo(array.dtype)
    own = array.astype(np.int64)
    distinct = {own.tobytes(): own}
    for each in _nearby(own):
        each = np.asarray(each, np.int64)
        if max(least, limits.min) <= each.min() and each.max() <= limits.max:
            distinct.setdefault(each.tobytes(), each)
    _, *others = distinct.values()
    return [*(each.tolist() for each in others), *_with_two_exchanged(own)]


def other_indices(index: Any) -> list[tuple[Any, ...]]:
    """What stands between square brackets, with one of its parts changed."""
    parts = index if isinstance(index, tuple) else (index,)
    return [
        (*parts[:position], other, *parts[position + 1 :])
        for position, part in enumerate(parts)
        for other in _other_parts(part)
    ]


def _nearby(array: Array) -> Iterator[Array]:
    """Off in one place, in those that are not 0, in all, or with some moved to a neighbour."""
    in_one = [row.reshape(array.shape) for row in np.eye(array.size, dtype=int)]
    in_several = [np.where(array != 0, 1, 0), np.ones_like(array)]
    to_a_neighbour = [a - b for a, b in pairwise(in_one)]
    for amount in OFF_BY:
        for step in (*in_one, *in_several, *to_a_neighbour):
            yield array + amount * step
    yield np.zeros_like(array)
    if array.size == 1:
        yield array * 2
        yield array // 2


def _with_two_exchanged(array: Array) -> Iterator[Any]:
    for i, j in combinations(range(array.size), 2):
        if array.flat[i] != array.flat[j]:
            exchanged = array.copy()
            exchanged.flat[[i, j]] = array.flat[[j, i]]
            yield exchanged.tolist()


def _other_parts(part: Any) -> list[Any]:
    if type(part) is int:
        return list({part - 1, part + 1, 0, -1} - {part})
    if not isinstance(part, slice) or part == slice(None):
        return []
    if not all(end is None or type(end) is int for end in (part.start, part.stop)):
        return []
    starts, stops = _other_ends(part.start), _other_ends(part.stop)
    return [slice(start, stop, part.step) for start in starts for stop in stops]


def _other_ends(end: int | None) -> set[int | None]:
    return {end, None, (end or 0) + 1, (end or 0) - 1}
