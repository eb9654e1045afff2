"""The values that two runs have in common, and the nodes that lie past them.

A value is *shared* if the other run has one with the same content. Walk back from an output that
differs, and stop at each shared value: the nodes on the way are *lost*. The cause of the difference
is among the earliest of them, and the rest only inherit it.

Diagnosis and the transfer of weights both align two runs in this way. They differ in what they do
next: `Alignment` patches one run in place, and a transfer runs it again on other weights.
"""

from collections.abc import Iterable, Mapping, Sequence

from parity_core.graph.likeness import Content, Index
from parity_core.graph.nodes import Node, Value, ancestors


class SharedValues:
    """It holds values of both runs."""

    def __init__(self, matches: Mapping[Value, Sequence[Value]]) -> None:
        # For each value of one run, those of the other run that are like it.
        self.matches = matches
        self._values: set[Value] = set()
        for value, others in matches.items():
            if others:
                self.add([value, *others])

    @classmethod
    def between(cls, values: Iterable[Value], others: Index) -> "SharedValues":
        """Of two runs just as they were traced."""
        return cls({value: others.find(Content(value.array, others.tolerance)) for value in values})

    def __contains__(self, value: Value) -> bool:
        return value in self._values

    def add(self, values: Iterable[Value]) -> None:
        self._values.update(values)

    def lost_before(self, ends: Iterable[Value]) -> list[Node]:
        """The nodes from which one of `ends` is reached past no shared value, in run order."""
        return ancestors(ends, stop=self.__contains__)


def earliest(lost: Sequence[Node], depth: int) -> list[Node]:
    """The lost nodes that have at most `depth` other lost layers with weights before them."""
    layers_up_to: dict[Node, set[object]] = {}
    for node in lost:
        layers: set[object] = set()
        for _, operand in node.data:
            if operand.node in layers_up_to:
                layers |= layers_up_to[operand.node]
        if node.applies_weights and any(operand.varies for operand in node.inputs):
            # A stock layer counts once, though it may add its bias in a step of its own.
            layers.add(node.call if node.call and node.call.is_stock else node)
        layers_up_to[node] = layers
    return [node for node in lost if len(layers_up_to[node] - {node, node.call}) <= depth]
