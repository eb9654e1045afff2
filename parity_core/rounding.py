"""Running a model with other rounding, to learn how much of its output is noise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parity_core.arrays import Array, is_float, numpy_dtype, typical_size
from parity_core.operations import LOOKUPS, WHOLE_RUN, Effect, Hook, Operation, Proceed, Tensors

EPSILON = float(np.finfo(np.float32).eps)
# Ranked values closer than this many epsilons count as tied.
TIE = 16
# TensorFlow flushes what is below about this to zero, and torch does not.
_UNDERFLOW = 8 * float(np.finfo(np.float32).tiny)
_FLOATS = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class Precision:
    """`floor` is the least noise, relative to a value, that a model can be held to."""

    name: str
    floor: float

    @property
    def is_coarse(self) -> bool:
        return self.floor > FLOAT32.floor

    def rounded(self, array: Array) -> Array:
        with np.errstate(over="ignore"):
            narrow = array.astype(numpy_dtype(self.name)).astype(array.dtype)
        return np.where(np.isfinite(narrow), narrow, array)

    def shaken(self, look: int) -> "Shaken":
        return Shaken(look, self)

    def stepped(self, array: Array, rng: np.random.Generator) -> Array:
        """An input on which a fault would persist, and bad luck would not."""
        return stepped(array, rng)


# Half-precision kernels sum in float32 and round once; wider ones round at every step.
FLOAT64, FLOAT32 = Precision("float64", 4 * 2.0**-52), Precision("float32", 4 * EPSILON)
FLOAT16, BFLOAT16 = Precision("float16", 2.0**-11), Precision("bfloat16", 2.0**-8)
PRECISIONS = {each.name: each for each in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)}


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.floor)


class Rounding(Hook):
    """`operations` counts those that it met. A side may have none to show."""

    operations = 0

    def inputs(self, array: Array) -> Array:
        """For a side that computes on the arrays themselves."""
        return array


class Widened(Rounding):
    """Everything in float64."""

    def inputs(self, array: Array) -> Array:
        return array.astype(np.float64) if is_float(array) else array

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        self.operations += operation.effect is not Effect.MOVES
        return operation.widened(operation.operands, WHOLE_RUN)


class ExactKernels(Rounding):
    """Each operation and stock layer rounds only its result. What is left of the error comes
    from the user's own code, and not from how a framework sums."""

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        self.operations += 1
        call = operation.call
        return operation.widened(operation.operands, call if call and call.is_stock else None)


