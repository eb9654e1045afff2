"""Training mode without chance: two frameworks can never draw the same masks.

So each dropout is replaced by a fixed function: negative values are made smaller and positive ones
larger, by amounts that follow from its rate. Like dropout, that function can change places with a
ReLU, a scale or a reshape, and with little else. Two sides therefore agree if they drop at the same
rates, in places that are equivalent.

A mask that a model draws in its own code cannot be replaced so. Its random numbers are held at
their median, which keeps every value, and then every dropout keeps all of its values too.
"""

import math
from collections.abc import Sequence

from parity_core.arrays import Array, Arrays
from parity_core.operations import Draw, Dropout, HeldDropout, Hook
from parity_core.side import Mode, Side

MEDIAN = 0.5
# The slope also tells kinds of mask apart. These keep that part of it small beside the rate's.
_OCTAVES_OF_SHARING, _WEIGHT_OF_SIZE = 16, 1 / 4


class FixedDropout(Hook):
    """With `counts_draws`, masks of another size differ even if they share as many values."""

    is_repeatable = True

    def __init__(self, keeps: bool, counts_draws: bool, has_wide_masks: bool = True) -> None:
        self.keeps, self.counts_draws = keeps, counts_draws
        # Whether one random number of some mask may decide on several values.
        self.has_wide_masks = has_wide_masks

    def dropout(self, dropout: Dropout) -> HeldDropout:
        rate, draws = dropout.rate, max(dropout.draws, 1)
        if self.keeps:
            scale = 1 / (1 - rate) if rate < 1 else 0.0
            return HeldDropout(scale, scale)
        kind = math.log2(max(dropout.size, 1) / draws)
        if self.counts_draws:
            kind += _WEIGHT_OF_SIZE * math.log2(draws)
        return HeldDropout(1 - rate / 2, 1 + rate * (1 + kind / _OCTAVES_OF_SHARING))

    def draw(self, draw: Draw) -> Array | float:
        return MEDIAN


class NoDropout(Hook):
    """It also notes where a run would have dropped values, and what else it would have drawn."""

    def __init__(self) -> None:
        # Each with its lines, and the sum of the squares of its positive values.
        self.sites: list[tuple[Dropout, tuple[str, ...], float]] = []
        self.draws: list[Draw] = []

    @property
    def draws_masks(self) -> bool:
        return any(draw.shape for draw in self.draws)

    def dropout(self, dropout: Dropout) -> HeldDropout:
        positive = dropout.values().astype("float64").clip(0)
        self.sites.append((dropout, dropout.lines(), float((positive**2).sum())))
        return HeldDropout(1.0, 1.0)

    def draw(self, draw: Draw) -> float:
        self.draws.append(draw)
        return MEDIAN


def fixed_dropout(sides: Sequence[Side], arrays: Arrays, has_lengths: bool) -> list[FixedDropout]:
    """The hook for all runs of these sides, if they need one."""
    watch = NoDropout()
    for side in sides:
        side.run(arrays, Mode(hooks=[watch]))
    if not (watch.sites or watch.draws) and any(side.has_stand_in for side in sides):
        return []  # Any hook would keep the compiled code from running.
    # A packed batch has fewer values than a padded one, so with lengths their number is free.
    is_shared = any(dropout.draws < dropout.size for dropout, _, _ in watch.sites)
    return [FixedDropout(watch.draws_masks, not has_lengths, watch.draws_masks or is_shared)]
