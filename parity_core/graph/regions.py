"""The part of one run that leads up to a cut, which can be computed again with something changed.

A cause is found by experiment: change one operation of a region, compute its result again, and see
whether that now equals the other side's. So a region keeps the arrays that it had when it was made,
and later patches to the alignment do not touch it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from parity_core.arrays import Array, Arrays
from parity_core.errors import ModelError
from parity_core.graph.alignment import Alignment, Edge, patched, replayed
from parity_core.graph.nodes import Node, Value, ancestors

# Computes a node's results from its operands, in place of the node. It may raise ModelError.
Change = Callable[[Arrays], list[Array]]


@dataclass(frozen=True)
class Region:
    result: Value
    # The nodes that make it from shared values, in run order. They include the moves that lead in,
    # since a value counts as shared in any order.
    nodes: list[Node]
    # Those of them whose results the other run does not have.
    own: list[Node]
    # The first operation that computes with the result. None for an output.
    user: Node | None
    # What each value held, and the patches that were in force, when the region was made.
    arrays: Mapping[Value, Array | None]
    patched_edges: Mapping[Edge, Array]

    @property
    def array(self) -> Array:
        """The result's. It is as traced if a patch has made it impossible to compute."""
        array = self.arrays[self.result]
        return self.result.array if array is None else array

    @property
    def can_run(self) -> bool:
        return all(node.replay for node in self.nodes)

    def entering(self) -> list[Value]:
        """The values that it takes from outside. With no nodes, that is the result itself."""
        inside = set(self.nodes)
        operands = (value for node in self.nodes for _, value in node.data)
        return list(dict.fromkeys(v for v in (*operands, self.result) if v.node not in inside))

    def operands(
        self, node: Node, fresh: Mapping[Value, Array] | None = None
    ) -> list[Array | None]:
        """What a node takes, with the `fresh` arrays in place of those values' own."""
        fresh = fresh or {}
        own = [fresh[value] if value in fresh else self.arrays[value] for value in node.inputs]
        return patched(node, own, self.patched_edges)

    def run(
        self,
        changes: Mapping[Node, Change] | None = None,
        given: Mapping[Value, Array] | None = None,
        upcast: bool = False,
    ) -> Array | None:
        """The result with some nodes changed, with some values `given`, or all in float64 if
        `upcast`. None if it cannot be computed. Only what is affected runs again."""
        changes = changes or {}
        fresh = dict(given or {})
        for node in self.nodes:
            if node in changes:
                results = _results_of(changes[node], self.operands(node, fresh))
            elif upcast or any(value in fresh for value in node.inputs):
                results = replayed(node, self.operands(node, fresh), upcast) or []
            else:
                continue
            if results is None or len(results) != len(node.outputs):
                return None
            fresh.update(zip(node.outputs, results, strict=True))
        return fresh.get(self.result, self.array)


def region_of(
    alignment: Alignment, result: Value, user: Node | None, is_driven: bool, last_nodes: int = 0
) -> Region:
    """With `last_nodes`, it has so many of the nodes before the result, shared or not."""
    nodes = ancestors([result], stop=alignment.is_shared_result)
    if last_nodes:
        nodes = ancestors([result])[-last_nodes:]
    values = [result, *(value for node in nodes for value in (*node.inputs, *node.outputs))]
    return Region(
        result,
        nodes,
        own=ancestors([result], stop=alignment.is_shared),
        user=first_computing(user) if user else None,
        arrays={value: alignment.array(value) for value in values},
        patched_edges=dict(alignment.patches.edges) if is_driven else {},
    )


def first_computing(node: Node) -> Node:
    """The node itself, or where its moves lead."""
    while not node.computes and node.outputs and node.outputs[0].users:
        node = node.outputs[0].users[0]
    return node


def _results_of(change: Change, operands: list[Array | None]) -> list[Array] | None:
    try:
        return change([each for each in operands if each is not None])
    except ModelError:
        return None
