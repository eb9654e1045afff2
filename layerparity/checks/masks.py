"""Which values are dropped together: single ones, whole channels or whole items.

Two masks at one rate can still differ in that, as plain dropout and stochastic depth do. So every
mask is held at "keep", but for the first random number of one mask. That one lies at the origin in
any axis order. What it changes in the outputs is the mask's footprint, and each footprint of one
side must be found on the other.

Only masks that may span several values are tried: those that a model draws in its own code, and
dropout that shares its mask. Plain dropout is tried only as a counterpart of those.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from layerparity.checks.dropout import MEDIAN, FixedDropout
from parity_core.arrays import Array, Arrays, is_float
from parity_core.gaps import Gap
from parity_core.noise import MARGIN
from parity_core.operations import Draw, Dropout, HeldDropout
from parity_core.pair import ROLES, Pair
from parity_core.side import Mode, Side

# Code may drop where its random number is low or where it is high, so both are tried.
EXTREMES = (1e-4, 1 - 1e-4)
# Two footprints are one if they differ by less than this share, beyond rounding.
SAME_WITHIN = 0.1


@dataclass(frozen=True)
class Mask:
    """`index` counts the masks of one run."""

    index: int
    shape: tuple[int, ...]
    layer: str | None
    line: str | None
    is_dropout: bool
    may_span: bool


@dataclass(frozen=True)
class Unmatched:
    """A mask of the side `role`, and the other side's likeliest counterpart."""

    role: int
    mask: Mask
    nearest: Mask | None

    @property
    def gap(self) -> Gap:
        problem = (
            f"the {ROLES[self.role]} draws one of shape {self.mask.shape}, and no mask of the "
            f"{ROLES[1 - self.role]} drops the same values together"
        )
        return Gap("a random mask", problem=problem)


def unmatched_mask(pair: Pair, arrays: Arrays) -> Unmatched | None:
    sides = [_Footprints(side, arrays) for side in pair.sides]
    rounding = pair.precision.floor * _size(sides[0].kept) + _size(sides[0].kept - sides[1].kept)
    for role, (ours, theirs) in enumerate((sides, sides[::-1])):
        for mask in (each for each in ours.masks if each.may_span):
            candidates = sorted(theirs.masks, key=lambda other: _unlikeness(mask, other))
            for footprint in ours.of(mask):
                allowed = SAME_WITHIN * _size(footprint) + MARGIN * rounding
                others = (each for other in candidates for each in theirs.of(other))
                if _size(footprint) <= allowed:
                    continue
                if not any(_size(footprint - each) <= allowed for each in others):
                    by_place = min(
                        candidates, key=lambda o: abs(o.index - mask.index), default=None
                    )
                    return Unmatched(role, mask, by_place)
    return None


def _unlikeness(mask: Mask, other: Mask) -> tuple[bool, int]:
    return math.prod(mask.shape) != math.prod(other.shape), abs(mask.index - other.index)


def _size(values: Array) -> float:
    return float(np.linalg.norm(values))


class _Footprints:
    """Of one side. `kept` are its outputs with nothing dropped."""

    def __init__(self, side: Side, arrays: Arrays) -> None:
        self._side, self._arrays = side, arrays
        self.kept = self._run(hook := _OneDropped())
        self.masks = hook.masks
        self.of = cache(lambda mask: list(self._footprints(mask)))

    def _footprints(self, mask: Mask) -> Iterator[Array]:
        for number in EXTREMES[:1] if mask.is_dropout else EXTREMES:
            outputs = self._run(_OneDropped(mask.index, number))
            if outputs.shape == self.kept.shape:
                yield outputs - self.kept

    def _run(self, hook: "_OneDropped") -> Array:
        outputs = self._side.run(self._arrays, Mode(hooks=[hook]))
        floats = [y.astype(np.float64).ravel() for _, y in sorted(outputs.items()) if is_float(y)]
        return np.nan_to_num(np.concatenate([np.zeros(0), *floats]), posinf=0, neginf=0)


class _OneDropped(FixedDropout):
    """It lists a run's masks, and puts `number` first in the one that is `chosen`."""

    is_repeatable = False

    def __init__(self, chosen: int | None = None, number: float = MEDIAN) -> None:
        super().__init__(keeps=True, counts_draws=False)
        self.chosen, self.number = chosen, number
        self.masks: list[Mask] = []

    def dropout(self, dropout: Dropout) -> HeldDropout:
        held = super().dropout(dropout)
        if self._is_chosen(dropout, is_dropout=True, may_span=dropout.draws < dropout.size):
            return replace(held, mask=_filled(dropout.shape, first=0, rest=1))
        return held

    def draw(self, draw: Draw) -> Array | float:
        # One number for a whole call steers a branch, as in layer drop, and is no mask.
        if draw.shape and self._is_chosen(draw, is_dropout=False, may_span=True):
            return _filled(draw.shape, first=self.number, rest=MEDIAN)
        return MEDIAN

    def _is_chosen(self, draw: Draw, is_dropout: bool, may_span: bool) -> bool:
        layer = draw.call.path if draw.call else None
        line = next(iter(draw.lines()), None)
        self.masks.append(Mask(len(self.masks), draw.shape, layer, line, is_dropout, may_span))
        return self.masks[-1].index == self.chosen


def _filled(shape: tuple[int, ...], first: float, rest: float) -> Array:
    values = np.full(shape, rest, np.float32)
    values.reshape(-1)[:1] = first
    return values
