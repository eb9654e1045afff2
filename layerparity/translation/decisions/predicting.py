"""What a run's numbers would be at other input sizes, with no further run.

Arithmetic on sizes is known exactly. The size of an inner tensor is not, so a line is drawn through
the runs that differ in one axis alone. That is exact for most sizes and close for the rest, and
each new run makes it closer. A prediction only chooses the next run, or shows that a decision
follows from the sizes' very form, as `time > 0` does.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from layerparity.translation.decisions.traces import Key, Trace
from layerparity.translation.ir.program import Step, Value
from parity_core.arrays import Array
from parity_core.vocabulary import Op

# Every size up to the first is tried, and the powers of two and their neighbours up to the second.
EVERY_SIZE_UP_TO, LARGEST_POWER = 2048, 30
# So are up to this many sizes of a declared range.
MOST_OF_A_RANGE = 50_000
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "neg": operator.neg,
    "int": np.trunc,
    "float": np.asarray,
    "min": lambda *numbers: reduce(np.minimum, numbers),
    "max": lambda *numbers: reduce(np.maximum, numbers),
}


class Unpredictable(Exception):
    """The number follows from a tensor's values, or from a size that too few runs have."""


@cache
def _sizes_to_try(low: int, high: int) -> Array:
    powers = 2 ** np.arange(LARGEST_POWER + 1)
    declared = np.linspace(low, high, min(high - low + 1, MOST_OF_A_RANGE)).round()
    return np.unique(
        np.concatenate([np.arange(1, EVERY_SIZE_UP_TO), powers, powers + 1, declared])
    ).astype(np.float64)


class Prediction:
    """For the run `anchor`, with `axis` at each of `sizes` and all other axes as they are."""

    def __init__(self, anchor: Trace, axis: str, sizes: Array, traces: Sequence[Trace]) -> None:
        self.anchor, self.axis, self.sizes = anchor, axis, sizes
        lines: dict[tuple[int, ...], list[Trace]] = {self._others_of(anchor): []}
        for trace in traces:
            lines.setdefault(self._others_of(trace), []).append(trace)
        # Each holds runs that differ only in `axis`. The anchor's own is the first.
        self._lines = list(lines.values())
        self._known: dict[Value, Any] = {}

    def of(self, number: Any) -> Array:
        """Its value at each of the sizes."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._of(number), self.sizes.shape)

    def _of(self, number: Any) -> Any:
        if not isinstance(number, Value):
            return np.float64(number)
        if not number.free:
            return np.float64(number.number)
        if number not in self._known:
            assert number.step is not None
            self._known[number] = self._result_of(number.step)
        return self._known[number]

    def _result_of(self, step: Step) -> Any:
        if step.op is Op.SIZE:
            return self._size(self.anchor.keys[step], step.outputs[0].number)
        if step.op is not Op.ARITHMETIC:
            raise Unpredictable
        symbol = step.arguments["symbol"]
        function = FUNCTIONS.get(symbol) or getattr(np, symbol)
        return function(*map(self._of, step.arguments["numbers"]))

    def _size(self, key: Key, in_anchor: int) -> Array:
        for line in self._lines:
            seen = {
                t.shape[self.axis]: t.by_key[key].outputs[0].number for t in line if key in t.by_key
            }
            if len(seen) > 1:
                here = _through(seen, np.array([self.anchor.shape[self.axis]]))
                return np.maximum(np.round(_through(seen, self.sizes) + in_anchor - here), 0)
        raise Unpredictable

    def _others_of(self, trace: Trace) -> tuple[int, ...]:
        return tuple(size for name, size in trace.shape.items() if name != self.axis)


def _through(points: dict[int, int], sizes: Array) -> Array:
    """Straight from each point to the next, and on from the outer two at the overall slope."""
    xs = sorted(points)
    ys = [points[x] for x in xs]
    slope = (ys[-1] - ys[0]) / (xs[-1] - xs[0])
    beyond = np.minimum(sizes - xs[0], 0) + np.maximum(sizes - xs[-1], 0)
    return np.interp(sizes, xs, ys) + slope * beyond


def predictions_for(
    anchor: Trace, traces: Sequence[Trace], ranges: Mapping[str, tuple[int, int]]
) -> list[Prediction]:
    """One along each axis that varies."""
    return [
        Prediction(anchor, axis, _sizes_to_try(*ends), traces)
        for axis, ends in ranges.items()
        if any(other.shape[axis] != anchor.shape[axis] for other in traces)
    ]
