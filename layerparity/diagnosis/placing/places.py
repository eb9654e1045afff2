"""A place in a run, and the path and the line that a report gives for it.

The path is that of the layer call. The line is the one in that layer's own code which leads to the
operation. A stock layer has no code of the user's, so where its settings are at fault, the line is
the one that builds it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from layerparity.diagnosis.causes import TRAITS, Lies
from layerparity.results import Cause
from parity_core.graph.nodes import Node
from parity_core.layers import Layer
from parity_core.operations import LayerCall
from parity_core.side import Side
from parity_core.source_lines import constructor_line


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


def line_of(place: Place, model: Side, cause: Cause) -> str | None:
    is_a_setting = TRAITS[cause].lies is Lies.IN_SETTINGS
    if place.is_known and place.call and place.call.is_stock and is_a_setting:
        return _line_that_builds(place.call, model.layers()) or place.line
    return place.line


def _line_that_builds(call: LayerCall, layers: Sequence[Layer]) -> str | None:
    """In the constructor of the nearest class of the user's around the stock layer."""
    layer = next((each for each in layers if each.native is call.layer), None)
    if layer is None:
        return None
    for held in reversed(layer.lineage()):
        if not (held.parent and held.attributes):
            continue
        owner, attribute = held.parent, held.attributes[0]
        # One attribute may hold several layers of a class, as a Sequential does.
        of_its_class = [
            each
            for each in layers
            if each.class_name == layer.class_name and _lies_in(each, owner, attribute)
        ]
        index = of_its_class.index(layer)
        if line := constructor_line(owner.native, attribute, layer.class_name, index):
            return line
    return None


def _lies_in(layer: Layer, owner: Layer, attribute: str) -> bool:
    return any(
        held.parent is owner and held.attributes[:1] == (attribute,) for held in layer.lineage()
    )
