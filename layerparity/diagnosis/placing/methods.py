"""The layer of an operation, where layers are run by methods of their own.

A streaming model has methods such as `infer` or `forward_chunk`, and calling one is no layer call.
"""

from layerparity.diagnosis.branches import stock_call
from layerparity.diagnosis.placing.places import path_of, place_of
from parity_core.graph.nodes import Node
from parity_core.operations import Hook, Operation, Proceed, Tensors
from parity_core.side import Side
from parity_core.source_lines import is_users, running_frames


class Owners(Hook):
    """For one trace, it notes whose method runs each operation. It numbers them as that does."""

    def __init__(self, side: Side) -> None:
        self._side = side
        layers = (layer for layer in side.layers() if layer.native is not None)
        self._paths = {id(layer.native): layer.path for layer in layers}
        self._found: list[str | None] = []

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        if operation.reads is None:
            owners = (id(x.f_locals.get("self")) for x in running_frames(is_users, until=None))
            self._found.append(next((self._paths[x] for x in owners if x in self._paths), None))
        return proceed(operation)

    def path_of(self, node: Node) -> str | None:
        """A file runs no hook, and a stock layer's code is not the user's."""
        own = self._found[node.index] if self._found and not stock_call(node) else None
        return path_of(place_of(node), self._side) if own is None else own
