"""Whether a patch makes the driven run reach a value that only the fixed run had."""

import heapq
from enum import IntEnum

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.alignment import Alignment, Patches, replayed
from parity_core.graph.likeness import Content
from parity_core.graph.nodes import Node, Value, ancestors

# How many operations a trial computes, in all and after the first that takes a weight.
REACH, REACH_PAST_WEIGHTS = 40, 8


class Healing(IntEnum):
    NONE = 0
    # A later value agrees. But the two runs may only differ in when they apply a factor.
    PARTIAL = 1
    # So does one that has gone through a weight, or an output.
    FULL = 2


def healing(alignment: Alignment, patches: Patches, source: Value | None = None) -> Healing:
    """Agreement counts only once the patched value has met another, which fixes its layout, and
    only with a value that the fixed run makes from `source`, which the patch came from."""
    given = alignment.index.contents.get(source) if source else None
    nodes, lost = alignment.driven.nodes, set(alignment.lost)
    trial = {
        alignment.weights[key]: array
        for key, array in patches.weights.items()
        if key in alignment.weights
    }
    waiting = sorted(
        {index for index, _ in patches.edges} | {n.index for v in trial for n in v.users}
    )
    # For each new value: whether it has met another, and how many operations ago a weight.
    history: dict[Value, tuple[bool, int]] = {}
    sinks = alignment.failing_sinks
    best, budget, done = Healing.NONE, REACH, set()
    # A norm is blind to much of a sum, as in `x + x` or `x + 1`. So the sum itself must agree.
    starts_at_a_join = {_is_a_join(nodes[index]) for index, _ in patches.edges} == {True}
    while waiting and budget:
        node = nodes[heapq.heappop(waiting)]
        if node in done or (node not in lost and any(v.varies for v in node.inputs)):
            continue
        done.add(node)
        has_met, since = _history_of(node, history)
        reduces = node.computes and any(
            v.array.size < node.inputs[0].array.size for v in node.outputs
        )
        if since > REACH_PAST_WEIGHTS or (starts_at_a_join and not best and (since or reduces)):
            continue
        budget -= node.computes
        operands = alignment.operands(node, trial)
        operands = [
            patches.edges.get((node.index, slot), each) for slot, each in enumerate(operands)
        ]
        for index, array in enumerate(replayed(node, operands) or ()):
            value = node.outputs[index] if node.outputs else None
            is_first = (
                len(done) == 1
                and node.computes
                and given
                and value
                and given.array.size == array.size
            )
            if (
                is_first
                and given
                and given.is_like(Content(array, alignment.tolerance))
                and not _was_idle(alignment, node)
            ):
                return Healing.NONE  # As a ReLU does to what another ReLU has made.
            if any(s.driven is value and s.agrees(array, alignment.tolerance) for s in sinks):
                return Healing.FULL
            if has_met and node.computes and node in lost and _is_new(alignment, array, source):
                if since:
                    return Healing.FULL
                best = Healing.PARTIAL
            if value:
                trial[value], history[value] = array, (has_met, since)
                for user in value.users:
                    heapq.heappush(waiting, user.index)
    return best


def _is_a_join(node: Node) -> bool:
    """Of two signals, element by element, as where a residual is added."""
    shapes = [value.array.shape for _, value in node.data if value.varies and value.is_signal]
    return node.computes and shapes == [output.array.shape for output in node.outputs] * 2


def _was_idle(alignment: Alignment, node: Node) -> bool:
    result = alignment.array(node.outputs[0])
    return any(np.array_equal(result, operand) for operand in alignment.operands(node))  # type: ignore[arg-type]


def _history_of(node: Node, history: dict[Value, tuple[bool, int]]) -> tuple[bool, int]:
    before = [history[value] for value in node.inputs if value in history]
    partners = sum(value.array.size > 1 for _, value in node.data)
    has_met = any(met for met, _ in before) or (node.computes and partners > 1)
    since = max((count for _, count in before), default=0)
    takes_weight = node.computes and has_met and any(value.made_of for value in node.inputs)
    return has_met, since + node.computes if since else int(takes_weight)


def _is_new(alignment: Alignment, array: Array, source: Value | None) -> bool:
    content = Content(array, alignment.tolerance)
    if content.ends[0] == content.ends[1] in (0, 1):
        return False
    twins = [twin for twin in alignment.index.find(content) if not alignment.is_shared(twin)]
    if not twins or source is None:
        return bool(twins)
    given = alignment.index.contents.get(source)
    while source.node and not source.node.computes and len(source.node.data) == 1:
        source = source.node.data[0][1]
    makers = ancestors(
        twins,
        lambda value: (
            value is source
            or (alignment.is_shared(value) and bool(value.node and value.node.computes))
        ),
    )
    return any(source in node.inputs for node in makers) and not (given and given.is_like(content))
