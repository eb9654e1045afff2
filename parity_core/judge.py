"""When two outputs are equal: each element may differ by a few times the reference's own noise.

    own    = floor * |y|                                    for each element
    shared = max(noise - own, floor * the typical |y|)      over all elements
    |port - reference| <= 8 * max(own, shared)

Noise only raises an allowance. So it is measured step by step, and only while an output fails.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parity_core.arrays import (
    Array,
    Arrays,
    Outputs,
    differences,
    is_float,
    is_inexact,
    typical_size,
)
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import (
    Gap,
    Misfit,
    is_informative,
    measure,
    measure_overall,
    misfit_of,
    root_mean_square,
    worst,
)
from parity_core.quantisation import Int8, dithered
from parity_core.rounding import (
    FLOAT32,
    FLOAT64,
    ExactKernels,
    Precision,
    Rounding,
    Shaken,
    Widened,
    shaken,
)

Runner = Callable[[Arrays, Rounding | None], Outputs]

MARGIN = 8
# Quantised outputs are also held to this many times the root mean square of their noise.
OVERALL_MARGIN = 3
# Up to this many times over its allowance, an error may be an unlucky estimate of the noise.
NEAR_MISS = 4
FEWEST_LOOKS, MOST_LOOKS = 3, 9
REROLLS = 2
# A run this many times further off than rounding explains has jumped, as at a tie.
JUMP = 1000
# Where the reference cannot show its noise, the port's own counts up to this many floors.
PORT_NOISE_CAP = 16
# No kernel's rounding reaches this share of a typical value, except on exact zeros.
GROSS = 0.01


class KnownNoise(NamedTuple):
    """Noise as it is stored: what all elements share, and the flat places of those with more."""

    shared: float
    places: Array = np.zeros(0, int)
    own: Array = np.zeros(0)


class Noise:
    """What is known of the noise in one output."""

    def __init__(self, expected: Array, precision: Precision, least: float = 0.0) -> None:
        self.expected, self.precision, floor = expected, precision, precision.floor
        inexact = is_inexact(expected)
        sizes = np.abs(expected if expected.dtype == np.float32 else expected + np.float64(0))
        self.own = np.asarray(np.where(np.isfinite(sizes), sizes, 0) * (floor * inexact))
        self.typical = typical_size(expected) * inexact
        self.least = max(floor * self.typical, least * inexact)
        self.overall = self.least
        self._by_kind: dict[bool, list[float]] = {False: [], True: []}

    def add(self, other: Array | None, is_wide: bool, cap: float = np.inf) -> None:
        """Learn from the output of a run with other rounding."""
        if other is None or other.shape != self.expected.shape:
            return
        apart = np.minimum(differences(self.expected, other), cap)
        if not is_inexact(self.expected):
            self.own = np.where(apart > 0, np.inf, self.own)
            return
        if self.precision.is_coarse:
            self.overall = max(self.overall, root_mean_square(apart))
        excess = np.where(np.isfinite(apart) & np.isfinite(self.own), apart - self.own, 0)
        self._by_kind[is_wide].append(float(excess.max(initial=0)))
        self.own = np.maximum(self.own, apart)

    @property
    def shared(self) -> float:
        """A run that jumped excuses only the elements that it moved. It takes every run, widened
        and shaken, to show that the noise itself is that large."""
        shaken, widened = self._by_kind[False], self._by_kind[True]
        kinds = (shaken, widened or shaken[1:])
        smooth = max(self.least, min(min(found, default=0.0) for found in kinds))
        found = (noise for found in self._by_kind.values() for noise in found)
        return max(
            [self.least, *(noise for noise in found if noise <= JUMP * smooth or not smooth)]
        )

    def allowances(self) -> Array:
        return np.asarray(MARGIN * np.maximum(self.own, self.shared))

    def known(self) -> KnownNoise:
        floors = Noise(self.expected, self.precision).own
        places = np.flatnonzero(self.own > 2 * np.maximum(floors, self.shared))
        return KnownNoise(self.shared, places, self.own.ravel()[places])

    def recall(self, known: KnownNoise) -> None:
        self.least = max(self.least, known.shared)
        if known.places.max(initial=-1) < self.own.size:
            self.own.flat[known.places] = known.own


@dataclass(frozen=True)
class Judge:
    """`retries` is how often a failure that may be a jump is tried on inputs a small step away:
    rounding re-rolls, and a fault persists. With `exact_inputs`, the sides get no other values.
    `has_kinks` says that any output may jump, as a gradient does at a ReLU. A case on which
    a side `clips` lies outside its calibration, and so shows nothing."""

    reference: Runner
    port: Runner
    precision: Precision = FLOAT32
    tolerance: float | None = None
    retries: int = 1
    exact_inputs: bool = False
    has_kinks: bool = False
    least_noise: float = 0.0
    clips: Callable[[Arrays], bool] | None = None
    known_noise: Callable[[Arrays], Mapping[str, KnownNoise]] | None = None

    def __call__(
        self, arrays: Arrays, expected: Outputs | None = None, actual: Outputs | None = None
    ) -> list[Gap]:
        """`expected` and `actual` save running a side that has already run."""
        expected = self.reference(arrays, None) if expected is None else expected
        actual = self.port(arrays, None) if actual is None else actual
        gaps, may_be_chance = self._weigh(arrays, expected, actual)
        rng, tried = np.random.default_rng(0), [arrays]
        can_step = may_be_chance and not self.exact_inputs and any(map(is_float, arrays))
        for _ in range(self.retries * can_step):
            tried.append(moved := [self.precision.stepped(array, rng) for array in arrays])
            with suppress(ModelError, Unsupported):
                again, _ = self._weigh(moved, self.reference(moved, None), self.port(moved, None))
                if worst(again).ok and is_informative(again):
                    return again
        is_near = self._may_clip and 1 < worst(gaps).ratio <= NEAR_MISS
        if is_near and self.clips and all(map(self.clips, tried)):
            return [Gap(gap.output, is_float=gap.is_float, drowned=True) for gap in gaps]
        return gaps

    def noise(self, arrays: Arrays, expected: Outputs) -> dict[str, Noise]:
        """All that can be learned of the reference's noise, for a port that is not at hand."""
        noises = self._floors(arrays, expected)
        for count, rounding in enumerate(self._looks(arrays, noises), 1):
            if count > FEWEST_LOOKS and not (isinstance(rounding, Shaken) and rounding.met_jumps):
                break
        return noises

    @property
    def _may_clip(self) -> bool:
        return isinstance(self.precision, Int8) and self.precision.is_calibrated

    def _floors(self, arrays: Arrays, expected: Outputs) -> dict[str, Noise]:
        noises = {n: Noise(y, self.precision, self.least_noise) for n, y in expected.items()}
        for name, known in (self.known_noise(arrays) if self.known_noise else {}).items():
            if name in noises:
                noises[name].recall(known)
        return noises

    def _reroll(self, arrays: Arrays, noises: dict[str, Noise], actual: Outputs) -> None:
        """A calibrated file's steps are not set by this case's values, so only it can show them:
        as the part of its error that changes when the input moves by one step."""
        rng = np.random.default_rng(0)
        for _ in range(REROLLS):
            moved = [dithered(array, rng) for array in arrays]
            ours, theirs = (_attempt(run, moved, None) for run in (self.reference, self.port))
            for name, noise in noises.items():
                if ours and theirs and is_inexact(noise.expected):
                    change = theirs[name] - ours[name] - actual[name] + noise.expected
                    noise.add(noise.expected + change / 2**0.5, is_wide=False)

    def _weigh(self, arrays: Arrays, expected: Outputs, actual: Outputs) -> tuple[list[Gap], bool]:
        """The gaps, and whether a failure among them may be chance."""
        noises = self._floors(arrays, expected)
        gaps = self._gaps(noises, actual)
        mendable = (Misfit.OTHER, Misfit.NOT_FINITE)
        if worst(gaps).ok or any(gap.misfit not in mendable for gap in gaps):
            return gaps, False
        if self.tolerance is not None:
            return gaps, self.has_kinks
        may_jump, was_widened, left = self.has_kinks or self._may_clip, False, 0
        if self._may_clip and not self.exact_inputs:
            self._reroll(arrays, noises, actual)
        for count, rounding in enumerate(self._looks(arrays, noises), 1):
            gaps = self._gaps(noises, actual, gaps)
            if worst(gaps).ok:
                return gaps, False
            was_widened |= isinstance(rounding, Widened)
            may_jump |= isinstance(rounding, Shaken) and rounding.met_jumps
            before, left = left, sum(gap.differing for gap in gaps)
            is_hopeful = worst(gaps).ratio <= NEAR_MISS or (may_jump and left < before * 0.9)
            is_far = was_widened and not may_jump and JUMP < worst(gaps).ratio < np.inf
            if is_far or (count > FEWEST_LOOKS and count % 2 == 0 and not is_hopeful):
                break
        if (
            self.precision is not FLOAT64
            and not was_widened
            and (precise := _attempt(self.port, arrays, Widened()))
        ):
            for name, noise in noises.items():
                if is_inexact(noise.expected) and precise[name].shape == actual[name].shape:
                    moved = noise.expected + differences(precise[name], actual[name])
                    noise.add(moved, is_wide=True, cap=PORT_NOISE_CAP * noise.least)
            gaps = self._gaps(noises, actual, gaps)
        gaps = self._with_exact_kernels(arrays, noises, gaps)
        return gaps, not worst(gaps).ok and (may_jump or worst(gaps).ratio <= NEAR_MISS)

    def _looks(self, arrays: Arrays, noises: dict[str, Noise]) -> Iterator[Rounding]:
        """The cheapest first. Each adds to `noises`."""
        shakes = [self.precision.shaken(look) for look in range(MOST_LOOKS)]
        widening = [Widened()] * (self.precision is not FLOAT64)
        for rounding in (shakes[0], *widening, *shakes[1:]):
            given = arrays
            if isinstance(rounding, Shaken) and not self.exact_inputs:
                given = [shaken(a, rounding.look) if is_float(a) else a for a in arrays]
            if outputs := _attempt(self.reference, given, rounding):
                for name, noise in noises.items():
                    noise.add(outputs.get(name), isinstance(rounding, Widened))
                yield rounding

    def _with_exact_kernels(
        self, arrays: Arrays, noises: dict[str, Noise], gaps: list[Gap]
    ) -> list[Gap]:
        """How a framework's own kernels sum is no fault of the port."""
        failed = [gap for gap in gaps if not gap.ok]
        has_zeros = any(is_float(array) and not array.all() for array in arrays)
        is_gross = any(gap.error > GROSS * noises[gap.output].typical for gap in failed)
        if not failed or any(gap.problem or not gap.is_float for gap in failed):
            return gaps
        exact = None if is_gross and not has_zeros else _attempt(self.port, arrays, ExactKernels())
        again = self._gaps(noises, exact, gaps) if exact else gaps
        if not worst(again).ok:
            return gaps
        return [
            new if new is old else replace(new, needed_exact_kernels=True)
            for old, new in zip(gaps, again, strict=True)
        ]

    def _gaps(
        self, noises: dict[str, Noise], actual: Outputs, before: list[Gap] | None = None
    ) -> list[Gap]:
        passed = {gap.output: gap for gap in before or () if gap.ok}
        return [
            passed.get(name) or self._gap(name, noises.get(name), actual.get(name))
            for name in dict.fromkeys([*noises, *actual])
        ]

    def _gap(self, name: str, noise: Noise | None, actual: Array | None) -> Gap:
        if misfit := misfit_of(name, noise.expected if noise else None, actual):
            return misfit
        assert noise is not None and actual is not None
        allowances = noise.allowances()
        if self.tolerance is not None and is_inexact(actual):
            allowances = np.full(actual.shape, float(self.tolerance))
        gap = measure(name, noise.expected, actual, allowances)
        if isinstance(self.precision, Int8) and self.tolerance is None and gap.is_float:
            return measure_overall(gap, noise.expected, actual, OVERALL_MARGIN * noise.overall)
        return gap


def _attempt(run: Runner, arrays: Arrays, rounding: Rounding | None) -> Outputs | None:
    with suppress(ModelError, Unsupported):
        return run(arrays, rounding)
    return None
