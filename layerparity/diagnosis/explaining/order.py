"""The two sides hold the same values in another order.

On each side, the culprit is the move that does the most to the order. The finding is confirmed if
such a move is seen or a cure was found. Otherwise the order went wrong somewhere before, and the
port's earlier moves are tried.
"""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from layerparity.diagnosis.branches import Branch, Branches, stock_call
from layerparity.diagnosis.experiments import earlier_move
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.explaining.cures import finding_from
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.listing import described
from parity_core.graph.layouts import layouts
from parity_core.graph.likeness import SORTABLE
from parity_core.graph.nodes import Node

_FIX = "reorder the port's values as the reference does, transposing before any reshape"


class _Reordering(IntEnum):
    """How much a move does to the order."""

    NONE = 0
    TRANSPOSES = 1
    MERGES_OR_SPLITS = 2
    SHUFFLES = 3


def other_order(clues: Clues) -> Finding | None:
    branches, cured = clues.branches, clues.cured
    reference, port = branches
    if port.wanted is None or not port.is_like_the_other(port.region.array):
        return None
    if cured and (cured.cause == "padding" or reference.computing or port.computing):
        return cured  # More is done here than to move values.
    moves = [_chief_move(branch) for branch in branches]
    if port.tolerance > SORTABLE and not all(moves):  # Coarse values are alike too easily.
        return None
    evidence = _evidence(branches, moves)
    if cured is None and not any(moves):
        cures = [None, earlier_move(port)]
        if earlier := finding_from(branches, cures):
            return replace(earlier, cause="flatten-order")
    if cured is None:
        return Finding("flatten-order", evidence, _FIX, moves, confirmed=any(moves))
    culprits = [node or move for node, move in zip(clues.cured_at, moves, strict=True)]
    return Finding("flatten-order", evidence, cured.fix, culprits)


def _evidence(branches: Branches, moves: list[Node | None]) -> str:
    if any(moves):
        in_reference, in_port = (
            described(branch, move) if move else "nothing"
            for branch, move in zip(branches, moves, strict=True)
        )
        return (
            "the same values arrive in another order, which the reference makes with "
            f"{in_reference} and the port with {in_port}; in one order the two agree"
        )
    if user := branches.port.region.user:
        return f"the same values reach {described(branches.port, user)} in another order"
    return "the same values are returned in another order"


def _chief_move(branch: Branch) -> Node | None:
    moves = [node for node in branch.region.nodes if node.outputs and node.data]
    if next_layer := stock_call(branch.region.user):  # Its own moves are not the user's.
        moves = [node for node in moves if node.call is not next_layer]
    chief = max(moves, key=_reordering, default=None)
    return chief if chief and _reordering(chief) is not _Reordering.NONE else None


def _reordering(node: Node) -> _Reordering:
    _, operand = node.data[0]
    before, after = operand.array, node.outputs[0].array
    orders = layouts(before.shape, after.shape)
    if not any(np.array_equal(before.ravel()[order], after) for order in orders):
        return _Reordering.SHUFFLES
    if sorted(before.squeeze().shape) != sorted(after.squeeze().shape):
        return _Reordering.MERGES_OR_SPLITS
    if not np.array_equal(before.ravel(), after.ravel()):
        return _Reordering.TRANSPOSES
    return _Reordering.NONE
