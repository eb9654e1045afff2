"""Running a model with other rounding, to learn how much of its output is noise.

Each kind of run is a hook, which sees every operation of the model. `Upcast` computes all of them
in float64, and so shows the error that the real run has. `Perturbed` redraws the last bit of every
result, and so shows the error that another run could as well have had.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from parity_core.arrays import Array, is_float, numpy_dtype, typical_size
from parity_core.operations import (
    LOOKUPS,
    WHOLE_RUN,
    Effect,
    Hook,
    Operation,
    Proceed,
    Tensors,
)
from parity_core.sines import uncertainty_of_sines
from parity_core.vocabulary import groups, op_of

EPSILON = float(np.finfo(np.float32).eps)
# Ranked values closer than this many floors count as tied.
TIE = 4
# TensorFlow flushes what is below about this to zero, and torch does not.
_UNDERFLOW = 8 * float(np.finfo(np.float32).tiny)
# How far `stepped` moves a value, as a share of it.
_SMALL_STEP = 0.01
_FLOATS = ("float16", "bfloat16", "float32", "float64")
# By the bytes of a float: how many of its last bits are 0 in a round number.
_BITS_OF_ROUNDNESS = {2: 3, 4: 8, 8: 37}
# 2**64 over the golden ratio, whose multiples scatter well.
_HASH_FACTOR = 0x9E3779B97F4A7C15
# So many values at a time stay in the cache through several passes.
_PIECE = 32_768


@dataclass(frozen=True)
class Precision:
    """`floor` is the least noise, relative to a value, that a model can be held to."""

    name: str
    floor: float
    # Whether it is below float32.
    is_coarse: bool = False

    @property
    def arithmetic(self) -> "Precision":
        """That of the floats in which it computes."""
        return self

    def rounded(self, array: Array, change: Callable[[Array], Array] = np.asarray) -> Array:
        """In its own type. `change` gets it while it has this one."""
        with np.errstate(over="ignore"):
            narrow = change(np.asarray(array.astype(numpy_dtype(self.name)))).astype(array.dtype)
        return np.where(np.isfinite(narrow), narrow, array)


# Half-precision kernels sum in float32 and round once; wider ones round at every step.
FLOAT64, FLOAT32 = Precision("float64", 4 * 2.0**-52), Precision("float32", 4 * EPSILON)
FLOAT16, BFLOAT16 = Precision("float16", 2.0**-11, True), Precision("bfloat16", 2.0**-8, True)
PRECISIONS = {each.name: each for each in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)}


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.floor)


def of_most_values(tensors: Iterable[tuple[str, int]]) -> Precision:
    """Given each tensor's type and size. One float16 table does not make a float16 model."""
    sizes: Counter[str] = Counter()
    for dtype, size in tensors:
        if dtype in PRECISIONS:
            sizes[dtype] += size
    return PRECISIONS[sizes.most_common(1)[0][0]] if sizes else FLOAT32


class Rounding(Hook):
    """By itself it changes nothing, and so shows what a side gives when it is watched."""

    # How many operations it met. A side may have none to show.
    operations = 0
    # Whether a backward pass is computed so too.
    reaches_backward = False

    def inputs(self, array: Array) -> Array:
        """For a side that computes on the arrays themselves."""
        return array


class Upcast(Rounding):
    """Everything in float64."""

    reaches_backward = True
    # How many values went through an operation with a kink.
    kinked_values = 0

    def inputs(self, array: Array) -> Array:
        return array.astype(np.float64) if is_float(array) else array

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        if operation.effect is not Effect.MOVES:
            self.operations += 1
        if op_of(operation.name) in groups.KINKED:
            self.kinked_values += max(math.prod(each.shape) for each in operation.operands)
        return operation.upcast(operation.operands, WHOLE_RUN)


class ExactKernels(Rounding):
    """Each operation and stock layer rounds only its result. What is left of the error comes
    from the user's own code, and not from how a framework sums."""

    reaches_backward = True

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        self.operations += 1
        call = operation.call
        return operation.upcast(operation.operands, call if call and call.is_stock else None)


