"""A wrong mask, table or index is placed where it is made, not where it is used.

All three are *tables* here: tensors that do not follow the activations. The operation that applies
one is the first to give other activations, and yet it is right. So once the port's table is known
to be wrong, the blame goes back along the operations that make it.
"""

import numpy as np

from layerparity.diagnosis.branches import LOOKED_BACK, MASKED, PORT, REFERENCE, Branch, Branches
from layerparity.diagnosis.findings import Finding
from parity_core.arrays import Array
from parity_core.graph.alignment import Alignment
from parity_core.graph.nodes import Node, Value, ancestors
from parity_core.operations import LOOKUPS


def maker_of_a_wrong_table(
    alignment: Alignment, branches: Branches, finding: Finding
) -> Node | None:
    """For where the reference's culprit makes a table, and the port has none of its own."""
    wanted = finding.culprits[REFERENCE]
    if finding.culprits[PORT] or wanted is None or not _is_a_table(wanted.outputs[0]):
        return None
    port = branches.port
    if port.is_shared and not port.region.result.is_activation and not port.computing:
        return port.region.result.node  # It is right as far as it goes, and lacks its last step.
    makers = [node for node in ancestors(_tables(port)) if node.computes]
    for node in reversed(makers):
        if _take_the_same(alignment, node, wanted):
            return node
    return _first_that_differs(alignment, makers)


def maker_of_a_wrong_mask(
    alignment: Alignment, branches: Branches, finding: Finding
) -> Node | None:
    """For where the port's mask hides everything, or the two agree with the reference's mask."""
    culprit = finding.culprits[PORT]
    if culprit and not culprit.outputs[0].is_signal:  # It lies in the making of a mask already.
        return None
    wanted, mask = (next(filter(_is_a_mask, _tables(each)), None) for each in branches)
    port = branches.port
    if mask is None or mask is port.region.result:
        return None
    hides_everything = mask.array.max() < MASKED
    if not (hides_everything or (wanted and _agrees_with_the_mask(port, mask, wanted.array))):
        return None
    return _first_that_differs(alignment, [node for node in ancestors([mask]) if node.computes])


def _tables(branch: Branch) -> list[Value]:
    """Those that are applied at the cut. One that changes nothing lies before the branch."""
    if not branch.region.result.is_activation:
        return [branch.region.result]
    users = (*branch.idle, *branch.computing[:1])
    applying = (x for x in users if x.name not in LOOKUPS and x.outputs[0].is_activation)
    operands = (value for node in applying for _, value in node.data)
    return list(filter(_is_a_table, operands))


def _is_a_table(value: Value) -> bool:
    return value.array.size > 1 and not (value.is_activation or value.is_bare_weight)


def _is_a_mask(value: Value) -> bool:
    return not value.is_signal and len(np.unique(value.array)) <= 2


def _agrees_with_the_mask(port: Branch, own: Value, wanted: Array) -> bool:
    """Whether the port gives the reference's value once it has the reference's mask."""
    wider = port.reaching_back(LOOKED_BACK)
    shape = own.array.shape
    if not wider.region.can_run or wanted.ndim > len(shape):
        return False
    if any(n not in (1, m) for n, m in zip(wanted.shape[::-1], shape[::-1], strict=False)):
        return False
    # Either side may mark what is kept or what is hidden, and by any number.
    is_high, low, high = wanted == wanted.max(), own.array.min(), own.array.max()
    forms = (wanted, np.where(is_high, high, low), np.where(is_high, low, high))
    masks = (np.broadcast_to(form, shape).astype(own.array.dtype) for form in forms)
    return any(wider.agrees(wider.region.run(given={own: mask})) for mask in masks)


def _first_that_differs(alignment: Alignment, makers: list[Node]) -> Node | None:
    """Of those that take a table which both sides have. If the two make theirs in quite other
    ways there is none, and it is the last."""
    for node in makers:
        tables = [value for _, value in node.data if value.array.size > 1]
        is_fed_right = tables and all(_counterparts(alignment, value) for value in tables)
        if is_fed_right and not _counterparts(alignment, node.outputs[0]):
            return node
    return makers[-1] if makers else None


def _take_the_same(alignment: Alignment, node: Node, other: Node) -> bool:
    wanted = [value for _, value in other.data if value.array.size > 1]
    taken = {x for _, value in node.data for x in _counterparts(alignment, value)}
    return bool(wanted) and taken.issuperset(wanted)


def _counterparts(alignment: Alignment, value: Value) -> list[Value]:
    """In the other run. A mask of one number matches any constant, so sizes have to agree too."""
    others = alignment.matches.get(value) or [
        driven for driven, matches in alignment.matches.items() if value in matches
    ]
    return [other for other in others if other.array.size == value.array.size]
