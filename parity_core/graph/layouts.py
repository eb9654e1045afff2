"""The ways in which two frameworks may lay out one value.

Only the two shapes are known, so every way that fits them is listed, and the values decide later.
Axes of size 1 are ignored. What is left of the source may be:

1. transposed, with neighbouring axes then merged, as when heads are joined;
2. split and then transposed, which is the way back;
3. transposed and repeated along new axes, if the target is larger, as a mask may be;
4. simply reshaped, whatever that does to its axes, as a last resort.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, combinations, permutations
from operator import mul
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array

Shape = tuple[int, ...]
Order = tuple[int, ...]

# Five axes have 120 orders, and six have 720. An array with more is taken to be in order.
MOST_PERMUTED_AXES = 5


class Plan(NamedTuple):
    """One change of layout: a reshape, a transposition and another reshape."""

    split: Shape
    order: Order
    # The target's shape, with 1 for each axis along which the values are to be repeated.
    merged: Shape

    @property
    def keeps_order(self) -> bool:
        return self.order == tuple(sorted(self.order))

    def apply(self, array: Array) -> Array:
        return array.reshape(self.split).transpose(self.order).reshape(self.merged)


def layouts(source: Shape, target: Shape) -> Iterator[Array]:
    """For each plan, an array of shape `target` that indexes the flattened source."""
    places = np.arange(math.prod(source))
    return (np.broadcast_to(plan.apply(places), target) for plan in plans(source, target))


@lru_cache(maxsize=4096)
def plans(source: Shape, target: Shape, strictly: bool = False) -> list[Plan]:
    """`strictly` leaves out the last resort."""
    source_axes, target_axes = squeezed(source), squeezed(target)
    if math.prod(source) != math.prod(target):
        return list(_repeating(source_axes, target))
    found = list(_merging(source_axes, target))
    if len(target_axes) > len(source_axes):
        found += _splitting(source_axes, target)
        if found:
            return found
    if strictly or any(plan.keeps_order for plan in found):
        return found
    return [*found, Plan(source_axes, tuple(range(len(source_axes))), target)]


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _merging(source: Shape, target: Shape) -> Iterator[Plan]:
    for order in _orders(len(source)):
        if _only_merges(_picked(source, order), squeezed(target)):
            yield Plan(source, order, target)


def _splitting(source: Shape, target: Shape) -> Iterator[Plan]:
    for backward in _merging(squeezed(target), source):
        inverse = tuple(map(int, np.argsort(backward.order)))
        yield Plan(_picked(backward.split, backward.order), inverse, target)


def _repeating(source: Shape, target: Shape) -> Iterator[Plan]:
    for kept in combinations(range(len(target)), len(source)):
        unrepeated = tuple(size if axis in kept else 1 for axis, size in enumerate(target))
        for order in _orders(len(source)):
            if _picked(target, kept) == _picked(source, order):
                yield Plan(source, order, unrepeated)


def _orders(rank: int) -> list[Order]:
    if rank > MOST_PERMUTED_AXES:
        return [tuple(range(rank))]
    return list(permutations(range(rank)))


def _picked(shape: Shape, axes: Order) -> Shape:
    return tuple(shape[axis] for axis in axes)


def _only_merges(fine: Shape, coarse: Shape) -> bool:
    """Whether `coarse` only merges neighbouring axes of `fine`."""
    return set(accumulate(coarse, mul)) <= set(accumulate(fine, mul))