class Perturbed(Rounding):
    """The last bit of every result is redrawn, so that all rounding after it comes out otherwise.

    From run 1 on, tiny values underflow, ties are broken at random, and tables of sines are as
    uncertain as float32 makes them. Each odd run is followed by its mirror image, so that a tie
    goes both ways.

    At a half `precision`, data and weights are rounded to it wherever they are used. What follows
    from positions alone, as the angles of a rotary embedding do, keeps the type that the model
    gives it: a port must not lose those digits either.
    """

    def __init__(self, run_number: int, precision: Precision = FLOAT32) -> None:
        self.run_number, self.precision = run_number, precision
        # Whether an operation ran whose result can jump, as a rank or a comparison can.
        self.met_jumps = False
        self._rng = np.random.default_rng((run_number + 1) // 2)
        self._sign = 1 if run_number % 2 else -1
        # The ids of the tensors that this run has computed, and of those made from positions alone.
        self._computed: set[int] = set()
        self._of_positions: set[int] = set()

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        self.operations += 1
        is_narrowed = self.precision.is_coarse and self._takes_data(operation)
        if (self.run_number or is_narrowed) and operation.effect is not Effect.MOVES:
            operands = [self._operand(operation, each, is_narrowed) for each in operation.operands]
            operation = replace(operation, operands=operands)
        results = [self._result(operation, each, is_narrowed) for each in proceed(operation)]
        self.met_jumps |= _can_jump(operation, results)
        self._note(operation, results, is_narrowed)
        return results

    def redrawn(self, array: Array) -> Array:
        if self.precision.is_coarse:
            return self.precision.rounded(array, partial(perturbed, run_number=self.run_number))
        return perturbed(array, self.run_number)

    def _takes_data(self, operation: Operation) -> bool:
        """A stored vector is no data yet. It may hold the frequencies of the positions."""
        return any(
            _is_real(operation, tensor)
            and id(tensor) not in self._of_positions
            and (id(tensor) in self._computed or len(tensor.shape) > 1)
            for tensor in operation.operands
        )

    def _note(self, operation: Operation, results: Tensors, is_data: bool) -> None:
        """Each result is entered or struck out, since it may have the id of a dead one."""
        ids = set(map(id, results))
        is_move = operation.effect is Effect.MOVES and operation.name not in LOOKUPS
        if is_move and self._computed.isdisjoint(map(id, operation.operands)):
            self._computed -= ids  # A weight that is read or moved is still a weight.
        else:
            self._computed |= ids
        is_new_table = not operation.operands and any(len(each.shape) > 1 for each in results)
        if is_data or is_new_table or operation.reads is not None:
            self._of_positions -= ids
        else:
            self._of_positions |= ids

    def _operand(self, operation: Operation, tensor: Any, is_narrowed: bool) -> Any:
        if not _is_real(operation, tensor):
            return tensor
        before = values = operation.converter.to_numpy(tensor, copy=False)
        is_stored = id(tensor) not in self._computed
        if self.run_number and is_stored and (spread := uncertainty_of_sines(values)) is not None:
            values = values + self._noise(spread)
        if is_narrowed and (is_stored or id(tensor) in self._of_positions):
            values = self.precision.rounded(values)
        if self.run_number and operation.effect is Effect.RANKS:
            values = values + self._noise(self._width_of_a_tie(values))
        if values is before:
            return tensor
        return operation.converter.with_values(tensor, np.asarray(values, before.dtype))

    def _width_of_a_tie(self, values: Array) -> Array:
        finite = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        sizes = np.maximum(np.abs(finite), typical_size(values))
        floor = max(self.precision.floor, FLOAT32.floor)
        return TIE * floor * np.where(sizes, sizes, _UNDERFLOW / EPSILON)

    def _result(self, operation: Operation, tensor: Any, is_narrowed: bool) -> Any:
        convert = operation.converter
        is_new = operation.reads is None and not convert.is_view(tensor, operation.operands)
        if not (is_new and _is_real(operation, tensor)):
            return tensor
        values = convert.to_numpy(tensor, copy=False)
        flushes = bool(self.run_number % 2) and values.dtype == np.float32
        if is_narrowed:
            values = np.where(np.abs(values) < _UNDERFLOW, 0, values) if flushes else values
            values, flushes = self.redrawn(values), False
        elif values.itemsize == 2:
            return (
                tensor  # One table or position in half precision is the model's choice, not noise.
            )
        return convert.with_values(tensor, perturbed(values, self.run_number, flushes))

    def _noise(self, spread: Array) -> Array:
        return self._sign * spread * self._rng.uniform(-1, 1, spread.shape)


def _is_real(operation: Operation, tensor: Any) -> bool:
    return operation.converter.dtype_name(tensor) in _FLOATS


def _can_jump(operation: Operation, results: Tensors) -> bool:
    """Whether it turns floats into whole numbers or truth values."""
    gives_others = not all(_is_real(operation, tensor) for tensor in results)
    is_discrete = operation.effect is Effect.ROUNDS or (
        gives_others and operation.effect is not Effect.MOVES
    )
    return is_discrete and any(_is_real(operation, tensor) for tensor in operation.operands)


def perturbed(array: Array, run_number: int, flushes: bool = False) -> Array:
    """The last bit is a hash of the others, so equal values stay equal, and a second time changes
    nothing. Round numbers stay: they may be a mask or a count. With `flushes`, tiny values
    become 0."""
    width = 8 * array.itemsize
    unsigned = np.dtype(f"u{array.itemsize}").type
    factor = unsigned((_HASH_FACTOR * (2 * run_number + 1)) % 2**width)
    result = np.array(array)
    flat = result.ravel("K")
    for start in range(0, flat.size, _PIECE):
        values = flat[start : start + _PIECE]
        if flushes:
            is_tiny = np.abs(values) < _UNDERFLOW
            if is_tiny.any():  # A product is much faster than a masked write, as after a ReLU.
                values.view(unsigned)[...] *= ~is_tiny
        bits = values.view(unsigned)
        flips = bits >> unsigned(1)
        flips *= factor
        flips >>= unsigned(width - 1)
        flips ^= bits
        flips &= ~is_round(bits)
        bits ^= flips
    return result


def stepped(array: Array, rng: np.random.Generator) -> Array:
    """Each float moved a little: far enough to round anew, near enough to be the same case."""
    if not is_float(array) or not array.size:
        return array
    finite = array[np.isfinite(array)]
    moved = array * rng.uniform(1 - _SMALL_STEP, 1 + _SMALL_STEP, array.shape)
    if finite.size > 1:
        moved = np.clip(moved, finite.min(), finite.max())
    bits = np.atleast_1d(array).view(f"u{array.itemsize}").reshape(array.shape)
    return np.where(is_round(bits), array, moved.astype(array.dtype))


def is_round(bits: Array) -> Array:
    """Whether 16 bits hold it, or 8 in half precision. An upcast float32 is not round."""
    return bits & bits.dtype.type(2 ** _BITS_OF_ROUNDNESS[bits.itemsize] - 2) == 0
