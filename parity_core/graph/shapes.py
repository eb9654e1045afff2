"""Where the shapes of two runs part."""

from collections.abc import Sequence

from parity_core.graph.nodes import Graph, Node


def first_odd_shape(nodes: Sequence[Node], other: Graph) -> Node | None:
    """The first of `nodes` that makes, of values whose sizes the other run has too, one of a size
    that it has nowhere. Sizes are counts of elements, since the two lay them out differently."""
    sizes = {value.array.size for value in other.values()}
    for node in nodes:
        taken = [value.array.size for _, value in node.data if value.varies]
        made = [value.array.size for value in node.outputs]
        if taken and sizes.issuperset(taken) and not sizes.issuperset(made):
            return node
    return None
