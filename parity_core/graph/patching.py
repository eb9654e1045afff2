"""Activation patching: whether a patch makes the driven run agree with the fixed run again.

The driven run is given the patch on trial, and the lost nodes downstream of it are computed in run
order, for a short way. The patch works if one of them gives a failing output its right value, or
gives a value that so far only the fixed run had.

A patch comes from the fixed run, so it is easy to agree with that run for no good reason. Most of
this file rules that out. An inner value counts only if:

1. The patch has been combined with another tensor on the way. Values match in any order, so until
   then a wrong layout would agree too.
2. The fixed run makes it from the value that the patch came from, and it is not that value again.
3. It is not all zeros or all ones, which any two runs may hold.

Two sorts of operation forget what they were given, and so would agree on a wrong patch. If the
first one returns the patch as it came, the trial fails. And a patch of a residual sum has to agree
before the next norm or weight.
"""

import heapq
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.alignment import Alignment, Patches, patched, replayed
from parity_core.graph.likeness import Content
from parity_core.graph.nodes import Node, Value, ancestors

# A trial computes this many operations: enough for attention or a norm that is written out.
REACH = 40
# And this many from the first that takes a weight: enough for its bias and its activation.
REACH_PAST_WEIGHTS = 8


class Recovery(IntEnum):
    """How well a patch works."""

    NONE = 0
    # A later value agrees. But the two runs may only differ in when they apply a factor.
    PARTIAL = 1
    # So does one that has gone through a weight, or an output.
    FULL = 2


def try_patches(alignment: Alignment, patches: Patches, source: Value | None = None) -> Recovery:
    """`source` is the fixed run's value that they came from. The alignment is not changed."""
    return _Trial(alignment, patches, source).run()


class _Progress(NamedTuple):
    """What a patch has gone through on its way to some node, that node included."""

    # Whether it has been combined with another tensor, which fixes its layout.
    is_combined: bool
    # How many operations have computed on it, from the first that took a weight. 0 before that.
    steps_past_weights: int


