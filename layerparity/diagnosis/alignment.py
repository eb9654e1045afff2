"""Aligning two traces by the values that flow through them, whatever their names and layouts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, permutations

import numpy as np

from layerparity.diagnosis.trace import Call, Key, Patch, is_kind, record
from layerparity.pairs.arranged import ArrangedSide
from weight_transfer.running.frameworks import Array
from weight_transfer.running.noise_rule import (
    allowance_for,
    distance,
    nudged,
    rounding_floor,
)
from weight_transfer.running.pair_judge import in_float64
from weight_transfer.running.side import Arrays, Outputs

# How many calls past a changed one an experiment looks for a value that now agrees.
HORIZON = 8


class Value:
    """An array at one point of a trace. Sorted, it is the same in every layout."""

    def __init__(self, array: Array, allowance: float, call: Call | None = None) -> None:
        self.array, self.allowance, self.call = array, allowance, call

    @cached_property
    def sorted(self) -> Array:
        return np.sort(np.nan_to_num(self.array.astype(np.float64), nan=1e300), axis=None)

    @property
    def is_constant(self) -> bool:
        """Zeros or a mask could match anything, so they align nothing."""
        return not self.array.size or self.sorted[0] == self.sorted[-1] in (0, 1, 1e300)

    def apart(self, other: "Value") -> float:
        with np.errstate(over="ignore"):
            return float(np.abs(self.sorted - other.sorted).max())

    def matches(self, other: "Value") -> bool:
        allowed = max(self.allowance, other.allowance)
        return (
            self.array.size == other.array.size
            and not self.is_constant
            and abs(self.sorted[-1] - other.sorted[-1]) <= allowed
            and self.apart(other) <= allowed
        )

    def is_layout_of(self, other: "Value") -> bool:
        """Stricter than `matches`: one is the other with its axes in another order, or merged."""
        allowed = 2 * max(self.allowance, other.allowance)
        return any(
            distance(a.transpose(order).ravel(), b.ravel()) <= allowed
            for a, b in permutations((self.array.squeeze(), other.array.squeeze()))
            for order in islice(permutations(range(a.ndim)), 120)
            if a.ndim > b.ndim or a.transpose(order).shape == b.shape
        )


class Pool:
    def __init__(self, values: Iterable[Value]) -> None:
        self.by_size: dict[int, list[Value]] = defaultdict(list)
        for value in values:
            self.by_size[value.array.size].append(value)

    def find(self, value: Value, in_order: bool = False) -> Value | None:
        matching = (other for other in self.by_size[value.array.size] if value.matches(other))
        return next(
            (other for other in matching if not in_order or value.is_layout_of(other)), None
        )


class Track:
    """One side's trace, and what of it the other side also computes."""

    other: "Track"

    def __init__(self, side: ArrangedSide, arrays: Arrays, floor: float, repeatable: bool) -> None:
        self.side, self.arrays, self.floor = side, arrays, floor
        self.calls = record(side, arrays)
        noise = self._noise() if repeatable else {}
        self.inputs, self.outputs, self.steps = (
            {
                call: [
                    self.value(array, noise.get(f"{call.key}{part}{index}", 0), call)
                    for index, array in enumerate(getattr(call, part))
                ]
                for call in self.calls
            }
            for part in ("inputs", "outputs", "steps")
        )
        # Outputs first, so that a value is credited to the layer that made it.
        parts = (self.outputs, self.inputs, self.steps)
        self.values = [value for part in parts for values in part.values() for value in values]
        self.pool = Pool(self.values)

    def value(self, array: Array, noise: float = 0, call: Call | None = None) -> Value:
        return Value(array, allowance_for(array, noise, self.floor), call)

    def name(self, call: Call) -> str:
        is_function = call.layer is self.side.model and self.side.framework is None
        if is_function:
            return getattr(call.layer, "__name__", type(call.layer).__name__)
        return self.side.inventory.name(call.owner)

    def is_shared(self, value: Value, in_order: bool = False) -> bool:
        return self.other.pool.find(value, in_order) is not None

    def put_differing_output_first(self) -> None:
        """A call is aligned by its first output, but a model may go wrong in any of its own."""
        for call in (call for call in self.calls if call.layer is self.side.model):
            self.outputs[call].sort(key=lambda value: value.is_constant or self.is_shared(value))
            call.outputs = [value.array for value in self.outputs[call]]

    def result_is_shared(self, call: Call) -> bool:
        """A kernel in the wrong order can give the right values in the wrong places."""
        return self.is_shared(
            self.outputs[call][0], in_order=is_kind(call, "Conv", "Linear", "Dense")
        )

    @cached_property
    def lost(self) -> list[Call]:
        """Calls whose result the other side does not have, from the first that matters."""
        unshared = [
            call
            for call in self.calls
            if call.outputs and not self.result_is_shared(call) and not only_moves(call)
            if not (self.outputs[call][0].is_constant and self._other_has_constant(call))
        ]
        first = next((i for i, call in enumerate(unshared) if not self._rejoins(call)), None)
        return [] if first is None else unshared[first:]

    @property
    def site(self) -> Call | None:
        return self.lost[0] if self.lost else None

    def before(self, call: Call | None) -> list[Call]:
        """The leaf calls that finished before `call`, latest first."""
        end = self.calls.index(call) if call else len(self.calls)
        return [earlier for earlier in self.calls[:end] if earlier.is_leaf and earlier.outputs][
            ::-1
        ]

    def maker_of(self, value: Value) -> Call | None:
        """The layer that made `value`, or, where a plain function did, the last before it."""
        if value.call and any(value is output for output in self.outputs[value.call]):
            return value.call
        return next((call for call in self.before(value.call) if not only_moves(call)), None)

    def lead_up(self) -> list[Value]:
        """The values from the last layers before the site up to the site's result, in order."""
        end = self.calls.index(self.site) if self.site else len(self.calls) - 1
        start = self.calls.index(earlier[-1]) if (earlier := self.before(self.site)[:2]) else 0
        values = [
            value
            for call in self.calls[start : end + 1]
            for value in self.steps[call]
            + self.inputs[call][:1] * call.is_leaf
            + self.outputs[call][:1]
        ]
        return [*(v for call in self.calls[-1:] if not earlier for v in self.inputs[call]), *values]

    def rerun(self, patch: Patch, through: Call) -> Iterator[Value]:
        """What the side computes under `patch`, from its site to a little past `through`."""
        start, limit = self.calls.index(self.site or through), self.calls.index(through) + HORIZON
        usual = {call.key: values for call, values in self.outputs.items()}
        for call in record(self.side, self.arrays, patch, limit)[start:]:
            allowance = max((value.allowance for value in usual.get(call.key, ())), default=0)
            for array in (*call.outputs, *(call.inputs if call.key != patch.key else ())):
                yield Value(array, max(allowance, self.value(array).allowance), call)

    def heals(self, patch: Patch, through: Call) -> bool:
        """Whether, under `patch`, this side reaches a value that only the other side had."""
        theirs = self.other
        targets = Pool(v for call in theirs.lost for v in theirs.outputs[call] + theirs.steps[call])
        return any(
            targets.find(value, True) and not self.pool.find(value, True)
            for value in self.rerun(patch, through)
        ) or (not self.other.lost and self._ends_alike(patch))

    def _ends_alike(self, patch: Patch) -> bool:
        ours, theirs = record(self.side, self.arrays, patch)[-1:], self.other.calls[-1:]
        finals = Pool(v for call in theirs for v in self.other.outputs[call])
        return any(finals.find(self.value(y)) for call in ours for y in call.outputs[:1])

    def _other_has_constant(self, call: Call) -> bool:
        ours = self.outputs[call][0]
        theirs = self.other.pool.by_size[ours.array.size]
        return not ours.array.size or any(v.is_constant and not ours.apart(v) for v in theirs)

    def _rejoins(self, call: Call) -> bool:
        """A value may be missing there only because that side works in coarser steps. Then
        something made from it is shared. What is made from it shows by disturbing it."""
        later = self.calls[self.calls.index(call) + 1 :]
        for consumer in later[:1]:
            fed = consumer.inputs and np.array_equal(consumer.inputs[0], call.outputs[0])
            if fed and consumer.outputs and self.is_shared(self.outputs[consumer][0], True):
                return True
        rng = np.random.default_rng(0)
        disturb = Patch(call.key, on_output=lambda _, y: y * rng.uniform(0.5, 1.5, y.shape) + 0.1)
        disturbed: dict[Key, Call] = {c.key: c for c in record(self.side, self.arrays, disturb)}
        return any(
            distance(value.array, array) > value.allowance and self.is_shared(value, True)
            for usual in later
            if usual.key in disturbed
            for value, array in zip(
                self.outputs[usual][:1] + self.inputs[usual][:1],
                disturbed[usual.key].outputs[:1] + disturbed[usual.key].inputs[:1],
                strict=False,
            )
        )

    def _noise(self) -> dict[str, float]:
        def flat(calls: list[Call]) -> Outputs:
            return {
                f"{call.key}{part}{index}": array
                for call in calls
                for part in ("inputs", "outputs", "steps")
                for index, array in enumerate(getattr(call, part))
            }

        rng = np.random.default_rng(0)
        other = in_float64(self.side, lambda arrays: flat(record(self.side, arrays)), self.arrays)
        other = other or flat(record(self.side, [nudged(array, rng) for array in self.arrays]))
        return {name: distance(array, other.get(name)) for name, array in flat(self.calls).items()}


def only_moves(call: Call) -> bool:
    """Whether a call only pads, reshapes or reorders what it is given."""
    if not (call.inputs and call.outputs and call.is_leaf):
        return False
    given, made = (np.unique(array[array != 0]) for array in (call.inputs[0], call.outputs[0]))
    return call.outputs[0].size >= call.inputs[0].size and np.array_equal(given, made)


def align(
    sides: tuple[ArrangedSide, ArrangedSide], arrays: Arrays, repeatable: bool = True
) -> tuple[Track, Track]:
    """Noise is measured by running again, which means nothing for a side that is random."""
    floor = rounding_floor(side.dtype for side in sides)
    reference, port = (Track(side, arrays, floor, repeatable) for side in sides)
    reference.other, port.other = port, reference
    return reference, port
