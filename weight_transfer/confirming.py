"""Whether a filled port answers as its source does, on an example that could have shown a fault."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs, is_float
from parity_core.backends import side_for
from parity_core.errors import ModelError
from parity_core.gaps import Gap, is_informative, worst
from parity_core.pair import Pair
from parity_core.side import Mode, Side

# Fewer labels than this, as from an argmax, may agree by chance.
FEWEST_LABELS = 32


def doubt_about(source: Any, target: Any, examples: list[Arrays]) -> str | None:
    """`examples` has the source's inputs, then the target's."""
    # New sides, because a side puts back the statistics that it first saw.
    sides = side_for(source, training=False), side_for(target, training=False)
    first, *rest = examples[0]
    reordered = not all(map(np.array_equal, *examples))
    beside_data = first.size == 1 and any(np.unique(array).size > 1 for array in rest)
    is_blank = np.unique(first).size == 1 and not beside_data
    if is_blank and not reordered:  # Zeros would hide swapped kernels.
        examples = [[_drawn(first.shape, first), *rest]] * 2
    gaps = _gaps(sides, examples, reordered)
    if not worst(gaps).ok:
        return f"with these weights the outputs differ on the example ({worst(gaps)})"
    if not is_informative(gaps) or (is_blank and reordered):
        return (
            "the example or its output is constant or NaN, so it cannot confirm the pairing; "
            "pass a random example"
        )
    if not any(gap.is_float for gap in gaps) and sum(gap.size for gap in gaps) < FEWEST_LABELS:
        return f"so few labels may agree by chance; pass an example that gives {FEWEST_LABELS}"
    for shape in () if reordered else _grown(first.shape):
        with suppress(ModelError):  # The axis may be one that has to be 1, such as channels.
            gap = worst(_gaps(sides, [[_drawn(shape, first), *rest]] * 2, reordered))
            if not (gap.ok or gap.problem):
                return f"with these weights the outputs differ on an input of {shape} ({gap})"
    return None


def _grown(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """On a single frame, attention does not use its query and key."""
    return ((*shape[:i], 3, *shape[i + 1 :]) for i in range(1, len(shape)) if shape[i] == 1)


def _drawn(shape: tuple[int, ...], like: Array) -> Array:
    """From 0 to 1, which suits any range and any vocabulary."""
    values = np.random.default_rng(0).random(shape)
    return (values if is_float(like) else values.round()).astype(like.dtype)


def _gaps(sides: tuple[Side, Side], examples: list[Arrays], reordered: bool) -> list[Gap]:
    count = len(examples[0])

    expected = sides[0].run(examples[0])

    def view(side: Side, arrays: Arrays, mode: Mode) -> Outputs:
        outputs = side.run(arrays[:count] if side is sides[0] else arrays[count:], mode)
        return _laid_on(expected, outputs) if reordered and side is sides[1] else outputs

    return Pair(*sides).judge(view, retries=0)([*examples[0], *examples[1]], expected)


def _laid_on(expected: Outputs, actual: Outputs) -> Outputs:
    """A target that takes its input in another axis order may answer in one too."""
    laid = dict(actual)
    for name in expected.keys() & actual.keys():
        orders = (actual[name].transpose(order) for order in permutations(range(actual[name].ndim)))
        fitting = [values for values in orders if values.shape == expected[name].shape]
        laid[name] = min(
            fitting, key=lambda v: np.abs(v - expected[name]).sum(), default=actual[name]
        )
    return laid
