"""Which stored tensor of the port is which of the reference's. Equal values tell.

A port that is being checked has been filled already, so names need not be trusted. Two tensors may
be counterparts if they hold the same values in any order. That leaves ties, since fresh biases are
all zero and fresh scales all one. The caller settles those with *evidence* that differs from layer
to layer, such as each tensor's gradient.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.layers.matching import one_to_one, same_values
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

    @cached_property
    def values(self) -> Array:
        """A flat copy, which a training step does not change."""
        return self.read().flatten()

    @cached_property
    def comparable(self) -> Array:
        """Its values as a side in half precision holds them."""
        values = self.values.astype(np.promote_types(self.values.dtype, np.float32), copy=False)
        return self.precision.rounded(values) if self.precision.is_coarse else values

    @cached_property
    def in_order(self) -> Array:
        return np.sort(self.comparable)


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
    same_size = [(a, b) for a in ours for b in theirs if a.values.size == b.values.size]
    possible = [(a, b) for a, b in same_size if same_values(a.in_order, b.in_order)]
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
