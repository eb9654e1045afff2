"""When two sides' outputs are equal: if they differ by no more than rounding explains.

Both sides run as they are, and those answers are the ones judged. They are first held to the least
noise of their precision. Measuring can only raise an allowance, so it goes on only while an output
fails, in this order:

1. A quantised side runs with its stored integers rounded anew.
2. The reference runs with the last bit of every result redrawn, and in float64.
3. If the reference cannot do that, the port shows its own noise, up to a cap.
4. The port runs with its framework's kernels computed exactly, since how those sum is no fault.

A failure that may still be bad luck is tried again on inputs a small step away: rounding comes out
otherwise there, and a fault stays.

Each of these could hide a fault, and three rules keep them from it. A run with other rounding never
stands for the real one unless it is shown to reproduce it. Noise is measured, and not taken from a
label. And a case whose noise would hide anything is marked so, and does not count as covered.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Protocol

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs, differences, is_float, same_bits
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import (
    Gap,
    Misfit,
    is_informative,
    measure,
    misfit_of,
    root_mean_square,
    worst,
)
from parity_core.noise import JUMP, MARGIN, KnownNoise, Noise
from parity_core.quantisation import Quantised, Requantised
from parity_core.rounding import (
    FLOAT64,
    ExactKernels,
    Perturbed,
    Precision,
    Rounding,
    Upcast,
    coarsest,
    stepped,
)

log = logging.getLogger(__name__)

Runner = Callable[[Arrays, Rounding | None], Outputs]

# Up to this many times over its allowance, an error may be an unlucky estimate of the noise.
NEAR_MISS = 4
# Runs with other rounding: enough for a fair estimate, and enough for a near miss.
FEWEST_RUNS, MOST_RUNS = 3, 9
# Each pair of runs breaks some ties both ways. They go on while that excuses more elements.
MOST_RUNS_AT_TIES = 41
# A port that is recorded with its reference may err this many times as much on another processor.
HEADROOM = 3
# Where the reference cannot show its noise, the port's own counts up to this many floors.
PORT_NOISE_CAP = 16
# No kernel's rounding reaches this share of a typical value, except on exact zeros.
GROSS = 0.01
# Compiled kernels may round this many times as much as those that run in their place when watched.
COMPILED_NOISE = 3
# Among this many values, one is likely to lie within rounding of a kink, whatever the input is.
MANY_KINKED_VALUES = 100_000
# The most that such values change of a gradient, as a share of its root mean square.
MOST_FROM_KINKS = 0.1


class Traits(Protocol):
    """What the judge knows of a side. `Side` explains both."""

    precision: Precision
    has_stand_in: bool


@dataclass(frozen=True)
class Judge:
    reference: Runner
    port: Runner
    traits: tuple[Traits, Traits]
    # An absolute bound, which replaces all measuring.
    tolerance: float | None = None
    # How often a failure that may be bad luck is tried a small step away.
    retries: int = 1
    # Whether the sides must get no values but those given.
    exact_inputs: bool = False
    # Whether any output may jump, as a gradient does at a ReLU.
    has_kinks: bool = False
    least_noise: float = 0.0
    # Whether these inputs drive a side's inner values out of their calibrated range.
    clips: Callable[[Arrays], bool] = lambda arrays: False
    # What a recording holds of the reference's noise.
    known_noise: Callable[[Arrays], Mapping[str, KnownNoise]] = lambda arrays: {}

    def __call__(
        self, arrays: Arrays, expected: Outputs | None = None, actual: Outputs | None = None
    ) -> list[Gap]:
        """`expected` and `actual` save running a side that has already run."""
        expected = self.reference(arrays, None) if expected is None else expected
        actual = self.port(arrays, None) if actual is None else actual
        first = _Comparison(self, arrays, expected, actual).settled()
        if first.is_ok or not first.may_be_bad_luck:
            return first.gaps
        tried = [arrays]
        for nearby in self._nearby(arrays):
            tried.append(nearby)
            with suppress(ModelError, Unsupported):
                outputs = self.reference(nearby, None), self.port(nearby, None)
                again = _Comparison(self, nearby, *outputs).settled()
                if again.is_ok and is_informative(again.gaps):
                    log.info("Excused, since it agrees a small step away: %s", worst(first.gaps))
                    return again.gaps
        if worst(first.gaps).ratio <= NEAR_MISS and all(map(self.clips, tried)):
            log.info("Not counted, since an inner value is clipped: %s", worst(first.gaps))
            return [
                Gap(gap.output, is_float=gap.is_float, is_below_noise=True) for gap in first.gaps
            ]
        return first.gaps

    def at_least_noise(self, arrays: Arrays, expected: Outputs, actual: Outputs) -> list[Gap]:
        """With nothing measured, and so with no run."""
        return _Comparison(self, arrays, expected, actual).gaps

    def at_full_noise(self, arrays: Arrays) -> list[Gap]:
        """With the allowances that a fault would meet, even if less would do for this port."""
        outputs = self.reference(arrays, None), self.port(arrays, None)
        return _Comparison(self, arrays, *outputs).measured()

    def noise(self, arrays: Arrays, expected: Outputs) -> dict[str, Noise]:
        """All that can be learned of the reference's noise, for a port that is not at hand."""
        comparison = _Comparison(self, arrays, expected, expected)
        for count in islice(comparison.reference_runs(), MOST_RUNS + 1):
            if count > FEWEST_RUNS and not comparison.may_jump:
                break
        return comparison.noises

    def enough_noise(
        self, arrays: Arrays, expected: Outputs, actual: Outputs, is_whole: bool
    ) -> tuple[dict[str, Noise], bool]:
        """As much of `noise` as a port with these outputs needs in order to pass with room to
        spare, or with `is_whole` all of it, and whether that port passes."""
        comparison = _Comparison(self, arrays, expected, actual)
        runs = islice(comparison.reference_runs(), MOST_RUNS + 1)
        while is_whole or worst(comparison.judged_anew()).ratio * HEADROOM > 1:
            count = next(runs, None)
            if count is None or (count > FEWEST_RUNS and not comparison.may_jump):
                break
        return comparison.noises, worst(comparison.judged_anew()).ok

    def may_jump(self, arrays: Arrays, expected: Outputs) -> bool:
        """Whether the reference ranks, rounds or compares values."""
        comparison = _Comparison(self, arrays, expected, expected)
        next(comparison.reference_runs(), None)
        return comparison.may_jump

    def _nearby(self, arrays: Arrays) -> Iterator[Arrays]:
        if not self.exact_inputs and any(map(is_float, arrays)):
            rng = np.random.default_rng(0)
            for _ in range(self.retries):
                yield [stepped(array, rng) for array in arrays]


