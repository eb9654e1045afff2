"""A run in chunks, held against whole runs of the same input.

No value of a chunk has the shape of a whole run's, so the two cannot be aligned. But if a chunk is
right, each thing that it computes is a piece of something that a whole run computes. Going back
from the output as far as that fails leads to the first operation that went wrong.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from parity_core.arrays import is_float
from parity_core.graph.likeness import PEAK, Content, numbers
from parity_core.graph.nodes import Graph, Node, Value, ancestors

# A score that a mask has blanked lies at least this far from 0. A whole run has others there.
BLANKED = 1e4
# Neither run goes on from the other's values, so rounding adds up, and they are held less closely
# than aligned runs are, by this factor.
LOOSER = 8


def first_stray(chunked: Graph, wholes: Sequence[Graph], tolerance: float) -> Node | None:
    """The first operation on the way to an output whose result is a piece of no whole value."""
    values = (each for whole in wholes for each in whole.values() if _is_compared(each))
    contents = [Content(value.array, tolerance) for value in values]

    def is_a_piece(value: Value) -> bool:
        if not _is_compared(value):
            return True
        flat = numbers(value.array).ravel()
        # Zeros stand where a cache is still empty.
        piece = Content(flat[(flat != 0) & ~_is_blanked(value).ravel()], tolerance)
        return not piece.array.size or any(_lies_in(piece, whole) for whole in contents)

    strays = ancestors(chunked.outputs.values(), is_a_piece)
    return next((node for node in strays if node.computes), None)


def carried_into(node: Node, chunked: Graph) -> Iterator[Node]:
    """What earlier chunks have made that `node` takes, with only moves between."""
    cuts = (each.index for value in chunked.inputs for each in value.users)
    start = max((index for index in cuts if index < node.index), default=0)

    def is_earlier(value: Value) -> bool:
        return value.node is not None and value.node.index < start

    operands = [value for _, value in node.data]
    moves = ancestors(operands, lambda value: value.is_computed or is_earlier(value))
    for value in [*operands, *(each for move in moves for _, each in move.data)]:
        if value.node and is_earlier(value) and value.is_activation and value.node.lines:
            yield value.node


def _is_compared(value: Value) -> bool:
    return value.is_activation and is_float(value.array) and value.array.size > 0


def _is_blanked(value: Value) -> np.ndarray:
    return value.array <= -BLANKED


def _lies_in(piece: Content, whole: Content) -> bool:
    # Most are ruled out by their ends, with nothing sorted.
    slack = PEAK * whole.tolerance * max(map(abs, whole.ends))
    if piece.ends[0] < whole.ends[0] - slack or piece.ends[1] > whole.ends[1] + slack:
        return False
    glance = Content(np.array(piece.ends), piece.tolerance)
    return bool(glance.found_in(whole).all() and piece.found_in(whole).all())