class Shaken(Rounding):
    """The last bit of every result is drawn anew, which re-rolls all rounding after it.

    From `look` 1 on, tiny values underflow, ties are broken at random, and tables of sines are as
    uncertain as float32 makes them. Each odd look is followed by its mirror image, so that a tie
    goes both ways.
    """

    def __init__(self, look: int, precision: Precision = FLOAT32) -> None:
        self.look, self.precision = look, precision
        self.met_jumps = False
        self._rng = np.random.default_rng((look + 1) // 2)
        self._sign = 1 if look % 2 else -1
        self._results: set[int] = set()

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        self.operations += 1
        convert = operation.converter
        if self.look or self.precision.is_coarse:
            operands = [self._operand(operation, tensor) for tensor in operation.operands]
            operation = replace(operation, operands=operands)
        results = list(proceed(operation))
        for index, tensor in enumerate(results):
            is_real = convert.dtype_name(tensor) in _FLOATS
            if operation.effect is Effect.ROUNDS or not (
                is_real or operation.effect is Effect.MOVES
            ):
                self.met_jumps |= any(convert.dtype_name(t) in _FLOATS for t in operation.operands)
            if (
                is_real
                and operation.reads is None
                and not convert.is_view(tensor, operation.operands)
            ):
                values = convert.to_numpy(tensor, copy=False)
                if self.precision.is_coarse:
                    values = self.precision.rounded(values)
                if self.look % 2 and values.dtype == np.float32:
                    values = np.where(np.abs(values) < _UNDERFLOW, 0, values)
                results[index] = convert.with_values(tensor, shaken(values, self.look))
        self._note(operation, results)
        return results

    def _note(self, operation: Operation, results: Tensors) -> None:
        """A weight that is read or moved is still a weight. It may have a dead result's id."""
        is_moved = operation.effect is Effect.MOVES and operation.name not in LOOKUPS
        if is_moved and self._results.isdisjoint(map(id, operation.operands)):
            self._results.difference_update(map(id, results))
        else:
            self._results.update(map(id, results))

    def _operand(self, operation: Operation, tensor: Any) -> Any:
        convert = operation.converter
        if convert.dtype_name(tensor) not in _FLOATS or operation.effect is Effect.MOVES:
            return tensor
        before = values = convert.to_numpy(tensor, copy=False)
        if id(tensor) not in self._results and values.ndim > 1:
            if self.look and (spread := _spread_of_sines(values)) is not None:
                values = values + self._noise(spread)
            elif self.precision.is_coarse:
                values = self.precision.rounded(values)
        if self.look and operation.effect is Effect.RANKS:
            sizes = np.maximum(
                np.abs(np.nan_to_num(values, posinf=0, neginf=0)), typical_size(values)
            )
            values = values + self._noise(TIE * EPSILON * np.where(sizes, sizes, 1e-30))
        if values is before:
            return tensor
        return convert.with_values(tensor, values.astype(before.dtype))

    def _noise(self, spread: Array) -> Array:
        return self._sign * spread * self._rng.uniform(-1, 1, spread.shape)


def shaken(array: Array, look: int) -> Array:
    """The last bit is a hash of the others, so equal values stay equal, and a second time changes
    nothing. Round numbers stay: they may be a mask or a count."""
    unsigned = np.dtype(f"u{array.itemsize}").type
    bits = np.atleast_1d(array).view(unsigned)
    upper = bits >> unsigned(1)
    factor = unsigned((0x9E3779B97F4A7C15 * (2 * look + 1)) % 2 ** (8 * array.itemsize))
    drawn = (upper << unsigned(1)) | ((upper * factor) >> unsigned(8 * array.itemsize - 1))
    return np.where(_is_round(bits), bits, drawn).view(array.dtype).reshape(array.shape)


def stepped(array: Array, rng: np.random.Generator) -> Array:
    """Each float moved by up to 1%: far enough to round anew, near enough to be the same case."""
    if not is_float(array) or not array.size:
        return array
    finite = array[np.isfinite(array)]
    moved = array * rng.uniform(0.99, 1.01, array.shape)
    moved = np.clip(moved, finite.min(), finite.max()) if finite.size > 1 else moved
    bits = np.atleast_1d(array).view(f"u{array.itemsize}").reshape(array.shape)
    return np.where(_is_round(bits), array, moved.astype(array.dtype))


def _is_round(bits: Array) -> Array:
    """Whether 16 bits hold it, or 8 in half precision. A widened float32 is not round."""
    low_bits = {2: 3, 4: 8, 8: 37}[bits.itemsize]
    return bits & bits.dtype.type(2**low_bits - 2) == 0


def _spread_of_sines(table: Array) -> Array | None:
    """How far each value may be off, if this is a table of sin(position * frequency).

    Such a table is made once, where no run sees it, and its error grows with the angle.
    """
    sides = [axis for axis, size in enumerate(table.shape) if size > 1]
    if len(sides) < 2 or not np.abs(table.flat[:64]).max() <= 1:
        return None
    for axis in (axis for axis in sides if table.shape[axis] >= 8):
        rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
        head = np.nan_to_num(rows[:16].astype(np.float64), posinf=0, neginf=0)
        # Each column of sines obeys s[t - 1] + s[t + 1] = 2 cos(frequency) s[t].
        middle, around = head[1:-1], head[:-2] + head[2:]
        cosines = (middle * around).sum(0) / np.maximum(2 * (middle**2).sum(0), 1e-30)
        if np.abs(around - 2 * cosines * middle).max() < 2e-3 < np.ptp(head, axis=0).max() / 100:
            origin = np.abs(rows - np.rint(rows)).max(axis=1).argmin()
            angles = np.outer(np.arange(len(rows)) - origin, np.arccos(np.clip(cosines, -1, 1)))
            shape = np.moveaxis(table, axis, 0).shape
            return np.moveaxis(EPSILON * np.abs(angles).reshape(shape), 0, axis)
    return None