class _Answer:
    """One side on one input: its real outputs, and how far another rounding moves them."""

    def __init__(self, run: Runner, traits: Traits, arrays: Arrays, outputs: Outputs) -> None:
        self.traits, self.arrays, self.outputs, self._run = traits, arrays, outputs, run
        # The outputs of a watched run that changes nothing.
        self.unchanged = cache(partial(self.under, Rounding()))

    def under(self, rounding: Rounding, arrays: Arrays | None = None) -> Outputs | None:
        with suppress(ModelError, Unsupported):
            return self._run(self.arrays if arrays is None else arrays, rounding)
        return None

    def moves_to(self, other: Outputs) -> dict[str, Array]:
        """What a stand-in gets otherwise than the real side is no noise, so it starts from its
        own outputs."""
        start = (self.unchanged() or {}) if self.traits.has_stand_in else self.outputs
        return {
            name: differences(start[name], other[name])
            for name, real in self.outputs.items()
            if name in start and name in other
            if start[name].shape == other[name].shape == real.shape
        }


class _Comparison:
    """The two sides on one input. `gaps` follow what has been learned of the noise so far."""

    def __init__(self, judge: Judge, arrays: Arrays, expected: Outputs, actual: Outputs) -> None:
        self.judge, self.arrays = judge, arrays
        self.reference = _Answer(judge.reference, judge.traits[0], arrays, expected)
        self.port = _Answer(judge.port, judge.traits[1], arrays, actual)
        self.precision = coarsest(*(side.precision for side in judge.traits))
        # That of the floats in which they compute, whatever is stored as integers.
        self.arithmetic = coarsest(*(side.precision.arithmetic for side in judge.traits))
        self.may_jump = judge.has_kinks
        self._upcast: tuple[Upcast, Outputs] | None = None
        floor = replace(self.arithmetic, is_coarse=self.precision.is_coarse)
        self.noises = {
            name: Noise(y, floor, judge.least_noise, judge.has_kinks)
            for name, y in expected.items()
        }
        for name, known in judge.known_noise(arrays).items():
            if name in self.noises:
                self.noises[name].recall(known)
        self.gaps: list[Gap] = []
        self.gaps = self._gaps_of(actual)

    @property
    def is_ok(self) -> bool:
        return worst(self.gaps).ok

    @property
    def may_be_bad_luck(self) -> bool:
        if not self._is_comparable:
            return False
        is_near = self.judge.tolerance is None and worst(self.gaps).ratio <= NEAR_MISS
        return self.may_jump or is_near

    def settled(self) -> "_Comparison":
        if self.is_ok or not self._is_comparable or self.judge.tolerance is not None:
            return self
        self._learn_from_requantising()
        for step in (self._learn_from_the_reference, self._learn_from_the_port, self._try_exactly):
            if self.is_ok or self._is_past_all_float_noise:
                break
            step()
        return self

    def measured(self) -> list[Gap]:
        if self._is_comparable and self.judge.tolerance is None:
            for runs in (self._requantised_runs(), self.reference_runs()):
                list(islice(runs, FEWEST_RUNS))
            self._learn_from_the_port()
        return self.judged_anew()

    def judged_anew(self) -> list[Gap]:
        """With all the noise that is known, even for outputs that passed with less."""
        self.gaps = []
        return self._gaps_of(self.port.outputs)

    @property
    def _is_comparable(self) -> bool:
        return all(gap.misfit in (Misfit.OTHER, Misfit.NOT_FINITE) for gap in self.gaps)

    @property
    def _is_past_all_float_noise(self) -> bool:
        failing = (self.noises[gap.output] for gap in self.gaps if not gap.ok)
        return all(noise.quantisation > MARGIN * PORT_NOISE_CAP * noise.least for noise in failing)

    def _learn_from_requantising(self) -> None:
        for count in self._requantised_runs():
            self.gaps = self._gaps_of(self.port.outputs)
            is_far = worst(self.gaps).is_float and worst(self.gaps).ratio > NEAR_MISS
            if self.is_ok or (count >= FEWEST_RUNS and is_far):
                return

    def _requantised_runs(self) -> Iterator[int]:
        """Each adds to the noise. It gives their number so far."""
        sides = (self.reference, self.port)
        quantised = [side for side in sides if isinstance(side.traits.precision, Quantised)]
        for seed in range(MOST_RUNS if quantised else 0):
            for side in quantised:
                for name, moves in side.moves_to(side.under(Requantised(seed)) or {}).items():
                    self.noises[name].add_requantised(moves)
            yield seed + 1

    def _learn_from_the_reference(self) -> None:
        # How many elements differed after each run.
        differing: list[int] = []
        for count in self.reference_runs():
            self.gaps = self._gaps_of(self.port.outputs)
            if self._upcast and count == 2 and not self.is_ok:
                self._try_both_in_float64(*self._upcast)
            differing.append(sum(gap.differing for gap in self.gaps))
            if self.is_ok or not self._may_more_runs_help(differing):
                return

    def _may_more_runs_help(self, differing: list[int]) -> bool:
        count, gap = len(differing), worst(self.gaps)
        if self._upcast and not self.may_jump and JUMP < gap.ratio < np.inf:
            return False
        if count <= FEWEST_RUNS or count % 2:  # A run and its mirror image belong together.
            return True
        if self.may_jump and not self.judge.has_kinks:
            # One pair of runs may miss the last few ties, so it takes several to give up.
            has_fallen = differing[-1] < differing[max(count - MOST_RUNS, 0)] * 0.9
            return has_fallen or (gap.ratio <= NEAR_MISS and count <= MOST_RUNS)
        is_falling = self.may_jump and differing[-1] < differing[-2] * 0.9
        return count <= MOST_RUNS and (gap.ratio <= NEAR_MISS or is_falling)

    def reference_runs(self) -> Iterator[int]:
        """The cheapest first. Each adds to the noise. It gives their number so far."""
        roundings: list[Rounding] = [
            Perturbed(n, self.arithmetic) for n in range(MOST_RUNS_AT_TIES)
        ]
        if self.arithmetic is not FLOAT64:
            roundings.insert(1, Upcast())
        count = 0
        for index, rounding in enumerate(roundings):
            outputs = self.reference.under(rounding, self._inputs_for(rounding))
            if outputs is None:
                if index - count > MOST_RUNS:  # It cannot be run in any other way.
                    return
                continue
            if isinstance(rounding, Upcast):
                self._upcast = rounding, outputs
            if isinstance(rounding, Perturbed):
                self.may_jump |= rounding.met_jumps
            for name, moves in self.reference.moves_to(outputs).items():
                self.noises[name].add(moves, isinstance(rounding, Upcast))
            count += 1
            yield count

    def _inputs_for(self, rounding: Rounding) -> Arrays:
        if not isinstance(rounding, Perturbed) or self.judge.exact_inputs:
            return self.arrays
        return [rounding.redrawn(x) if is_float(x) else x for x in self.arrays]

    def _learn_from_the_port(self) -> None:
        if self._upcast or self.arithmetic is FLOAT64:
            return
        if (own := self.port.traits.precision.arithmetic).is_coarse:
            # These runs round only what any port in that precision must round, so need no cap.
            for run_number in range(FEWEST_RUNS):
                other = self.port.under(
                    rounding := Perturbed(run_number, own), self._inputs_for(rounding)
                )
                for name, moves in self.port.moves_to(other or {}).items():
                    self.noises[name].add(moves, is_upcast=False)
        for name, moves in self.port.moves_to(self.port.under(Upcast()) or {}).items():
            if (noise := self.noises[name]).is_float:
                noise.add(np.minimum(moves, PORT_NOISE_CAP * noise.least), is_upcast=True)
        self.gaps = self._gaps_of(self.port.outputs)

    def _try_exactly(self) -> None:
        """How a framework's own kernels sum is no fault of the port."""
        failed = [gap for gap in self.gaps if not gap.ok]
        if any(gap.problem or not gap.is_float for gap in failed):
            return
        has_zeros = any(is_float(array) and not array.all() for array in self.arrays)
        # An output that is all zeros has no typical value to go by.
        is_gross = any(gap.error > GROSS * self.noises[gap.output].typical > 0 for gap in failed)
        if is_gross and not has_zeros:
            return
        exact = self.port.under(ExactKernels())
        if exact is None or not worst(gaps := self._gaps_of(exact)).ok:
            return
        unchanged = self.port.unchanged() or {}
        if not all(same_bits(y, unchanged.get(name)) for name, y in self.port.outputs.items()):
            gaps = self._gaps_with_kernel_noise(unchanged, exact)
        if worst(gaps).ok:
            log.info("Excused, since it agrees with exact kernels: %s", worst(failed))
            excused = {gap.output for gap in failed}
            self.gaps = [replace(g, needed_exact_kernels=g.output in excused) for g in gaps]

    def _gaps_with_kernel_noise(self, unchanged: Outputs, exact: Outputs) -> list[Gap]:
        """For a port that is other code when watched. Its real outputs stay the ones judged, and
        may be as noisy as the kernels of that code are."""
        gaps = []
        for gap in self.gaps:
            name = gap.output
            if not gap.ok and name in unchanged and unchanged[name].shape == exact[name].shape:
                moves = differences(unchanged[name], exact[name])
                extra = COMPILED_NOISE * float(moves[np.isfinite(moves)].max(initial=0))
                gap = self.noises[name].gap(name, self.port.outputs[name], extra)
            gaps.append(gap)
        return gaps

    def _try_both_in_float64(self, upcast: Upcast, expected: Outputs) -> None:
        """In a large network some value always lies within rounding of a ReLU's kink, and each
        side may put it on another side. In float64 they decide alike."""
        if not self.judge.has_kinks or upcast.kinked_values < MANY_KINKED_VALUES:
            return
        failed = [gap for gap in self.gaps if not gap.ok]
        if not all(map(self._may_come_from_kinks, failed)):
            return
        if (actual := self.port.under(Upcast())) is None or not self._watching_changes_nothing():
            return
        gaps = {gap.output: gap for gap in self.gaps}
        for name in (gap.output for gap in failed):
            noise = self.noises[name]
            gaps[name] = noise.gap(name, noise.expected + (actual[name] - expected[name]))
        if worst(gaps.values()).ok:
            log.info("Excused, since the two agree in float64: %s", worst(failed))
            self.gaps = list(gaps.values())

    def _may_come_from_kinks(self, gap: Gap) -> bool:
        expected, actual = self.reference.outputs[gap.output], self.port.outputs[gap.output]
        error = root_mean_square(differences(expected, actual))
        return not gap.problem and error <= MOST_FROM_KINKS * root_mean_square(expected)

    def _watching_changes_nothing(self) -> bool:
        return not (self.reference.traits.has_stand_in or self.port.traits.has_stand_in)

    def _gaps_of(self, actual: Outputs) -> list[Gap]:
        """An output that has passed stays so."""
        passed = {gap.output: gap for gap in self.gaps if gap.ok}
        names = dict.fromkeys([*self.noises, *actual])
        return [passed.get(name) or self._gap(name, actual.get(name)) for name in names]

    def _gap(self, name: str, actual: Array | None) -> Gap:
        noise, tolerance = self.noises.get(name), self.judge.tolerance
        if misfit := misfit_of(name, noise.expected if noise else None, actual):
            return misfit
        assert noise is not None and actual is not None
        if tolerance is not None and noise.is_float:
            return measure(name, noise.expected, actual, np.full(actual.shape, float(tolerance)))
        return noise.gap(name, actual)
