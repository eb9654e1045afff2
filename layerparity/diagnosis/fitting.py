"""Finding the numbers that turn one side's value into the other's.

`linear_fit` finds a factor and an offset for the whole value, by least squares.

`fitted_number` finds a new value for one constant inside a region, such as an epsilon. It takes a
first step that is large enough to move the result. Then it follows the secant through its two best
guesses, as long as that helps. A constant in source code is round, so the answer is the roundest
number near the best guess that makes the two sides agree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from layerparity.diagnosis.branches import Branch
from parity_core.arrays import Array, sample_of
from parity_core.graph.likeness import numbers

# A value this many times the median, and this large besides, is a mask and would swamp a fit.
OUTLIER_RATIO, OUTLIER_FLOOR = 1e4, 1e3
# A smaller factor is zero, which turns any value into a constant and so explains nothing.
LEAST_FACTOR = 1e-12

# Beyond this, a value stands for infinity.
LARGEST_FITTED = 1e30
# The first step is this share of the constant, or else the least of these that moves the result.
FIRST_STEP_SHARE, FIRST_STEPS = 1 / 10, (1e-6, 1e-4, 1e-2, 1.0)
MOST_STEPS = 12
# As shares of the error at the start: what counts as a move, as done, as stuck, and as near enough.
MOVED, DONE, STUCK, NEAR = 1 / 50, 1e-7, 0.7, 1 / 4
# A fit is given this many steps before it counts as stuck.
PATIENCE = 3
# A secant overshoots, and an epsilon must not turn negative. So in its first steps, and always for
# a small constant, a guess that changes sign is replaced by this share of the best one.
EARLY_STEPS, SMALL_CONSTANT, BACK_OFF = 2, 1e-2, 1 / 8
# The last is all that float32 holds.
SIGNIFICANT_DIGITS = (1, 2, 3, 4, 7)

# The region's result with the constant at a given value.
ResultWith = Callable[[float], Array | None]


class LinearFit(NamedTuple):
    """The other side's value is `factor` times this side's, plus `offset`."""

    factor: float
    offset: float


class _Guess(NamedTuple):
    value: float
    residual: Array

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.residual))


def linear_fit(branch: Branch, with_offset: bool) -> LinearFit | None:
    unknowns = 2 if with_offset else 1
    if branch.wanted is None or branch.wanted.size <= unknowns:
        return None
    x, y = (numbers(each).astype(np.float64) for each in (branch.region.array, branch.wanted))
    limit = OUTLIER_RATIO * np.median(np.abs(y)) + OUTLIER_FLOOR
    usable = np.minimum(np.abs(x), np.abs(y)) < limit
    usable &= np.maximum(np.abs(x), np.abs(y)) < LARGEST_FITTED
    # Any two masks lie on one line, since each has two values.
    if np.unique(sample_of(x[usable & (x != 0)])).size <= with_offset:
        return None
    constants = np.full(usable.sum(), 1.0 if with_offset else 0.0)
    columns = np.stack([x[usable], constants], axis=1)
    factor, offset = np.linalg.lstsq(columns, y[usable], rcond=None)[0]
    if abs(factor) > LEAST_FACTOR and branch.agrees(np.where(usable, x * factor + offset, y)):
        return LinearFit(float(factor), float(offset))
    return None


def fitted_number(branch: Branch, start: float, result_with: ResultWith) -> float | None:
    """What to use in place of `start`, so that the branch agrees with the other side."""
    if branch.wanted is None:
        return None
    wanted = numbers(branch.wanted).astype(np.float64)
    usable = np.abs(wanted) < LARGEST_FITTED

    def residual(result: Array) -> Array:
        return np.where(usable, numbers(result) - wanted, 0).ravel()

    def guess(value: float) -> _Guess | None:
        result = result_with(value)
        if result is None or result.shape != wanted.shape:
            return None
        return _Guess(value, residual(result))

    first = _Guess(start, residual(branch.region.array))
    second = _first_step(first, guess)
    best = first if second is None else _along_secants(first, second, guess)
    if best.error > NEAR * first.error:
        return None
    roundest_first = (0.0, *(float(f"{best.value:.{n}g}") for n in SIGNIFICANT_DIGITS))
    return next((value for value in roundest_first if branch.agrees(result_with(value))), None)


def _first_step(first: _Guess, guess: Callable[[float], _Guess | None]) -> _Guess | None:
    least = FIRST_STEP_SHARE * abs(first.value)
    for step in (least, *FIRST_STEPS):
        if step == 0 or step < least:
            continue
        moved = guess(first.value + step)
        if moved and np.linalg.norm(moved.residual - first.residual) > MOVED * first.error:
            return moved
    return None


def _along_secants(
    first: _Guess, second: _Guess, guess: Callable[[float], _Guess | None]
) -> _Guess:
    best, runner_up = _two_best(first, second)
    for count in range(MOST_STEPS):
        slope = (runner_up.residual - best.residual) / (runner_up.value - best.value)
        is_stuck = count >= PATIENCE and best.error > STUCK * first.error
        if is_stuck or best.error < DONE * first.error or not slope.any():
            break
        value = best.value - float(slope @ best.residual / (slope @ slope))
        keeps_its_sign = count < EARLY_STEPS or abs(first.value) < SMALL_CONSTANT
        if keeps_its_sign and value * first.value < 0:
            value = BACK_OFF * best.value
        is_new = np.isfinite(value) and value not in (best.value, runner_up.value)
        latest = guess(value) if is_new else None
        if latest is None:
            break
        best, runner_up = _two_best(best, runner_up, latest)
    return best


def _two_best(*guesses: _Guess) -> list[_Guess]:
    return sorted(guesses, key=lambda guess: guess.error)[:2]
