"""The running statistics that a training step leaves."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from layerparity.checks.counterparts import Stored, matched, stored_in
from parity_core.arrays import Array, Arrays, Outputs
from parity_core.gaps import Gap, worst
from parity_core.layers.weights import STATISTICS
from parity_core.operations import Hook, LayerCall, Tensors
from parity_core.pair import Pair
from parity_core.side import Mode, Side


@dataclass(frozen=True)
class Match:
    """A statistic of each side. One is None if nothing there holds the values of the other."""

    name: str
    sides: tuple[Stored | None, Stored | None]


class StatisticsCheck:
    def __init__(self, pair: Pair, arrays: Arrays) -> None:
        self.pair, self.needed_bias = pair, False
        after: dict[Stored, Array] = {}
        # The same under one convention, so that fresh norms are paired by what they have seen.
        evidence: dict[Stored, Array] = {}
        stored = []
        for side in pair.sides:
            every = stored_in(side, pair.precision.arithmetic)
            stored.append([s for s in every if not s.slots[0].weight.is_trainable])
            after |= self._after(side, stored[-1], arrays, pair.mode())
            evidence |= self._as_if_biased(side, stored[-1], arrays, pair.mode())
        changed = {
            s
            for s, values in after.items()
            if s.role in STATISTICS or not np.array_equal(values, s.values)
        }
        pairs = [
            both
            for both in matched(stored[0], stored[1], evidence.__getitem__)
            if changed & set(both)
        ]
        paired = {each for both in pairs for each in both}
        ours, theirs = ([s for s in side if s in changed - paired] for side in stored)
        self.matches = [Match(_name(a), (a, b)) for a, b in pairs]
        for a in ours:
            b = next(
                (b for b in theirs if (b.role, b.values.size) == (a.role, a.values.size)), None
            )
            theirs = [other for other in theirs if other is not b]
            self.matches.append(Match(_name(a), (a, b)))
        self.matches += [Match(f"{_name(b)} in the port", (None, b)) for b in theirs]

    def gaps(self, arrays: Arrays) -> list[Gap]:
        gaps = self._gaps(arrays, biased=self.needed_bias)
        conventions = (
            {s.layer.stores_unbiased_variance for s in m.sides if s} for m in self.matches
        )
        if not worst(gaps).ok and any(len(each) > 1 for each in conventions):
            # torch stores an unbiased variance and Keras 3 a biased one, and neither has a switch.
            again = self._gaps(arrays, biased=not self.needed_bias)  # Only the order is learned.
            plain, biased = (again, gaps) if self.needed_bias else (gaps, again)
            self.needed_bias |= worst(biased).ok
            return [new if new.ok else old for old, new in zip(plain, biased, strict=True)]
        return gaps

    def _gaps(self, arrays: Arrays, biased: bool) -> list[Gap]:
        def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
            own = {m.name: s for m in self.matches if (s := m.sides[side is self.pair.port])}
            step = self._as_if_biased if biased else self._after
            after = step(side, list(own.values()), given, mode)
            return {name: after[stored] for name, stored in own.items()}

        return self.pair.judge(view)(arrays) if self.matches else []

    def _as_if_biased(
        self, side: Side, stored: list[Stored], arrays: Arrays, mode: Mode
    ) -> dict[Stored, Array]:
        if not any(each.layer.stores_unbiased_variance for each in stored):
            return self._after(side, stored, arrays, mode)
        sizes = _OutputSizes()
        after = self._after(side, stored, arrays, replace(mode, hooks=(*mode.hooks, sizes)))
        if side.has_stand_in:  # Counting took a hook, and so ran other code.
            after = self._after(side, stored, arrays, mode)
        return {each: _biased(each, after[each], sizes.of[each.layer.path]) for each in stored}

    @staticmethod
    def _after(side: Side, stored: list[Stored], arrays: Arrays, mode: Mode) -> dict[Stored, Array]:
        values = side.state_after(arrays, [each.slots[0].weight for each in stored], mode)
        return {s: s.slots[0].arrange(v).ravel() for s, v in zip(stored, values, strict=True)}


class _OutputSizes(Hook):
    def __init__(self) -> None:
        self.of: dict[str, list[int]] = defaultdict(list)

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        self.of[call.path] += [int(np.prod(tuple(getattr(y, "shape", ())))) for y in outputs[:1]]


def _biased(stored: Stored, after: Array, sizes: list[int]) -> Array:
    momentum = stored.layer.settings.get("momentum")
    if not (sizes and stored.role == "variance" and stored.layer.stores_unbiased_variance):
        return after
    added = after - (momentum or 0) ** len(sizes) * stored.values
    return (after - added / max(sizes[0] // after.size, 1)).astype(after.dtype)


def _name(stored: Stored) -> str:
    return f"the stored {stored.role} of {stored.layer.path!r}"
