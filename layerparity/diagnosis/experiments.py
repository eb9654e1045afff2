"""Changing one thing in a branch at a time, until the other side's value appears.

Only the branch's region is computed again, so an experiment is cheap. They are tried from the most
exact to the most sweeping: another choice for an argument, another number for a constant, an
inverted mask, another operation, and two operands exchanged. The first that works is the cure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

from layerparity.diagnosis.branches import REFERENCE, Branch
from layerparity.diagnosis.fitting import fitted_number
from layerparity.diagnosis.knobs import Knob, knobs_of
from layerparity.diagnosis.operators import INVERTED, LEFT_OUT, other_operators
from parity_core.arrays import Array
from parity_core.graph.nodes import Node, Value

# These bound the cost. A larger region is tried at both of its ends only.
MOST_NODES, MOST_EXCHANGES = 60, 60


@dataclass(frozen=True)
class Cure:
    """With `what` of `node` as `new` in place of `old`, the region gives the other side's value."""

    node: Node
    what: str
    old: Any
    new: Any
    knob: Knob | None = None

    @property
    def is_exchange(self) -> bool:
        """Whether `old` and `new` are two operands, which change places."""
        return isinstance(self.old, Value)


def find_cure(branch: Branch, likely: Sequence[float]) -> Cure | None:
    """`likely` are numbers to try before any is fitted: those that the other side uses."""
    if not branch.region.can_run:
        return None
    nodes = _nodes_to_try(branch)
    knobs = [knob for node in nodes for knob in knobs_of(node, branch.region.operands(node))]
    # A number that the other side has too is most likely right, as in `x / scale` for `x * scale`.
    in_both = [
        knob for knob in knobs if knob.is_number and np.isclose(knob.value, likely, atol=0).any()
    ]
    cures = chain(
        _other_choices(branch, knobs),
        _other_numbers(branch, [knob for knob in knobs if knob not in in_both], likely),
        _inverted_masks(branch),
        _other_operations(branch, nodes),
        _other_numbers(branch, in_both, likely),
        _exchanged_operands(branch),
    )
    return next(cures, None)


def earlier_move(branch: Branch) -> Cure | None:
    """Values count as shared in any order, so a wrong move may lie before the last shared ones."""
    wider = branch.reaching_back(MOST_NODES)
    moves = (node for node in reversed(wider.region.nodes) if not node.computes)
    knobs = [knob for node in moves for knob in knobs_of(node, wider.region.operands(node))]
    return next(_other_choices(wider, knobs), None) if wider.region.can_run else None


def with_other_paddings(branch: Branch) -> Iterator[Array]:
    """The region's result with each of its paddings changed, in each way."""
    region = branch.region
    nodes = (node for node in region.nodes[:MOST_NODES] if node.replay)
    knobs = (knob for node in nodes for knob in knobs_of(node, region.operands(node)))
    for knob in (knob for knob in knobs if knob.is_padding):
        for value in knob.choices:
            if (result := _result_with(branch, knob, value)) is not None:
                yield result


def _nodes_to_try(branch: Branch) -> list[Node]:
    # The steps of a recurrent layer are many, and its settings are compared as such.
    layers = ((node, branch.layer(node.call)) for node in branch.region.nodes)
    nodes = [node for node, layer in layers if not (layer and layer.kind.is_recurrent)]
    if len(nodes) <= MOST_NODES:
        return nodes
    half = MOST_NODES // 2
    return nodes[:half] + nodes[-half:]


def _result_with(branch: Branch, knob: Knob, value: Any) -> Array | None:
    return branch.region.run({knob.node: knob.set_to(value)})


def _turned(knob: Knob, value: Any) -> Cure:
    return Cure(knob.node, knob.name, knob.value, value, knob)


def _other_choices(branch: Branch, knobs: Sequence[Knob]) -> Iterator[Cure]:
    for knob in knobs:
        for value in knob.choices:
            if branch.agrees(_result_with(branch, knob, value)):
                yield _turned(knob, value)


def _other_numbers(
    branch: Branch, knobs: Sequence[Knob], likely: Sequence[float]
) -> Iterator[Cure]:
    numeric = [knob for knob in knobs if knob.is_number]
    # An epsilon first, since a faint fault in it can pass for a factor.
    for knob in sorted(numeric, key=lambda knob: not knob.is_epsilon):
        result_with = partial(_result_with, branch, knob)
        for value in dict.fromkeys(likely):
            if value != knob.value and branch.agrees(result_with(value)):
                yield _turned(knob, value)
        if (fitted := fitted_number(branch, knob.value, result_with)) is not None:
            yield _turned(knob, fitted)


def _inverted_masks(branch: Branch) -> Iterator[Cure]:
    region = branch.region
    for value in region.entering():
        mask = region.arrays[value]
        if mask is None or mask.dtype != bool:
            continue
        if branch.agrees(region.run(given={value: ~mask})):
            yield Cure(_first_user(branch, value), "the mask", None, INVERTED)


def _other_operations(branch: Branch, nodes: Sequence[Node]) -> Iterator[Cure]:
    trials = [(node, name, change) for node in nodes for name, change in other_operators(node)]
    if branch.side == REFERENCE:
        # That the port lacks a step, such as masking, says more than how to make a mask all true.
        trials.sort(key=lambda trial: not _leaves_out_a_step(trial[0], trial[1]))
    for node, name, change in trials:
        if branch.agrees(branch.region.run({node: change})):
            yield Cure(node, "the operation", node.name, name)


def _leaves_out_a_step(node: Node, replacement: str) -> bool:
    return replacement == LEFT_OUT and node.outputs[0].is_signal


def _exchanged_operands(branch: Branch) -> Iterator[Cure]:
    region = branch.region
    entering = ((value, region.arrays[value]) for value in region.entering())
    operands = [(value, array) for value, array in entering if array is not None and array.size > 1]
    for (first, a), (second, b) in islice(combinations(operands, 2), MOST_EXCHANGES):
        are_alike = a.shape == b.shape and a.dtype == b.dtype
        if are_alike and branch.agrees(region.run(given={first: b, second: a})):
            yield Cure(_first_user(branch, first, second), "two operands", first, second)


def _first_user(branch: Branch, *values: Value) -> Node:
    return next(node for node in branch.region.nodes if any(v in node.inputs for v in values))
