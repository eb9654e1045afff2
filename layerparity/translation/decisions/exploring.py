"""Choosing the runs: every way that a decision can go within the declared ranges, twice over.

The first runs are at the ends of each range, and a little beyond. More follow wherever a decision
is predicted to come out otherwise. Each way is run at a second size too, since a size that was
turned into a plain number shows only as a difference between two runs.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from layerparity.translation.decisions.pins import BOUND, PIN, Pins
from layerparity.translation.decisions.predicting import (
    Prediction,
    Unpredictable,
    predictions_for,
)
from layerparity.translation.decisions.traces import (
    Trace,
    mark_free_sizes,
    outcome_of,
    subject_of,
)
from layerparity.translation.ir.program import Site, Step
from parity_core.arrays import Array
from parity_core.axes import Shape
from parity_core.space import Space
from parity_core.vocabulary import Op

log = logging.getLogger(__name__)

# How far past the top of each range a size is tried.
BEYOND = 64
# Predicted runs: in all, for one decision, and for new combinations of ways that are known.
MOST_RUNS, MOST_FOR_A_DECISION, MOST_COMBINATIONS = 60, 5, 12
# It takes three rounds to tell the first and the last from those between.
TELLING_ROUNDS = 3
# Beyond the ranges, a count or a step of a size is followed up to this many values in an input.
AFFORDABLE_VALUES = 50_000

Way = frozenset[tuple[Site | None, int]]


class Explorer:
    """`run` gives the trace at some sizes and in a mode, or None if the model raises."""

    def __init__(self, space: Space, run: Callable[[Shape, bool], Trace | None]) -> None:
        self.space, self._run = space, run
        self.traces: list[Trace] = []
        self._tried: set[tuple[bool, tuple[int, ...]]] = set()
        self._tries: Counter[object] = Counter()
        self._pins = Pins()

    def in_inference(self) -> None:
        for shape in shapes_within(self.space):
            self.add(shape, training=False)
        if self.traces:
            self._follow_predictions()
            for shape in shapes_beyond(self.space):
                self.add(shape, training=False)
            self._pins.find(self.traces)
            self._follow_predictions()

    def in_training(self) -> None:
        """At two sizes for each way. Any earlier runs in training are dropped."""
        self.forget_training()
        ways: Counter[Way] = Counter()
        for trace in list(self.traces):
            if ways[way := way_of(trace)] < 2 and self.add(trace.shape, training=True):
                ways[way] += 1
        self._follow_predictions()

    def repeat(self, other: "Explorer") -> None:
        """Make the fewest of its runs that go each of its ways in each mode, and at two sizes."""
        chosen: dict[Any, Trace] = {}
        # Training comes first, and inference then starts at the second size.
        in_order = [*other.traces[1:], other.traces[0]]
        for trace in sorted(in_order, key=lambda each: not each.training):
            counts = tuple(outcome_of(each) for each in _of_sizes(trace) if each.op is Op.ROUNDS)
            if other.is_within(trace.shape):
                chosen.setdefault((way_of(trace), counts, trace.training), trace)
        for trace in [*chosen.values(), *other.traces[:1] * (len(chosen) < 2)]:
            self.add(trace.shape, trace.training)
        mark_free_sizes(self.traces)

    def unusual_shapes(self) -> list[Shape]:
        """Those of a run for each other way in inference, and of the runs beyond the ranges."""
        first, *traces = (trace for trace in self.traces if not trace.training)
        ways = {way_of(trace): trace for trace in traces[::-1] if way_of(trace) != way_of(first)}
        beyond = [trace for trace in traces if not self.is_within(trace.shape)]
        return [trace.shape for trace in dict.fromkeys([*ways.values(), *beyond])]

    def forget_training(self) -> None:
        self.traces = [trace for trace in self.traces if not trace.training]
        self._tried = {each for each in self._tried if not each[0]}

    def is_within(self, shape: Shape) -> bool:
        return all(low <= shape[axis] <= high for axis, (low, high) in self.space.ranges.items())

    def drop_optional_traces(self) -> bool:
        """Those beyond the ranges that have followed a count, a pin or a fixed batch. What only
        they have shown is then guarded. It says whether there were any."""
        before = len(self.traces)
        inside = [trace for trace in self.traces if self.is_within(trace.shape)]
        known = {(each.site, outcome_of(each)) for trace in inside for each in trace.decisions()}
        fixed = {name: low for name, (low, high) in self.space.ranges.items() if low == high}
        self.traces = [
            trace
            for trace in self.traces
            if known.issuperset((each.site, outcome_of(each)) for each in trace.decisions())
            if fixed.items() <= trace.shape.items()
        ]
        return len(self.traces) < before

    def add(self, shape: Shape, training: bool) -> bool:
        """Beyond the ranges, a run counts only if it goes no new way. There a guard will raise."""
        if (tried := (training, tuple(shape.values()))) in self._tried:
            return False
        self._tried.add(tried)
        if (trace := self._run(shape, training)) is None:
            return False
        if not self.is_within(shape):
            known = {each for other in self.traces for each in _guard_outcomes(other)}
            if not known.issuperset(_guard_outcomes(trace)):
                log.info("The sizes %s take another path, which is not written", shape)
                return False
        self.traces.append(trace)
        self._pins.put_into(trace)
        return True

    def _follow_predictions(self) -> None:
        while self._tries["all"] < MOST_RUNS:
            mark_free_sizes(self.traces)
            wishes = chain(self._other_outcomes(), self._second_sizes(), self._combinations())
            for reason, most, shape, training in wishes:
                is_new = (training, tuple(shape.values())) not in self._tried
                if is_new and self._tries[reason] < most:
                    self._tries.update([reason, "all"])
                    self.add(shape, training)
                    break
            else:
                return
        mark_free_sizes(self.traces)

    def _other_outcomes(self) -> Iterator[tuple[object, int, Shape, bool]]:
        """Each wish is its reason, how often that may be tried, and the run to make."""
        outcomes: dict[object, set[int]] = defaultdict(set)
        first: dict[object, tuple[Trace, Step]] = {}
        for trace in self.traces:
            way = way_of(trace), trace.training
            for decision in _of_sizes(trace):
                # A loop may lie in a branch, so its count must vary on every way.
                key: object = decision.site, way if decision.op is Op.ROUNDS else None
                outcomes[key].add(outcome_of(decision))
                first.setdefault(key, (trace, decision))
        predictions = {trace: self._predictions(trace) for trace, _ in first.values()}
        for key, (trace, decision) in first.items():
            seen, is_a_count = outcomes[key], decision.op is Op.ROUNDS
            if len(seen) > 1 and (not is_a_count or max(seen) >= TELLING_ROUNDS):
                continue
            for prediction in predictions[trace]:
                with suppress(Unpredictable):
                    found = prediction.of(subject_of(decision))
                    is_wanted = ~np.isin(found, list(seen))
                    if is_a_count:
                        is_wanted &= found >= TELLING_ROUNDS
                    may_leave = is_a_count or decision.spelling == PIN
                    for shape in self._nearest(prediction, is_wanted, may_leave):
                        reason = key if is_a_count else decision.line
                        yield reason, MOST_FOR_A_DECISION, shape, trace.training

    def _second_sizes(self) -> Iterator[tuple[object, int, Shape, bool]]:
        ways: dict[tuple[Way, bool], list[Trace]] = defaultdict(list)
        for trace in self.traces:
            ways[way_of(trace), trace.training].append(trace)
        for way, (first, *others) in ways.items():
            shape = dict(first.shape)
            for prediction in self._predictions(first):
                axis = prediction.axis
                if all(other.shape[axis] == shape[axis] for other in others):
                    is_same = (_changes(prediction) == 0) & (prediction.sizes != shape[axis])
                    for nearest in self._nearest(prediction, is_same):
                        shape[axis] = nearest[axis]
            yield way, 2, shape, first.training

    def _combinations(self) -> Iterator[tuple[object, int, Shape, bool]]:
        """Two branches that always went together could be taken for one."""
        ways = {way_of(trace): trace for trace in reversed(self.traces) if not trace.training}
        for trace in ways.values() if len(ways) > 1 else ():
            for prediction in self._predictions(trace):
                changes = _changes(prediction)
                on_line = [
                    other.shape[prediction.axis]
                    for other in self.traces
                    if other.shape | {prediction.axis: 0} == trace.shape | {prediction.axis: 0}
                ]
                seen = changes[np.isin(prediction.sizes, on_line)]
                for shape in self._nearest(prediction, ~np.isin(changes, seen), may_leave=True):
                    yield "combinations", MOST_COMBINATIONS, shape, False

    def _nearest(
        self, prediction: Prediction, is_wanted: Array, may_leave: bool = False
    ) -> Iterator[Shape]:
        """The wanted size that is nearest to the anchor's, if the range or our means reach one."""
        anchor, axis, sizes = prediction.anchor.shape, prediction.axis, prediction.sizes
        low, high = self.space.ranges[axis]
        reachable = is_wanted & (low <= sizes) & (sizes <= high)
        if may_leave and not reachable.any():
            now = self.space.axes.sizes(anchor)
            values = max(math.prod(now[n] or 1 for n in each.axes) for each in self.space.drawn)
            reachable = (
                is_wanted
                & (low <= sizes)
                & (sizes / (anchor[axis] or 1) * values <= AFFORDABLE_VALUES)
            )
        if reachable.any():
            found = sizes[reachable]
            yield anchor | {axis: int(found[np.abs(found - anchor[axis]).argmin()])}

    def _predictions(self, trace: Trace) -> list[Prediction]:
        return predictions_for(trace, self.traces, self.space.ranges)


