"""The ways in which two frameworks may lay out one value."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, combinations, permutations
from operator import mul
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array

Shape = tuple[int, ...]
_MOST_AXES = 5


class Plan(NamedTuple):
    """How to split an array, how to order those axes, and the shape that they then make."""

    split: Shape
    order: Shape
    laid: Shape

    @property
    def is_plain(self) -> bool:
        return self.order == tuple(sorted(self.order))

    def apply(self, array: Array) -> Array:
        return array.reshape(self.split).transpose(self.order).reshape(self.laid)


def layouts(source: Shape, target: Shape) -> Iterator[Array]:
    """Indices of shape `target` into the flat source: transposed, merged, split or repeated."""
    places = np.arange(math.prod(source))
    return (np.broadcast_to(plan.apply(places), target) for plan in plans(source, target))


@lru_cache(maxsize=4096)
def plans(source: Shape, target: Shape, strictly: bool = False) -> list[Plan]:
    """Unless `strictly`, a reshape that cuts across axes is one too."""
    ours, theirs = _core(source), _core(target)
    if math.prod(ours) != math.prod(theirs):
        return [
            Plan(ours, order, tuple(n if axis in kept else 1 for axis, n in enumerate(target)))
            for kept in combinations(range(len(target)), len(ours))
            for order in _orders(len(ours))
            if tuple(target[axis] for axis in kept) == _picked(ours, order)
        ]
    found = [Plan(ours, o, target) for o in _orders(len(ours)) if _merges(_picked(ours, o), theirs)]
    for order in _orders(len(theirs)) if len(theirs) > len(ours) else ():
        if _merges(split := _picked(theirs, order), ours):
            found.append(Plan(split, tuple(map(int, np.argsort(order))), target))
    if strictly or any(plan.is_plain for plan in found) or (found and len(theirs) > len(ours)):
        return found
    return [*found, Plan(ours, tuple(range(len(ours))), target)]


def _core(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _orders(rank: int) -> list[Shape]:
    return list(permutations(range(rank))) if rank <= _MOST_AXES else [tuple(range(rank))]


def _picked(shape: Shape, order: Shape) -> Shape:
    return tuple(shape[axis] for axis in order)


def _merges(fine: Shape, coarse: Shape) -> bool:
    """Whether `coarse` only merges neighbouring axes of `fine`."""
    return set(accumulate(coarse, mul)) <= set(accumulate(fine, mul))
