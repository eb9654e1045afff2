"""Training mode without chance: two frameworks can never draw the same masks."""

import math
from collections.abc import Sequence

from parity_core.arrays import Arrays
from parity_core.operations import Dropout, Hook
from parity_core.side import Mode, Side


class FixedDropout(Hook):
    """Each dropout becomes a bend at zero, as steep as its rate, kind and size make it.

    Like dropout, a bend commutes with ReLU, a scale and a reshape, and with little else. So two
    sides agree if they drop alike, in places that are equivalent. Where a side draws its own masks,
    which can only be held at "keep", every dropout `keeps` all of its values as well.
    """

    def __init__(self, keeps: bool, counts_draws: bool) -> None:
        self.keeps, self.counts_draws = keeps, counts_draws

    def dropout(self, dropout: Dropout) -> tuple[float, float]:
        rate, draws = dropout.rate, max(dropout.draws, 1)
        if self.keeps:
            return (1 / (1 - rate),) * 2 if rate < 1 else (0.0, 0.0)
        kind = math.log2(max(dropout.size, 1) / draws) + self.counts_draws * math.log2(draws) / 4
        return 1 - rate / 2, 1 + rate * (1 + kind / 16)

    def draw(self, shape: tuple[int, ...]) -> bool:
        return True


class NoDropout(FixedDropout):
    """It also notes where a run would have dropped values, and whether it draws masks itself."""

    def __init__(self) -> None:
        self.sites: list[tuple[Dropout, tuple[str, ...], float]] = []
        self.draws_masks = False

    def dropout(self, dropout: Dropout) -> tuple[float, float]:
        positive = dropout.values().astype("float64").clip(0)
        self.sites.append((dropout, dropout.lines(), float((positive**2).sum())))
        return 1.0, 1.0

    def draw(self, shape: tuple[int, ...]) -> bool:
        self.draws_masks |= bool(shape)
        return True


def fixed_dropout(sides: Sequence[Side], arrays: Arrays, has_lengths: bool) -> FixedDropout:
    """A packed batch has fewer values than a padded one, so with lengths their number is free."""
    watch = NoDropout()
    for side in sides:
        side.run(arrays, Mode(hooks=[watch]))
    return FixedDropout(keeps=watch.draws_masks, counts_draws=not has_lengths)
