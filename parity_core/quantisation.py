"""The noise of a quantised file, measured on the file itself.

Rounding to the nearest step leaves an error whose variance is a twelfth of the step squared. Two
independent roundings therefore differ by a sixth, and so does a number that is moved by one whole
step with a chance of one in six. A copy of the file whose stored numbers are moved so is as good as
a second quantisation of the same model: each tensor errs by its own step size. How far the outputs
move shows the file's noise, with no need to look inside the other side.

Inner values must round anew as well. So the copy runs on the input moved a few steps one way and
then the other. In the mean of the two, the model's own response cancels and the rounding stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parity_core.arrays import Array, is_float
from parity_core.rounding import FLOAT32, Precision, Rounding, coarsest, is_round

CHANCE_OF_A_STEP = 1 / 6
# How far an input is moved, at most. An inner value's steps may be several times as coarse.
INPUT_STEPS = 4
# A tensor with no more different values than this is a mask or a constant, and was not rounded.
MOST_EXACT_VALUES = 2
# Where ReLU, sigmoid, tanh, ReLU6, SiLU, GELU and hard swish end.
_ENDS_OF_ACTIVATIONS = (0, 1, -1, 6, -0.2785, -0.17, -0.375)
# A range that reaches this far holds an attention mask.
_LEAST_MASK = 1e3


@dataclass(frozen=True)
class Quantised(Precision):
    """Of a file that stores numbers more coarsely than it computes. The name and the floor say
    roughly how coarsely, for reports and for diagnosis. No allowance follows from them."""

    computes_in: Precision = FLOAT32
    # Whether inner values have fixed ranges too.
    is_calibrated: bool = False

    @property
    def arithmetic(self) -> Precision:
        return self.computes_in


@dataclass(frozen=True)
class Storage:
    """What a file says of its numbers. Where it has several widths, the narrowest counts."""

    weight_bits: int | None = None
    # Those to which inner values are rounded, by stored ranges or by their own.
    value_bits: int | None = None
    is_calibrated: bool = False
    stored_halves: Sequence[Precision] = ()
    computed_halves: Sequence[Precision] = ()
    # A way of rounding whose noise cannot be measured, in words that follow the file's name.
    unknown: str | None = None

    @property
    def precision(self) -> Precision:
        arithmetic = coarsest(FLOAT32, *self.computed_halves)
        if bits := min(filter(None, (self.weight_bits, self.value_bits)), default=None):
            floor = max(2.0 ** (1 - bits), arithmetic.floor)
            return Quantised(f"int{bits}", floor, True, arithmetic, self.is_calibrated)
        stored = coarsest(arithmetic, *self.stored_halves)
        return arithmetic if stored is arithmetic else Quantised(stored.name, stored.floor, True)

    @property
    def relative_step(self) -> float:
        """Of an inner value, as a share of its range."""
        steps = [each.floor for each in self.computed_halves]
        if self.value_bits:
            steps.append(2.0**-self.value_bits)
        return max(steps, default=0.0)


@dataclass(frozen=True)
class Range:
    """The values that a calibrated tensor can hold."""

    low: float
    high: float
    step: float

    def is_reached_by(self, values: Array) -> bool:
        """Whether any lie at an end that no activation explains, and so were probably clipped."""
        ends = [self.low] if (values < self.low + self.step / 2).any() else []
        if (values > self.high - self.step / 2).any():
            ends.append(self.high)
        distances = (np.abs(np.subtract(_ENDS_OF_ACTIVATIONS, end)).min() for end in ends)
        return any(
            abs(end) < _LEAST_MASK and distance > self.step
            for end, distance in zip(ends, distances, strict=True)
        )


class Requantised(Rounding):
    """Asks a file to run as another quantisation of the same model."""

    def __init__(self, seed: int) -> None:
        self.seed = seed


def moved_integers(codes: Array, low: int, high: int, rng: np.random.Generator) -> Array:
    """`low` and `high` are the ends of their type."""
    if _is_exact(codes):
        return codes
    steps = random_steps(codes.shape, rng)
    steps[((codes <= low) & (steps < 0)) | ((codes == high) & (steps > 0))] = 0
    return codes + steps.astype(codes.dtype)


def moved_nibbles(packed: Array, is_signed: bool, rng: np.random.Generator) -> Array:
    """Of 4-bit integers, two to a byte."""
    to_unsigned = np.uint8(0x88 if is_signed else 0)
    unsigned = packed.view(np.uint8) ^ to_unsigned
    low, high = moved_integers(np.stack([unsigned & 15, unsigned >> 4]), 0, 15, rng)
    return ((low | high << 4) ^ to_unsigned).view(packed.dtype)


def moved_halves(values: Array, rng: np.random.Generator) -> Array:
    """Of 16-bit floats. Round numbers, such as a mask's, are exact."""
    bits = np.atleast_1d(values).view(np.uint16)
    moved = bits + random_steps(bits.shape, rng).astype(np.uint16)
    is_kept = is_round(bits) | ~np.isfinite(moved.view(values.dtype).astype(np.float32))
    return np.where(is_kept, bits, moved).view(values.dtype).reshape(values.shape)


def small_move(array: Array, relative_step: float, rng: np.random.Generator) -> Array:
    """What to add to an input and take from it. Its range is kept, as are zeros and masks."""
    if not is_float(array) or _is_exact(array) or not np.isfinite(array).all():
        return np.zeros_like(array)
    values = array.astype(np.float64)
    room = np.minimum(values - values.min(), values.max() - values)
    most = np.minimum(room, INPUT_STEPS * relative_step * np.ptp(values))
    return np.where(array == 0, 0, most * rng.uniform(-1, 1, array.shape)).astype(array.dtype)


def random_steps(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Mostly 0, and else -1 or 1."""
    drawn = np.asarray(rng.integers(round(2 / CHANCE_OF_A_STEP), size=shape, dtype=np.int8))
    return np.asarray((drawn == 0).astype(np.int8) - (drawn == 1))


def _is_exact(array: Array) -> bool:
    rest = array.reshape(-1)
    for _ in range(MOST_EXACT_VALUES):
        if rest.size:
            rest = rest[rest != rest[0]]
    return not rest.size
