"""A place in a run, and the path and the line that a report gives for it.

The path is that of the layer call. The line is the one in that layer's own code which leads to the
operation. A stock layer has no code of the user's, so where its settings are at fault, the line is
the one that builds it. So it is where no line of the user's calls it, as in a Sequential.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from layerparity.diagnosis.causes import TRAITS, Lies
from layerparity.diagnosis.placing.building import line_that_builds
from layerparity.diagnosis.placing.wrong_value import line_of_the_arguments
from layerparity.results import Cause
from parity_core.graph.nodes import Node
from parity_core.operations import LayerCall
from parity_core.side import Side

# These lie in which function is called. Any other cause lies in what it is given.
_IN_THE_FUNCTION: tuple[Cause, ...] = ("operation", "activation")


@dataclass(frozen=True)
class Place:
    # None for the code of a plain function.
    call: LayerCall | None
    # The nearest operation, which gives the line.
    node: Node | None
    is_known: bool = True

    @property
    def line(self) -> str | None:
        """The line in the layer's own code that runs the node, or calls the layer that does."""
        if self.node is None or not self.is_known:
            return None
        calls = calls_around(self.node)
        if self.call in calls:
            calls = calls[calls.index(self.call) + 1 :]
        lines = calls[0].lines if calls else self.node.lines
        return lines[0] if lines else None


UNKNOWN = Place(None, None, is_known=False)


def place_of(node: Node) -> Place:
    return Place(node.call, node)


def calls_around(node: Node) -> list[LayerCall]:
    """From the outermost to the one that runs it."""
    return node.call.lineage() if node.call else []


def innermost_call_around(nodes: Sequence[Node]) -> LayerCall | None:
    """The one that holds all of them."""
    innermost = None
    for calls in zip(*map(calls_around, nodes), strict=False):
        if len(set(calls)) == 1:
            innermost = calls[0]
    return innermost


def on_the_busiest_line(nodes: Sequence[Node]) -> Node:
    """The first on the line that has the most of them, since one slip is on one line."""
    lines = [node.lines[:1] for node in nodes]
    return nodes[lines.index(max(lines, key=lines.count))]


def path_of(place: Place, model: Side) -> str | None:
    if not place.is_known:
        return None
    return place.call.path if place.call else model.path_of(place.node)


def line_of(place: Place, model: Side, cause: Cause, setting: str | None = None) -> str | None:
    """`setting` is the argument at fault, by the name that `argument_of` gives."""
    call, layers = place.call, model.layers()
    if not (place.is_known and call and call.is_stock):
        runs_on_its_line = place.line and place.node and place.node.lines[:1] == (place.line,)
        if place.node and runs_on_its_line and cause not in _IN_THE_FUNCTION:
            return line_of_the_arguments(place.node) or place.line
        return place.line
    layer = next((each for each in layers if each.native is call.layer), None)
    if layer is None or (place.line and TRAITS[cause].lies is not Lies.IN_SETTINGS):
        return place.line
    return line_that_builds(layer, layers, setting) or place.line
