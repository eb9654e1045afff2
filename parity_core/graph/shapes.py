"""Shapes that went wrong: where those of two runs part, and where a window does not fit."""

from collections.abc import Sequence

from parity_core.graph.nodes import Graph, Node
from parity_core.vocabulary import groups, op_of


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


def has_too_short_an_input(node: Node) -> bool:
    """Whether it slides a window that does not fit. TensorFlow does not always raise there: it may
    give an empty result, or with oneDNN one of the input's shape that was never written."""
    if op_of(node.name) not in groups.SLIDING_A_WINDOW or not node.outputs:
        return False
    if not node.outputs[0].array.size:
        return True
    arguments = node.signature().arguments
    if arguments.get("padding") != "VALID" or not node.name.startswith(("Conv", "DepthwiseConv")):
        return False
    if "Backprop" in node.name:  # A transposed convolution.
        return False
    sizes, window = node.inputs[0].array.shape[1:-1], node.inputs[1].array.shape[:-2]
    dilations = list(arguments.get("dilations") or ())[1:-1] or [1 for _ in window]
    return any(n <= (k - 1) * d for n, k, d in zip(sizes, window, dilations, strict=False))
