"""Whether two arrays hold the same values, whatever their layouts."""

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
_HUGE = 1e38


def numbers(array: Array) -> Array:
    """Real and finite, so that any two can be subtracted."""
    if array.dtype.kind == "c":
        array = array.real + 2.0**0.5 * array.imag
    array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    return (
        array
        if np.isfinite(array).all()
        else np.nan_to_num(array, nan=_HUGE / 2, posinf=_HUGE, neginf=-_HUGE)
    )


def misfit(a: Array, b: Array, typical: float | None = None) -> float:
    """How far apart two arrays of one shape are, relative to their values."""
    if a.shape != b.shape or not a.size:
        return 0.0 if a.shape == b.shape else np.inf
    a, b = numbers(a), numbers(b)
    typical = typical_size(b) if typical is None else typical
    with np.errstate(over="ignore"):
        apart = np.minimum(np.abs(a - b) / np.maximum(np.abs(b), max(typical, 1e-30)), 1e6)
    return max(float(np.sqrt(np.mean(apart * apart))), float(apart.max()) / PEAK)


def collapsed(array: Array, tolerance: float) -> Array:
    """Cut to size 1 along each axis over which it only repeats itself."""
    for axis in (axis for axis, size in enumerate(array.shape) if size > 1 and array.size):
        along = array.swapaxes(0, axis)
        first, last = float(along[0].flat[-1]), float(along[-1].flat[-1])
        allowed = PEAK * min(tolerance, SORTABLE)
        if abs(first - last) <= 1e3 * allowed * abs(first):
            repeated = np.broadcast_to(along[:1], along.shape)
            array = along[:1].swapaxes(0, axis) if misfit(along, repeated) <= allowed else array
    return array


class Content:
    """An array's values, without their order or their repetition."""

    def __init__(self, array: Array, tolerance: float) -> None:
        self.array, self.tolerance = array, tolerance
        self.core = collapsed(numbers(array), tolerance)
        self.ends = (float(self.core.min()), float(self.core.max())) if array.size else (0.0, 0.0)

    @cached_property
    def in_order(self) -> Array:
        return np.sort(self.core, axis=None)

    @cached_property
    def typical(self) -> float:
        return typical_size(self.core)

    def laid_as(self, other: "Content") -> Array | None:
        """These values in the places of `other`'s, if they are the same."""
        if self.core.size != other.core.size:
            return None
        if self.tolerance > SORTABLE:
            ways = (
                self.core.ravel()[order] for order in layouts(self.core.shape, other.core.shape)
            )
            return next(
                (x for x in ways if misfit(other.core, x, self.typical) <= self.tolerance), None
            )
        if not self.is_like(other):
            return None
        laid = np.empty(other.core.size, self.core.dtype)
        laid[np.argsort(other.core, axis=None)] = self.in_order
        return laid.reshape(other.core.shape)

    def is_like(self, other: "Content") -> bool:
        if self.core.size != other.core.size:
            return False
        if self.tolerance > SORTABLE:
            return self.laid_as(other) is not None
        # A bare mask's typical value is huge, and beside it any scores would vanish.
        typical = min(self.typical, other.typical or self.typical)
        return misfit(other.in_order, self.in_order, typical) <= self.tolerance

    def found_in(self, other: "Content") -> Array:
        """For each element, whether `other` has its value anywhere."""
        values, theirs = numbers(self.array), other.in_order
        after = np.searchsorted(theirs, values).clip(0, theirs.size - 1)
        nearest = np.minimum(np.abs(theirs[after] - values), np.abs(theirs[after - 1] - values))
        return nearest <= PEAK * self.tolerance * np.maximum(np.abs(values), self.typical)


class Index:
    """The values of one graph, to be found by their content."""

    def __init__(self, values: Iterable[Value], tolerance: float) -> None:
        self.tolerance = tolerance
        self.contents = {value: Content(value.array, tolerance) for value in values}
        self._by_size: dict[int, list[Value]] = defaultdict(list)
        for value, content in self.contents.items():
            self._by_size[content.core.size].append(value)
        self._ends = {
            n: np.array([self.contents[v].ends for v in same]) for n, same in self._by_size.items()
        }

    def find(self, content: Content) -> list[Value]:
        if (ends := self._ends.get(content.core.size)) is None:
            return []
        allowed = 2 * PEAK * self.tolerance * max(map(abs, content.ends))
        near = np.flatnonzero(np.abs(ends - content.ends).max(axis=1) <= allowed)
        found, verdicts = [], dict[tuple[float, float], bool]()
        for value in (self._by_size[content.core.size][index] for index in near):
            other = self.contents[value]
            # What a move makes of a value that has just matched needs no second look.
            is_copy = (
                value.node
                and not value.node.computes
                and any(v in found for v in value.node.inputs[:1])
            )
            if (is_copy and verdicts.get(other.ends)) or other.is_like(content):
                found.append(value)
                verdicts[other.ends] = True
        return found

    def nearest(self, content: Content) -> Content | None:
        if (ends := self._ends.get(content.core.size)) is None:
            return None
        return self.contents[
            self._by_size[content.core.size][np.abs(ends - content.ends).sum(1).argmin()]
        ]
