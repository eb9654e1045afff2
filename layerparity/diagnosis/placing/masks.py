"""A wrong mask is placed where it is made, not where it is used.

The operation that applies a mask is the first to give other values, and yet it is right. So if both
sides apply a mask at the cut, and the two masks hide other things, the blame goes back along the
port's mask to its first value that the reference does not have.
"""

import numpy as np

from layerparity.diagnosis.branches import MASKED, Branch, Branches
from parity_core.arrays import Array
from parity_core.graph.alignment import Alignment
from parity_core.graph.nodes import Node, Value
from parity_core.operations import LOOKUPS


def maker_of_a_wrong_mask(
    alignment: Alignment, branches: Branches, culprit: Node | None
) -> Node | None:
    """`culprit` is the port's."""
    if culprit and not culprit.outputs[0].is_signal:  # It lies in the making of a mask already.
        return None
    wanted, mask = map(_first_mask, branches)
    if mask is None:
        return None
    hides_everything = mask.array.max() < MASKED
    if not hides_everything and (wanted is None or _hide_alike(wanted.array, mask.array)):
        return None
    maker = None
    while mask and mask.node and not _is_in_both(alignment, mask):
        maker = mask.node if mask.node.computes else maker
        earlier = [value for _, value in mask.node.data if value.array.size > 1]
        mask = earlier[0] if len(earlier) == 1 else None
    return maker


def _first_mask(branch: Branch) -> Value | None:
    """One that hides nothing leaves the values shared, and so lies before the branch."""
    for node in (*branch.idle, *branch.computing[:1]):
        if node.name not in LOOKUPS and node.outputs[0].is_activation:
            for _, value in node.data:
                if _is_a_mask(value):
                    return value
    return None


def _is_a_mask(value: Value) -> bool:
    return not value.is_signal and value.array.size > 1 and len(np.unique(value.array)) <= 2


def _hide_alike(one: Array, other: Array) -> bool:
    """Either may mark what is kept or what is hidden, by any number."""
    shares = [float(np.mean(mask == mask.max())) for mask in (one, other)]
    if shares == [1, 1]:  # Each is one number, which must change nothing.
        return float(other.max()) in (0, 1)
    return bool(np.isclose(shares[0], [shares[1], 1 - shares[1]]).any())


def _is_in_both(alignment: Alignment, value: Value) -> bool:
    """A mask of one number matches any constant, so its size has to agree too."""
    others = alignment.matches.get(value) or [
        driven for driven, matches in alignment.matches.items() if value in matches
    ]
    return any(other.array.size == value.array.size for other in others)
