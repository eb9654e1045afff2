"""What a training step does to each weight of a model, in two numbers, for a recording.

They are the size of its gradient, and how far the step moves it, as it moves a norm's statistics.
A weight is known by its values, so the port's layers may be renamed, reordered or laid out anew.
Stored numbers are held against these, so how they are computed must never change.
"""

import math
from collections.abc import Iterator

import numpy as np

from parity_core.arrays import Array, Arrays
from parity_core.layers import Weight
from parity_core.rounding import FLOAT32
from parity_core.side import Mode, Side

# By what identifies a weight's values: the two sizes of each weight that has those.
Sizes = dict[str, list[list[float]]]

# Sizes may differ by this share at least, since one value at a kink moves a small model's.
LEAST_SHARE = 0.01
# A gradient that cancels is only rounding, far below this share of the model's largest.
CANCELLED = 1e-4
# A statistic's move is a difference of rounded values, and so is uncertain by this share of them.
_OF_A_DIFFERENCE = 8 * FLOAT32.floor
# In radians. Its multiples never line up with an axis.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def sizes_of(side: Side, arrays: Arrays, mode: Mode) -> Sizes:
    return {
        key: [sizes for _, sizes in each] for key, each in _by_values(side, arrays, mode).items()
    }


def changes(side: Side, arrays: Arrays, mode: Mode, stored: Sizes, share: float) -> Iterator[str]:
    """Among weights of the same values, as fresh norms have, sizes are paired by their rank."""
    largest = max((sizes[0] for each in stored.values() for sizes in each), default=0.0)
    for key, found in _by_values(side, arrays, mode).items():
        for kind, words in enumerate(("gets a gradient of size", "is moved in a step by")):
            was = sorted((sizes[kind] for sizes in stored.get(key, ())), reverse=True)
            now = sorted(
                found, key=lambda each: (each[1][kind], each[0].is_trainable), reverse=True
            )
            for (weight, sizes), before in zip(now, was, strict=False):
                size = sizes[kind]
                least = _OF_A_DIFFERENCE * _norm(weight.read()) if kind else CANCELLED * largest
                is_frozen_now = not kind and before > 0 and not weight.is_trainable
                if is_frozen_now or not abs(size - before) <= share * before + least:
                    yield f"{weight.name} {words} {size:.3g}, where the original's is {before:.3g}"


def _by_values(
    side: Side, arrays: Arrays, mode: Mode
) -> dict[str, list[tuple[Weight, list[float]]]]:
    weights = side.weights()
    untrained = [weight for weight in weights if not weight.is_trainable]
    after = side.state_after(arrays, untrained, mode) if untrained else []
    moves = {w.key: _norm(values - w.read()) for w, values in zip(untrained, after, strict=True)}
    gradients = side.gradients(arrays, _cotangent, mode).weights
    found: dict[str, list[tuple[Weight, list[float]]]] = {}
    for weight in weights:
        sizes = [_norm(gradients.get(weight.key, np.zeros(0))), moves.get(weight.key, 0.0)]
        found.setdefault(_key_of(weight.read()), []).append((weight, sizes))
    return found


def _cotangent(name: str, y: Array) -> Array:
    """By a formula, since a later NumPy may draw other random numbers."""
    angles = _GOLDEN_ANGLE * (np.arange(y.size, dtype=np.float64) + sum(name.encode()))
    return np.cos(angles).astype(np.float32).reshape(y.shape)


def _key_of(values: Array) -> str:
    """A sum of whole numbers is the same in any order."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return f"{values.size}:{int(bits.sum(dtype=np.uint64)):x}"


def _norm(values: Array) -> float:
    size = math.sqrt(np.einsum("i,i", values.ravel("K"), values.ravel("K"), dtype=np.float64))
    return size if math.isfinite(size) else 0.0
