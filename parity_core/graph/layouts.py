"""The ways in which two frameworks may lay out one value."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, combinations, permutations
from operator import mul

import numpy as np

from parity_core.arrays import Array

Shape = tuple[int, ...]
_MOST_AXES = 5


def layouts(source: Shape, target: Shape) -> Iterator[Array]:
    """Index arrays of shape `target` into the flat source: transposed, merged, split or repeated."""
    places = np.arange(math.prod(source))
    for split, order, laid in _plans(source, target):
        yield np.broadcast_to(places.reshape(split).transpose(order).reshape(laid), target)


@lru_cache(maxsize=4096)
def _plans(source: Shape, target: Shape) -> list[tuple[Shape, Shape, Shape]]:
    """(how to split the source, how to order those axes, the shape that is broadcast)"""
    ours, theirs = _core(source), _core(target)
    size = math.prod(ours)
    if size != math.prod(theirs):
        return [
            (ours, order, laid)
            for kept in combinations(range(len(target)), len(ours))
            for order in _orders(len(ours))
            if tuple(target[axis] for axis in kept) == tuple(ours[axis] for axis in order)
            for laid in [tuple(n if axis in kept else 1 for axis, n in enumerate(target))]
        ]
    plans = [(ours, o, target) for o in _orders(len(ours)) if _merges(_picked(ours, o), theirs)]
    for order in _orders(len(theirs)) if len(theirs) > len(ours) else ():
        if _merges(split := _picked(theirs, order), ours):
            plans.append((split, tuple(map(int, np.argsort(order))), target))
    plain = (ours, tuple(range(len(ours))), target)
    return plans if plain in plans or len(theirs) > len(ours) and plans else [*plans, plain]


def _core(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _orders(rank: int) -> list[Shape]:
    return list(permutations(range(rank))) if rank <= _MOST_AXES else [tuple(range(rank))]


def _picked(shape: Shape, order: Shape) -> Shape:
    return tuple(shape[axis] for axis in order)


def _merges(fine: Shape, coarse: Shape) -> bool:
    """Whether `coarse` only merges neighbouring axes of `fine`."""
    return set(accumulate(coarse, mul)) <= set(accumulate(fine, mul))
