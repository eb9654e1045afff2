"""A part of a run between shared values, which can be computed again with something changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from parity_core.arrays import Array, Arrays
from parity_core.errors import ModelError
from parity_core.graph.alignment import Alignment, Edge, replayed
from parity_core.graph.nodes import Node, Value, ancestors

# Computes a node's results from its operands, in place of the node. It may raise ModelError.
Change = Callable[[Arrays], list[Array]]


@dataclass(frozen=True)
class Region:
    """`nodes` make `result` from shared values. They include the moves that lead in, since a value
    counts as shared in any order. `own` are the nodes whose results the other run does not have.
    `user` is the first operation that computes with the result."""

    result: Value
    nodes: list[Node]
    own: list[Node]
    user: Node | None
    arrays: Mapping[Value, Array | None]
    patched: Mapping[Edge, Array]

    @property
    def array(self) -> Array:
        array = self.arrays[self.result]
        return self.result.array if array is None else array

    @property
    def can_run(self) -> bool:
        return all(node.replay for node in self.nodes)

    def entering(self) -> list[Value]:
        inside = set(self.nodes)
        operands = (value for node in self.nodes for _, value in node.data)
        return list(dict.fromkeys(v for v in (*operands, self.result) if v.node not in inside))

    def operands(
        self, node: Node, fresh: Mapping[Value, Array] | None = None
    ) -> list[Array | None]:
        given = [fresh[v] if fresh and v in fresh else self.arrays[v] for v in node.inputs]
        return [self.patched.get((node.index, slot), each) for slot, each in enumerate(given)]

    def run(
        self,
        changes: Mapping[Node, Change] | None = None,
        given: Mapping[Value, Array] | None = None,
        wide: bool = False,
    ) -> Array | None:
        """The result, or None if it cannot be computed. Only what is affected runs again."""
        changes, fresh = changes or {}, dict(given or {})
        for node in self.nodes:
            if not (wide or node in changes or any(value in fresh for value in node.inputs)):
                continue
            operands = self.operands(node, fresh)
            if node in changes:
                try:
                    results = changes[node]([each for each in operands if each is not None])
                except ModelError:
                    return None
            else:
                results = replayed(node, operands, wide) or []
            if len(results) != len(node.outputs):
                return None
            fresh |= zip(node.outputs, results, strict=True)
        return fresh.get(self.result, self.array)


def first_computing(node: Node) -> Node:
    """The node itself, or where its moves lead."""
    while not node.computes and node.outputs and node.outputs[0].users:
        node = node.outputs[0].users[0]
    return node


def region_of(alignment: Alignment, result: Value, user: Node | None, is_driven: bool) -> Region:
    def is_boundary(value: Value) -> bool:
        return alignment.is_shared(value) and bool(value.node and value.node.computes)

    nodes = ancestors([result], is_boundary)
    values = [result, *(value for node in nodes for value in (*node.inputs, *node.outputs))]
    return Region(
        result,
        nodes,
        ancestors([result], alignment.is_shared),
        user and first_computing(user),
        {value: alignment.array(value) for value in values},
        dict(alignment.patches.edges) if is_driven else {},
    )
