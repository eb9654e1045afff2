"""Which stored tensor of the port is which of the reference's. Equal values tell.

A port that is being checked has been filled already, so names need not be trusted. Two tensors may
be counterparts if they hold the same values in any order. That leaves ties, since fresh biases are
all zero and fresh scales all one. The caller settles those with *evidence* that differs from layer
to layer, such as each tensor's gradient.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.layers.matching import SAME_WITHIN, one_to_one, same_values
from parity_core.layers.tensors import StoredTensor, stored_tensors
from parity_core.rounding import Precision
from parity_core.side import Side

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FilledTensor(StoredTensor):
    """A stored tensor that is known by the values that it holds."""

    # That of a raw tensor is its weight's own name.
    role: str
    # The coarser of the two sides'.
    precision: Precision

    @property
    def values(self) -> Array:
        """Flat. They are read anew each time, since copies of every weight would fill memory."""
        return self.read().ravel()

    @cached_property
    def ends(self) -> Array:
        """Its least and greatest value, which tell most tensors apart."""
        values = self.read()
        if self.precision.is_coarse or values.dtype != np.float32:
            values = self.comparable
        return np.array([values.min(), values.max()]) if values.size else np.zeros(2)

    @property
    def comparable(self) -> Array:
        """Its values as a side in half precision holds them."""
        values = self.values.astype(np.promote_types(self.values.dtype, np.float32), copy=False)
        return self.precision.rounded(values) if self.precision.is_coarse else values

    @property
    def in_order(self) -> Array:
        return np.sort(self.comparable)

    def lies_as(self, other: "FilledTensor") -> bool:
        """Whether the two hold the very same values, place by place."""
        if self.shape == other.shape and np.array_equal(self.read(), other.read()):
            return True
        return np.array_equal(self.comparable, other.comparable)


def filled_tensors(side: Side, precision: Precision) -> list[FilledTensor]:
    """Less the raw ones that no checkpoint saves, such as a cached mask."""
    return [
        FilledTensor(
            each.layer, each.unit, each.role or each.weight.own_name, each.slots, precision
        )
        for each in stored_tensors(side.layers())
        if each.role or each.weight.saved
    ]


def matched(
    ours: Sequence[FilledTensor],
    theirs: Sequence[FilledTensor],
    evidence: Callable[[FilledTensor], Array],
) -> list[tuple[FilledTensor, FilledTensor]]:
    """The pairs, in the order of `ours`. Among equals, the nearest `evidence` decides."""
    possible = list(_with_the_same_values(ours, theirs))
    options = Counter(tensor for pair in possible for tensor in pair)

    @cache
    def sorted_evidence(tensor: FilledTensor) -> Array:
        return np.nan_to_num(np.sort(evidence(tensor).astype(np.float64), axis=None))

    def doubt(pair: tuple[FilledTensor, FilledTensor]) -> tuple[float, bool]:
        a, b = pair
        if options[a] == options[b] == 1:
            return 0.0, False
        distance = float(np.abs(sorted_evidence(a) - sorted_evidence(b)).max(initial=0))
        return distance, a.role != b.role

    chosen = one_to_one(sorted(possible, key=doubt))
    pairs = [(a, chosen[a]) for a in ours if a in chosen]
    for a, b in pairs:
        if options[a] > 1 or options[b] > 1:
            log.info(
                "%s is paired with %s, which behaves most like it of several with its values.",
                a.weight.name,
                b.weight.name,
            )
    return pairs


def _with_the_same_values(
    ours: Sequence[FilledTensor], theirs: Sequence[FilledTensor]
) -> Iterator[tuple[FilledTensor, FilledTensor]]:
    """In any order. Sorting is the last resort."""
    sizes = np.array([b.size for b in theirs])
    ends = np.array([b.ends for b in theirs]).reshape(-1, 2)
    for a in ours:
        is_near = (sizes == a.size) & np.isclose(a.ends, ends, rtol=SAME_WITHIN, atol=0).all(axis=1)
        for b in (theirs[index] for index in np.flatnonzero(is_near).tolist()):
            is_constant = a.ends[0] == a.ends[1] and b.ends[0] == b.ends[1]
            if is_constant or a.lies_as(b) or same_values(a.in_order, b.in_order):
                yield a, b
