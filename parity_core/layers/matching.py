"""Matching the tensors of one side with those of the other.

Every search for counterparts has the same two steps. It lists the pairs that are possible, with the
best first, and then takes each pair whose two members are still free. What makes a pair possible or
good is the caller's: equal values where the port has been filled, and names where it has not.
"""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from parity_core.arrays import Array

T = TypeVar("T", bound=Hashable)

# A copied weight is exact, but two biases may have been summed in another precision.
SAME_WITHIN = 1e-6
# A glance at this many values tells most tensors apart.
GLANCE = 2


def same_values(a: Array, b: Array, negligible: float = 0.0) -> bool:
    """Place by place. To compare two tensors in any layout, sort them first."""
    if a.size != b.size:
        return False
    if not np.allclose(a.flat[:GLANCE], b.flat[:GLANCE], rtol=SAME_WITHIN, atol=negligible):
        return False
    return np.array_equal(a, b) or np.allclose(a, b, rtol=SAME_WITHIN, atol=negligible)


class Matching(Generic[T]):
    """Pairs in which nothing appears twice."""

    def __init__(self) -> None:
        # Each pair both ways round, in the order in which they were made.
        self.forward: dict[T, T] = {}
        self.backward: dict[T, T] = {}

    def add(self, ours: T, theirs: T) -> bool:
        """Pair the two if both are still free, and say whether they were."""
        if ours in self.forward or theirs in self.backward:
            return False
        self.forward[ours] = theirs
        self.backward[theirs] = ours
        return True


def one_to_one(best_first: Iterable[tuple[T, T]]) -> dict[T, T]:
    """Those of the pairs that take nothing from a better one."""
    matching: Matching[T] = Matching()
    for ours, theirs in best_first:
        matching.add(ours, theirs)
    return matching.forward
