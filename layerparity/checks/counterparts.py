"""Which stored tensor of the port is which of the reference's. Equal values tell."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Layer, Slot
from parity_core.rounding import FLOAT32, Precision
from parity_core.side import Side


@dataclass(frozen=True, eq=False)
class Stored:
    """One tensor in the neutral layout. Several slots add up to it."""

    layer: Layer
    role: str
    slots: Sequence[Slot]
    # The coarser of the two sides'.
    precision: Precision = FLOAT32

    @cached_property
    def values(self) -> Array:
        return np.sum([s.arrange(s.weight.read()) for s in self.slots], axis=0).ravel()

    @cached_property
    def comparable(self) -> Array:
        """Its values as a side in half precision holds them."""
        values = self.values.astype(np.promote_types(self.values.dtype, np.float32), copy=False)
        return self.precision.rounded(values) if self.precision.is_coarse else values

    @cached_property
    def in_order(self) -> Array:
        return np.sort(self.comparable)


def stored_in(side: Side, precision: Precision) -> list[Stored]:
    found, seen = [], set[int]()
    for layer in side.layers():
        known = [
            Stored(layer, r, unit.slots_for(r), precision)
            for unit in layer.units
            for r in unit.roles
        ]
        covered = {slot.weight.key for each in known for slot in each.slots}
        raw = (w for w in layer.weights if w.key not in covered and w.saved)
        known += [Stored(layer, w.own_name, [Slot(w.own_name, w)], precision) for w in raw]
        found += [each for each in known if each.slots[0].weight.key not in seen]  # Tied ones once.
        seen |= {weight.key for weight in layer.weights}
    return found


def same_values(a: Array, b: Array) -> bool:
    """Of sorted arrays. Not exact, since a merged bias may have been summed in another type."""
    return a.size == b.size and all(
        np.allclose(a[part], b[part], rtol=1e-6, atol=0) for part in (slice(2), slice(None))
    )


def matched(
    ours: Sequence[Stored], theirs: Sequence[Stored], evidence: Callable[[Stored], Array]
) -> list[tuple[Stored, Stored]]:
    """Fresh biases are all zero, so among equals the nearest `evidence` decides."""
    rivals = [(a, b) for a in ours for b in theirs if a.values.size == b.values.size]
    rivals = [(a, b) for a, b in rivals if same_values(a.in_order, b.in_order)]
    counts = Counter(each for rival in rivals for each in rival)
    sorted_evidence = cache(lambda each: np.sort(evidence(each).astype(np.float64), axis=None))

    def distance(rival: tuple[Stored, Stored]) -> tuple[float, bool]:
        a, b = rival
        if counts[a] == counts[b] == 1:
            return 0.0, False
        x, y = np.nan_to_num(sorted_evidence(a)), np.nan_to_num(sorted_evidence(b))
        return float(np.abs(x - y).max(initial=0)), a.role != b.role

    pairs, taken = {}, set()
    for a, b in sorted(rivals, key=distance):
        if a not in pairs and b not in taken:
            pairs[a] = b
            taken.add(b)
    return [(a, pairs[a]) for a in ours if a in pairs]