def way_of(trace: Trace) -> Way:
    """How its guards on sizes came out. Runs that differ only in their rounds go the same way."""
    return frozenset((g.site, outcome_of(g)) for g in _of_sizes(trace) if g.op is Op.GUARD)


def _guard_outcomes(trace: Trace) -> Iterator[tuple[Site | None, int]]:
    for guard in trace.decisions():
        if guard.op is Op.GUARD and guard.spelling not in (PIN, BOUND):
            yield guard.site, outcome_of(guard)


def _of_sizes(trace: Trace) -> list[Step]:
    subjects = ((each, subject_of(each)) for each in trace.decisions())
    return [each for each, subject in subjects if subject.free and not subject.is_random]


def _changes(prediction: Prediction) -> Array:
    """For each size, a number that tells which guards would come out otherwise, or 0."""
    code = np.zeros(prediction.sizes.shape, np.uint64)
    for guard in (each for each in _of_sizes(prediction.anchor) if each.op is Op.GUARD):
        with suppress(Unpredictable):
            changed = prediction.of(subject_of(guard)) != outcome_of(guard)
            code = code * np.uint64(3) + changed
    return code


def shapes_within(space: Space) -> Iterator[Shape]:
    roomy = space.roomy_shape()
    free = {name: ends for name, ends in space.ranges.items() if ends[0] < ends[1]}
    yield roomy
    yield roomy | {n: roomy[n] + (1 if roomy[n] < high else -1) for n, (_, high) in free.items()}
    for name, ends in free.items():
        yield from (roomy | {name: end} for end in ends)
    for end in (0, 1):
        yield roomy | {name: ends[end] for name, ends in free.items()}


def shapes_beyond(space: Space) -> Iterator[Shape]:
    """A batch of one fixed size is tried at another too, since users expect a port to take any."""
    roomy = space.roomy_shape()
    batch = next((name for each in space.drawn for name in each.axes), None)
    for name, (low, high) in space.ranges.items():
        if low < high or name == batch:
            yield roomy | {name: high + min(high, BEYOND) + 1}
