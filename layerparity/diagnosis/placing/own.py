"""Where a fault lies on one side, going by that side's own branch.

A culprit gives the place outright. Otherwise the place is the innermost call around the operations
that only this side does, and if there are none, the side has no place of its own. Where those
operations span several layers with weights, any of them may be at fault, so the place counts as
known only if the other side does it all in one stock layer.
"""

from collections.abc import Sequence

from layerparity.diagnosis.branches import Branch, stock_call
from layerparity.diagnosis.placing.places import (
    UNKNOWN,
    Place,
    innermost_call_around,
    on_the_busiest_line,
    place_of,
)
from parity_core.graph.nodes import Node


def own_place(branch: Branch, other: Branch, culprit: Node | None) -> Place | None:
    """None where this side does nothing that the other lacks."""
    if culprit:
        return place_of(culprit)
    if _is_made_out_of_sight(branch, other):
        return UNKNOWN
    if nodes := _own_operations(branch, other):
        return _place_around(nodes, other)
    region = branch.region
    if region.result.is_bare_weight and region.user:  # A weight belongs to the layer that uses it.
        return place_of(region.user)
    return None


def spans_layers(nodes: Sequence[Node]) -> bool:
    return len({node.call for node in nodes}) > 1


def _is_made_out_of_sight(branch: Branch, other: Branch) -> bool:
    """What left the framework and came back, as through NumPy, looks like a constant."""
    looks_constant = not (branch.region.result.varies or branch.is_shared)
    return branch.is_opaque or (looks_constant and other.region.result.is_activation)


def _own_operations(branch: Branch, other: Branch) -> list[Node]:
    """Those that compute, or else those that only move values."""
    if branch.computing:
        return branch.computing
    if branch.is_shared and other.computing:  # This side only hands on what both have.
        return []
    return [node for node in branch.region.own if not node.computes and node.outputs[0].varies]


def _place_around(nodes: Sequence[Node], other: Branch) -> Place:
    around_all = Place(innermost_call_around(nodes), on_the_busiest_line(nodes))
    # One node for each stock layer with weights.
    weighted = list({n.call: n for n in nodes if stock_call(n) and n.weights}.values())
    if not weighted:
        return around_all
    if other.is_shared:  # The other side lacks all of this.
        is_one_layer = len(weighted) == 1 and all(map(stock_call, nodes))
        return place_of(weighted[0]) if is_one_layer else around_all
    if not spans_layers(nodes):
        return around_all
    # Several layers here may be one there, as when a norm or an activation is fused in.
    is_fused_there = other.stock_layer is not None and not spans_layers(other.computing)
    return Place(weighted[0].call, weighted[0], is_known=is_fused_there)
