"""The two sides agree inside and differ at the edges, which is what another padding does.

This is tried where a branch pads or slides a window. With a stride, another padding shifts every
window, so each branch is also tried with its own padding changed. It agrees inside if the other
side has every value of its middle position, and a good share of all its values.
"""

from collections.abc import Iterator

import numpy as np

from layerparity.diagnosis.branches import Branch, Branches
from layerparity.diagnosis.experiments import with_other_paddings
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.explaining.padding_fixes import padding_fix
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.listing import described
from parity_core.arrays import Array
from parity_core.graph.likeness import SORTABLE, Content
from parity_core.graph.nodes import Node
from parity_core.vocabulary import Op, groups, op_of

# Twice as many values come of another stride, and not of another padding.
LARGEST_SIZE_RATIO = 1.9
# No more distinct values than these may be found by chance: in number, and as a share of all.
CHANCE_COUNT, CHANCE_SHARE = 3, 1 / 8
# The window, and the padding before it.
MOST_OPERATIONS_NAMED = 2
_WITH_EDGES = groups.SLIDING_A_WINDOW | {Op.PAD}


def other_padding(clues: Clues) -> Finding | None:
    branches = clues.branches
    windows = [_windows_and_pads(branch) for branch in branches]
    is_too_coarse = branches.port.tolerance > SORTABLE
    if not any(windows) or is_too_coarse or not (seen := _agreement_inside(branches)):
        return None
    in_reference, in_port = map(_in_words, branches, windows)
    return Finding(
        "padding",
        f"{seen} away from the edges; the reference has {in_reference} and the port {in_port}",
        padding_fix(branches.reference),
        [nodes[0] if nodes else None for nodes in windows],
    )


def _windows_and_pads(branch: Branch) -> list[Node]:
    return [node for node in branch.region.nodes if op_of(node.name) in _WITH_EDGES]


def _in_words(branch: Branch, nodes: list[Node]) -> str:
    last_first = reversed(nodes[-MOST_OPERATIONS_NAMED:])
    words = dict.fromkeys(described(branch, node) for node in last_first)
    return " after ".join(words) or "code of its own"


def _agreement_inside(branches: Branches) -> str | None:
    """How it came about, in words."""
    for branch in branches:
        if _agrees_inside(branch.region.array, branch):
            return "the two agree"
        if any(_agrees_inside(result, branch) for result in with_other_paddings(branch)):
            return f"with the {branch.role}'s padding changed, the two agree"
    return None


def _agrees_inside(result: Array, branch: Branch) -> bool:
    smaller, larger = sorted((result.size, branch.other_array.size))
    if result.ndim < 2 or larger >= LARGEST_SIZE_RATIO * smaller:
        return False
    is_found = Content(result, branch.tolerance).found_in(branch.other_content)
    by_chance = max(CHANCE_COUNT, CHANCE_SHARE * np.unique(result).size)
    if np.unique(result[is_found]).size <= by_chance:
        return False
    return any(is_found[middle].all() for middle in _middles(result.shape))


def _middles(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """The middle position of every item and channel, with channels first and with channels last."""
    last = len(shape) - 1
    whole_axes = [(0, 1), (0, last)] if last > 1 else [(0,)]
    for whole in whole_axes:
        yield tuple(slice(None) if axis in whole else size // 2 for axis, size in enumerate(shape))
