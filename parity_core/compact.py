"""Large inputs and outputs in forms that take little room in a recording.

A *repeating* input is one stretch of random values over and over, each time with other last digits,
so that no two values tie. A *thinned* output keeps evenly spread values, and is 0 elsewhere. Its
shape stays, so all that reads an output works as usual.
"""

import itertools
import math
import zlib
from collections.abc import Sequence

import numpy as np

from parity_core.arrays import Array

# A prime, so that it lines up with no axis. So many values fit in zlib's window twice.
PERIOD = 4001
# Fewer values than this are left as they are drawn.
FEWEST_REPEATING = 4 * PERIOD
# The bits that differ from one stretch to the next. They move a value by less than 1%.
_OWN_BITS = 16


def may_repeat(array: Array) -> bool:
    return array.dtype == np.float32 and array.size >= FEWEST_REPEATING


def repeating(array: Array, rng: np.random.Generator) -> Array:
    stretches = math.ceil(array.size / PERIOD)
    own = np.resize(rng.permutation(2**_OWN_BITS).astype(np.uint32), (stretches, 1))
    bits = array.reshape(-1)[:PERIOD].view(np.uint32) ^ own
    return bits.reshape(-1)[: array.size].view(np.float32).reshape(array.shape)


def packed(array: Array) -> Array:
    """The bytes of any array, without loss. They are few if it is repeating, or a mask."""
    stretches = np.resize(array, (math.ceil(array.size / PERIOD), PERIOD)).view(np.uint8)
    stretches[1:] ^= stretches[0]
    return np.frombuffer(zlib.compress(stretches.tobytes()), np.uint8)


def unpacked(data: Array, shape: Sequence[int], dtype: str) -> Array:
    size, width = math.prod(shape), PERIOD * np.dtype(dtype).itemsize
    inflated = zlib.decompressobj().decompress(data.tobytes(), width * (size // PERIOD + 1))
    stretches = np.frombuffer(bytearray(inflated), np.uint8).reshape(-1, width)
    stretches[1:] ^= stretches[0]
    return stretches.reshape(-1).view(dtype)[:size].reshape(shape)


def step_across(shape: Sequence[int], least: int) -> int:
    """A step through the flat values that meets every position along each axis in turn."""
    return next(n for n in itertools.count(max(least, 1)) if math.gcd(n, math.prod(shape)) == 1)


def thinning_step(shape: Sequence[int], most: int | None) -> int:
    """That which leaves at most `most` values."""
    size = math.prod(shape)
    return step_across(shape, math.ceil(size / most)) if most and size > most else 1


def thinned(array: Array, most: int | None) -> Array:
    if (step := thinning_step(array.shape, most)) == 1:
        return array
    return spread_out(array.reshape(-1)[::step], array.shape, step)


def spread_out(values: Array, shape: Sequence[int], step: int) -> Array:
    array = np.zeros(shape, values.dtype)
    array.reshape(-1)[::step] = values.reshape(-1)
    return array
