"""Whether two arrays hold the same values, whatever their layouts.

One port keeps channels first and the other last, or one repeats a mask that the other broadcasts.
To see past that, an array is reduced to its `Content`: each axis along which it only repeats itself
is cut to size 1, and the rest is sorted. At a coarse tolerance, sorting would make unrelated arrays
look alike, so there each possible layout is tried in turn.

Every value of one run is looked up among all values of the other, so a search must be cheap. An
`Index` compares in full only those of the same size whose least and greatest elements are near.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from parity_core.arrays import Array, typical_size
from parity_core.graph.layouts import layouts
from parity_core.graph.nodes import Value

# The worst element may be this many times further off than the root mean square.
PEAK = 6
# Beyond this tolerance, any two arrays of one distribution look alike once they are sorted.
SORTABLE = 1e-4
# It stands for infinity, and half of it for NaN. Their differences still fit in float32.
HUGE = 1e38
# It stands for a typical size of 0, which cannot divide.
TINY = 1e-30
# A relative error is capped at this, so that its square cannot overflow.
LARGEST_MISFIT = 1e6
# Being irrational, it keeps a complex number apart from one whose parts are exchanged.
IMAGINARY_WEIGHT = 2.0**0.5
# One element may be this many times further off than its array, if it lies near 0.
GLANCE_MARGIN = 1e3


def numbers(array: Array) -> Array:
    """Real and finite, so that any two can be subtracted."""
    if array.dtype.kind == "c":
        array = array.real + IMAGINARY_WEIGHT * array.imag
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float64)
    if np.isfinite(array).all():
        return array
    return np.nan_to_num(array, nan=HUGE / 2, posinf=HUGE, neginf=-HUGE)


def misfit(a: Array, b: Array, typical: float | None = None) -> float:
    """The root mean square of the relative error, or more if one element stands out.

    Each error is relative to that element of `b`, or to the `typical` size if that is larger.
    """
    if a.shape != b.shape:
        return np.inf
    if not a.size:
        return 0.0
    a, b = numbers(a), numbers(b)
    if typical is None:
        typical = typical_size(b)
    scale = np.maximum(np.abs(b), max(typical, TINY))
    with np.errstate(over="ignore"):
        errors = np.minimum(np.abs(a - b) / scale, LARGEST_MISFIT)
    return max(float(np.sqrt(np.mean(errors * errors))), float(errors.max()) / PEAK)


def collapsed(array: Array, tolerance: float) -> Array:
    """Cut to size 1 along each axis over which it only repeats itself."""
    if not array.size:
        return array
    allowed = PEAK * min(tolerance, SORTABLE)
    for axis in range(array.ndim):
        slices = array.swapaxes(0, axis)
        if len(slices) > 1 and _are_all_alike(slices, allowed):
            array = slices[:1].swapaxes(0, axis)
    return array


def _are_all_alike(slices: Array, allowed: float) -> bool:
    # A glance at two elements rules out most axes.
    first, last = float(slices[0].flat[-1]), float(slices[-1].flat[-1])
    may_be_alike = abs(first - last) <= GLANCE_MARGIN * allowed * abs(first)
    return may_be_alike and misfit(slices, np.broadcast_to(slices[:1], slices.shape)) <= allowed


class Content:
    """An array's values, without their order or their repetition."""

    def __init__(self, array: Array, tolerance: float) -> None:
        self.array, self.tolerance = array, tolerance
        # The array without its repetition, still in its own layout.
        self.core = collapsed(numbers(array), tolerance)
        # Its least and its greatest value.
        self.ends = (float(self.core.min()), float(self.core.max())) if array.size else (0.0, 0.0)

    @cached_property
    def in_order(self) -> Array:
        return np.sort(self.core, axis=None)

    @cached_property
    def typical(self) -> float:
        return typical_size(self.core)

    @property
    def is_uniform(self) -> bool:
        return self.core.size == 1

    def is_like(self, other: "Content") -> bool:
        if self.core.size != other.core.size:
            return False
        if self.tolerance > SORTABLE:
            return self._first_fitting_layout(other) is not None
        # A bare mask's typical value is huge, and beside it any scores would vanish.
        typical = min(self.typical, other.typical or self.typical)
        return misfit(other.in_order, self.in_order, typical) <= self.tolerance

    def in_layout_of(self, other: "Content") -> Array | None:
        """These values in the places of those of `other.core`, if they are the same."""
        if self.core.size != other.core.size:
            return None
        if self.tolerance > SORTABLE:
            return self._first_fitting_layout(other)
        if not self.is_like(other):
            return None
        arranged = np.empty(other.core.size, self.core.dtype)
        arranged[np.argsort(other.core, axis=None)] = self.in_order
        return arranged.reshape(other.core.shape)

    def found_in(self, other: "Content") -> Array:
        """For each element, whether `other` has its value anywhere."""
        values, theirs = numbers(self.array), other.in_order
        after = np.searchsorted(theirs, values).clip(0, theirs.size - 1)
        nearest = np.minimum(np.abs(theirs[after] - values), np.abs(theirs[after - 1] - values))
        return nearest <= PEAK * self.tolerance * np.maximum(np.abs(values), self.typical)

    def _first_fitting_layout(self, other: "Content") -> Array | None:
        for order in layouts(self.core.shape, other.core.shape):
            arranged = self.core.ravel()[order]
            if misfit(other.core, arranged, self.typical) <= self.tolerance:
                return arranged
        return None


class Index:
    """The values of one graph, to be found by their content."""

    def __init__(self, values: Iterable[Value], tolerance: float) -> None:
        self.tolerance = tolerance
        self.contents = {value: Content(value.array, tolerance) for value in values}
        self._by_size: dict[int, list[Value]] = defaultdict(list)
        for value, content in self.contents.items():
            self._by_size[content.core.size].append(value)
        # For each size, a row of (least, greatest) for each value of that size.
        self._ends = {
            size: np.array([self.contents[value].ends for value in same_size])
            for size, same_size in self._by_size.items()
        }

    def find(self, content: Content) -> list[Value]:
        """All that are like it, in run order."""
        found: list[Value] = []
        for value in self._with_similar_ends(content):
            if self._is_copy_of_any(value, found) or self.contents[value].is_like(content):
                found.append(value)
        return found

    def nearest(self, content: Content) -> Content | None:
        """Of those of its size, the one whose ends are nearest, however far that is."""
        size = content.core.size
        if size not in self._ends:
            return None
        distances = np.abs(self._ends[size] - content.ends).sum(axis=1)
        return self.contents[self._by_size[size][distances.argmin()]]

    def _with_similar_ends(self, content: Content) -> list[Value]:
        size = content.core.size
        if size not in self._ends:
            return []
        # Twice what `is_like` allows one element, so that nothing is lost here.
        allowed = 2 * PEAK * self.tolerance * max(map(abs, content.ends))
        distances = np.abs(self._ends[size] - content.ends).max(axis=1)
        return [self._by_size[size][row] for row in np.flatnonzero(distances <= allowed)]

    def _is_copy_of_any(self, value: Value, found: list[Value]) -> bool:
        """What a move makes of a value that has just matched needs no second look."""
        move = value.node
        if move is None or move.computes or not move.inputs or move.inputs[0] not in found:
            return False
        return any(self.contents[each].ends == self.contents[value].ends for each in found)
