"""How much of one output is rounding noise, and what a port may therefore differ by.

Noise is learned from runs that round differently. Each element has its own, and all elements share
the largest that any of them shows, since one run is a poor sample of one element. With `y` the
reference's output:

    own       = max(floor * |y|, how far the element moved)       for each element
    shared    = max(floor * the typical |y|, the largest move beyond `own`)
    allowance = MARGIN * max(own, shared)

In half precision, in a quantised file, or in a gradient that jumps at a kink, that many times the
largest noise is as much as the output itself. There the root mean square of the error is held to
that of the noise as well.
"""

from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array, differences, is_inexact, typical_size
from parity_core.gaps import Gap, measure, measure_overall, root_mean_square
from parity_core.rounding import FLOAT64, Precision

# Another order of summing gives a few times the noise of a re-rolled last bit, at its worst.
MARGIN = 8
# The same for a root mean square, which varies much less. It is about 10 dB.
OVERALL_MARGIN = 3
# A run this many times further off than rounding explains has jumped, as at a tie.
JUMP = 1000
# A redrawn last bit errs by this many times as much as rounding does: sqrt((1 / 2) / (1 / 12)).
REDRAWN_OVER_ROUNDED = 6**0.5
# TensorFlow flushes any smaller value to zero, and torch does not.
FLUSHED_FLOAT32 = float(np.finfo(np.float32).smallest_normal)
FLUSHED_FLOAT64 = float(np.finfo(np.float64).smallest_normal)


class KnownNoise(NamedTuple):
    """Noise as it is stored: what all elements share, and the flat places of those with more."""

    shared: float
    places: Array = np.zeros(0, int)
    own: Array = np.zeros(0)
    # Its root mean square, at a coarse precision.
    overall: float = 0.0


class Noise:
    """What is known of the noise in one output. `least` is an absolute floor."""

    def __init__(
        self, expected: Array, precision: Precision, least: float = 0.0, has_kinks: bool = False
    ) -> None:
        self.expected, self.precision = expected, precision
        self._is_overall = precision.is_coarse or has_kinks
        self.is_float = is_inexact(expected)
        if self.is_float:
            sizes = np.abs(expected if expected.dtype == np.float32 else expected + np.float64(0))
            self.own = np.asarray(np.where(np.isfinite(sizes), sizes, 0) * precision.floor)
            self.typical = typical_size(expected)
            self.least = max(precision.floor * self.typical, least)
        else:
            self.own, self.typical, self.least = np.zeros(expected.shape), 0.0, 0.0
        self._floors = np.maximum(self.own, self.least) if self._is_overall else self.own
        # The root mean square of the noise of the arithmetic.
        self._of_arithmetic = 0.0
        # The root mean square of a quantised side's noise, and its largest value.
        self.quantisation = self._quantisation_peak = 0.0
        # For each run so far, the largest move beyond an element's own noise.
        self._of_perturbed: list[float] = []
        self._of_upcast: list[float] = []
        # Of integers: the most that one run has changed.
        self._most_changed = 0

    def add(self, moves: Array, is_upcast: bool) -> None:
        """Learn from how far each element moved in a run with other rounding."""
        if not self.is_float:
            self.own = np.where(moves > 0, np.inf, self.own)
            self._most_changed = max(self._most_changed, int(np.count_nonzero(moves)))
            return
        if self._is_overall:
            overall = root_mean_square(moves)
            if is_upcast and self.precision.is_coarse:
                overall *= REDRAWN_OVER_ROUNDED
            self._of_arithmetic = max(self._of_arithmetic, overall)
        excess = np.where(np.isfinite(moves) & np.isfinite(self.own), moves - self.own, 0)
        found = self._of_upcast if is_upcast else self._of_perturbed
        found.append(float(excess.max(initial=0)))
        self.own = np.maximum(self.own, moves)

    def add_requantised(self, moves: Array) -> None:
        """Learn from how far each element moved when a quantised side was rounded anew."""
        if not self.is_float:
            return self.add(moves, is_upcast=False)
        # Two independent roundings are this much further from each other than from the truth.
        noise = moves[np.isfinite(moves)] / np.sqrt(2)
        self.quantisation = max(self.quantisation, root_mean_square(noise))
        self._quantisation_peak = max(self._quantisation_peak, float(noise.max(initial=0)))

    @property
    def shared(self) -> float:
        """A run that jumped excuses only the elements that it moved. It takes both kinds of run,
        or two perturbed ones, to show that the noise itself is that large."""
        second_kind = self._of_upcast or self._of_perturbed[1:]
        calmest = min(min(self._of_perturbed, default=0.0), min(second_kind, default=0.0))
        smooth = max(self.least, calmest)
        found = [*self._of_perturbed, *self._of_upcast]
        if smooth:
            found = [noise for noise in found if noise <= JUMP * smooth]
        return max([self.least, *found])

    def allowances(self) -> Array:
        return np.asarray(MARGIN * np.maximum(self.own, self.shared))

    def gap(self, name: str, actual: Array, extra: float = 0.0) -> Gap:
        """`actual` against what this noise allows, and `extra` more."""
        if self.is_float:
            extra += FLUSHED_FLOAT64 if self.precision.name == FLOAT64.name else FLUSHED_FLOAT32
        of_floats = np.asarray(self.allowances() + extra)
        if not self.is_float:
            return self._gap_of_integers(name, actual, of_floats)
        if not (self._is_overall and self.expected.size):
            return measure(name, self.expected, actual, of_floats)
        allowances = np.asarray(np.maximum(of_floats, MARGIN * self._quantisation_peak))
        margin: float = MARGIN
        if self.precision.is_coarse:
            # The root mean square of a few values is as uncertain as they are.
            margin = OVERALL_MARGIN + (MARGIN - OVERALL_MARGIN) / self.expected.size
        overall = max(
            margin * np.hypot(self.quantisation, self._of_arithmetic),
            MARGIN * root_mean_square(np.asarray(self._floors)),
        )
        gap = measure(name, self.expected, actual, allowances)
        return measure_overall(gap, self.expected, actual, float(overall) + extra)

    def _gap_of_integers(self, name: str, actual: Array, allowances: Array) -> Gap:
        """An element is excused if some run changed it. Coarse rounding changes so many that a few
        runs cannot show them all, and there it is their number that counts."""
        changed = differences(self.expected, actual) > 0
        if self.precision.is_coarse and changed.sum() <= OVERALL_MARGIN * self._most_changed:
            allowances = np.where(changed, np.inf, allowances)
        return measure(name, self.expected, actual, allowances)

    def known(self) -> KnownNoise:
        """Only the elements that stand out are listed, to keep a recording small."""
        places = np.flatnonzero(self.own > 2 * np.maximum(self._floors, self.shared))
        return KnownNoise(self.shared, places, self.own.ravel()[places], self._of_arithmetic)

    def recall(self, known: KnownNoise) -> None:
        self.least, self._of_arithmetic = max(self.least, known.shared), known.overall
        if not known.overall:
            self._floors = np.maximum(self._floors, self.least)
        if known.places.max(initial=-1) < self.own.size:
            self.own.flat[known.places] = known.own
