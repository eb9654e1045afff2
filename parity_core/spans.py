"""Where the real frames of a padded batch lie, and how a `Lengths` tells that to a model."""

from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array
from parity_core.inputs import Lengths


class Spans(NamedTuple):
    """For each item, its first real frame and how many it has."""

    starts: Array
    lengths: Array

    @classmethod
    def whole(cls, items: int, time: int) -> "Spans":
        return cls(np.zeros(items, int), np.full(items, time))

    def hold(self, items: Array, frames: Array) -> Array:
        """Whether each of these frames is real in its item. The two broadcast."""
        offsets = frames - self.starts[items]
        return (offsets >= 0) & (offsets < self.lengths[items])


def placed(lengths: Array, time: int, side: str, turn: int) -> Spans:
    """For "both", the padded items take turns: on the left, on both sides, on the right."""
    padding = time - lengths
    if side != "both":
        return Spans(padding * (side == "left"), lengths)
    halves_before = np.array([2, 1, 0])[(turn + np.cumsum(padding > 0) - 1) % 3]
    return Spans((padding * halves_before + 1) // 2, lengths)


def encoded(given: Lengths, spans: Spans, time: int) -> Array:
    """As the model takes them."""
    if not given.mask:
        return spans.lengths
    dtype, real = given.mask
    items = np.arange(len(spans.lengths))[:, None]
    return (spans.hold(items, np.arange(time)) == real).astype(dtype)


def real_frames(given: Lengths, of_one_item: Array, time: int) -> Array:
    """From one item's length, or its row of the mask."""
    if given.mask:
        return np.flatnonzero(of_one_item.astype(bool) == given.mask[1])
    length = min(int(of_one_item), time)
    return np.arange(length) + (time - length if given.side == "left" else 0)