class _Trial:
    def __init__(self, alignment: Alignment, patches: Patches, source: Value | None) -> None:
        self.alignment, self.patches, self.source = alignment, patches, source
        self._lost = set(alignment.lost_driven)
        # The values that the patches have changed so far.
        self._arrays = alignment.weights_in(patches)
        self._progress: dict[Value, _Progress] = {}
        patched_nodes = {index for index, _ in patches.edges}
        weight_users = {user.index for weight in self._arrays for user in weight.users}
        # A heap of the indices of the nodes that are still to be computed.
        self._waiting = sorted(patched_nodes | weight_users)
        self._starts_at_a_join = bool(patched_nodes) and all(
            _is_a_join(alignment.driven.nodes[index]) for index in patched_nodes
        )

    def run(self) -> Recovery:
        best, computed = Recovery.NONE, 0
        for position, node in enumerate(self._downstream()):
            progress = self._progress_at(node)
            if self._is_out_of_reach(node, progress, best):
                continue
            for value, array in self._results_of(node):
                if position == 0 and value and self._returns_the_patch(node, array):
                    return Recovery.NONE
                best = max(best, self._agreement(node, value, array, progress))
                if best is Recovery.FULL:
                    return best
                if value:
                    self._pass_on(value, array, progress)
            if node.computes:
                computed += 1
            if computed == REACH:
                break
        return best

    def _downstream(self) -> Iterator[Node]:
        """Each node that a change has reached, if it is lost or only prepares weights."""
        seen: set[Node] = set()
        while self._waiting:
            node = self.alignment.driven.nodes[heapq.heappop(self._waiting)]
            matters = node in self._lost or not any(value.varies for value in node.inputs)
            if matters and node not in seen:
                seen.add(node)
                yield node

    def _progress_at(self, node: Node) -> _Progress:
        before = [self._progress[value] for value in node.inputs if value in self._progress]
        is_combined = any(each.is_combined for each in before)
        steps = max((each.steps_past_weights for each in before), default=0)
        if node.computes:
            tensors = [value for _, value in node.data if value.array.size > 1]
            is_combined = is_combined or len(tensors) > 1
            if steps or (is_combined and node.applies_weights):
                steps += 1
        return _Progress(is_combined, steps)

    def _is_out_of_reach(self, node: Node, progress: _Progress, best: Recovery) -> bool:
        if self._starts_at_a_join and best is Recovery.NONE:
            # A norm is blind to much of a sum, as in `x + x` or `x + 1`, so the sum must agree.
            return progress.steps_past_weights > 0 or _reduces(node)
        return progress.steps_past_weights > REACH_PAST_WEIGHTS

    def _results_of(self, node: Node) -> list[tuple[Value | None, Array]]:
        """Each with the output that it stands for. A node that raised when traced has none."""
        operands = patched(node, self.alignment.operands(node, self._arrays), self.patches.edges)
        results = replayed(node, operands)
        if results is None:
            return []
        if not node.outputs:
            return [(None, array) for array in results]
        return list(zip(node.outputs, results, strict=True))

    def _pass_on(self, value: Value, array: Array, progress: _Progress) -> None:
        self._arrays[value] = array
        self._progress[value] = progress
        for user in value.users:
            heapq.heappush(self._waiting, user.index)

    def _agreement(
        self, node: Node, value: Value | None, array: Array, progress: _Progress
    ) -> Recovery:
        for sink in self.alignment.failing_sinks:
            if sink.driven is value and sink.agrees(array, self.alignment.tolerance):
                return Recovery.FULL
        may_count = progress.is_combined and node.computes and node in self._lost
        if not (may_count and self._is_newly_shared(array)):
            return Recovery.NONE
        return Recovery.FULL if progress.steps_past_weights else Recovery.PARTIAL

    def _is_newly_shared(self, array: Array) -> bool:
        alignment = self.alignment
        content = Content(array, alignment.tolerance)
        if content.ends in ((0, 0), (1, 1)):
            return False
        matches = [each for each in alignment.index.find(content) if not alignment.is_shared(each)]
        if not matches:
            return False
        if self.source is None:
            return True
        return self._are_made_from(matches, self.source) and not self._is_the_patch(content)

    def _are_made_from(self, matches: list[Value], source: Value) -> bool:
        """Whether the fixed run gets from `source` to any of them, past no shared result."""
        start = source.before_moves()
        between = ancestors(
            matches, stop=lambda value: value is start or self.alignment.is_shared_result(value)
        )
        return any(start in node.inputs for node in between)

    def _returns_the_patch(self, node: Node, result: Array) -> bool:
        """As a ReLU does with what another ReLU has made. An operation that changed nothing
        before the patch either, such as a factor of 1, does not count."""
        if not (node.computes and self.source and self.source.array.size == result.size):
            return False
        if not self._is_the_patch(Content(result, self.alignment.tolerance)):
            return False
        old_result = self.alignment.array(node.outputs[0])
        old_operands = self.alignment.operands(node)
        return not any(np.array_equal(old_result, each) for each in old_operands)  # type: ignore[arg-type]

    def _is_the_patch(self, content: Content) -> bool:
        patch = self.alignment.index.contents.get(self.source) if self.source else None
        return patch is not None and patch.is_like(content)


def _is_a_join(node: Node) -> bool:
    """Of two activations, element by element, as where a residual is added."""
    operand_shapes = [value.array.shape for _, value in node.data if value.is_activation]
    result_shapes = [value.array.shape for value in node.outputs]
    return node.computes and operand_shapes == [*result_shapes, *result_shapes]


def _reduces(node: Node) -> bool:
    """As the mean does with which a norm begins."""
    return node.computes and any(y.array.size < node.inputs[0].array.size for y in node.outputs)
