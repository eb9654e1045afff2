"""The place on one side that corresponds to a known place on the other.

Names cannot tell, since a port names and nests its layers as it likes. Values can: two layers
correspond if they compute the same values. So each call near the cut is scored by the share of
values that it has in common with the other side's layer, and the best wins if it has half of them.
Failing that, the place is the innermost call around the cut. Within the call, the operation is the
one on whose line the missing step belongs.
"""

import logging
from collections.abc import Iterable, Sequence

from layerparity.diagnosis.branches import Branch, Branches, other_side, stock_call
from layerparity.diagnosis.placing.places import (
    UNKNOWN,
    Place,
    calls_around,
    innermost_call_around,
    on_the_busiest_line,
    place_of,
)
from parity_core.divergence import Divergence
from parity_core.graph.nodes import Graph, Node, Value
from parity_core.layers import Kind
from parity_core.operations import LayerCall
from parity_core.vocabulary import op_of

log = logging.getLogger(__name__)

# Two layers correspond if they have this share of their values in common.
LEAST_OVERLAP = 0.5
# The label of the cut's own two values, which would match but for the fault.
_THE_CUT = -1
# Values that match across the runs have one label.
Labels = dict[Value, int]


def counterpart(
    divergence: Divergence, branches: Branches, side: int, known: Place | None
) -> Place:
    """The place on `side`, where `known` is the other side's."""
    branch, other = branches[side], branches[other_side(side)]
    graph, model = divergence.graphs[side], divergence.pair.sides[side]
    nearby = _at_the_cut(branch)
    if not nearby:
        is_a_plain_function = bool(graph.nodes) and not model.layers()
        return Place(None, None, is_known=is_a_plain_function)
    if same_kind := _stock_layer_of_the_same_kind(branch, other, known):
        return same_kind
    if empty := _layer_that_does_nothing(branch):
        return Place(empty, None)
    call = _call_around_the_cut(branch, model.own_name)
    if call and call.is_stock and known and not (known.call and known.call.is_stock):
        call = call if branch.computing else call.parent  # A step is missing before or after it.
    if known and (target := _layer_to_match(branch, known)):
        # A mask or a length may be made far back, anywhere in the run.
        is_far_back = known.node is not None and not known.node.outputs[0].is_signal
        best, overlap = _best_match(divergence, branches, side, target, is_far_back)
        if overlap >= LEAST_OVERLAP:
            call = best
        if is_far_back:
            nearby += _operations_on_masks(graph, best)
    # What is missing belongs on the line that makes the value, unless the other side has it on
    # the line that takes the value.
    if _is_on_the_line_of_its_user(known, other) and _have_one_user(branches):
        nearby.reverse()
    return Place(call, _operation_within(call, branch, nearby))


def fed_the_same(divergence: Divergence, side: int, node: Node) -> Place:
    """The place on the other side, if just one layer there takes the values that `node` does."""
    labels = _labels(divergence)
    fed = {labels[value] for _, value in node.data if value in labels and value.varies}
    users = [
        user
        for user in divergence.graphs[other_side(side)].nodes
        if user.computes and any(labels.get(value) in fed for _, value in user.data)
    ]
    if len({user.call for user in users}) != 1:
        return UNKNOWN
    are_alike = bool(stock_call(users[0])) == bool(stock_call(node))
    return place_of(users[0]) if are_alike else UNKNOWN


def _at_the_cut(branch: Branch) -> list[Node]:
    """What computes the value, what makes it in the end, and what takes it."""
    ends = (branch.region.result.node, branch.region.user)
    return [*branch.computing, *(node for node in ends if node)]


def _leading_to_the_cut(branch: Branch) -> list[Node]:
    """The region's own operations, and those that make what enters it."""
    entering = branch.region.entering()
    return [*branch.region.own, *(v.node for v in entering if v.node and v.varies)]


def _stock_layer_of_the_same_kind(
    branch: Branch, other: Branch, known: Place | None
) -> Place | None:
    """If a norm is at fault there and this branch has just one norm, it is that one."""
    if not (known and known.call and known.call.is_stock):
        return None
    at_fault = other.layer(known.call)
    if at_fault is None or at_fault.kind is Kind.OTHER:
        return None
    alike = {
        node.call: place_of(node)
        for node in branch.computing
        if (layer := branch.layer(node.call)) and layer.kind is at_fault.kind
    }
    return next(iter(alike.values())) if len(alike) == 1 else None


def _layer_that_does_nothing(branch: Branch) -> LayerCall | None:
    """One of the user's own that returns the value at the cut, and has run no operation."""
    if branch.computing:
        return None
    graph, value = branch.graph, branch.region.result.before_moves()
    returning = (
        call for call, results in graph.returned if [x.before_moves() for x in results] == [value]
    )
    for call in (each for each in returning if not each.is_stock):
        if not any(call in calls_around(node) for node in graph.nodes):
            return call
    return None


def _call_around_the_cut(branch: Branch, model_name: str) -> LayerCall | None:
    """An input or an output lies outside every layer but the model itself."""
    nodes, region = _at_the_cut(branch), branch.region
    is_inner = region.user is not None and region.result.node is not None
    if is_inner and (call := innermost_call_around(nodes)):
        return call
    outermost = next((calls_around(node)[0] for node in nodes if node.call), None)
    return outermost if outermost and outermost.path == model_name else None


def _layer_to_match(branch: Branch, known: Place) -> LayerCall | None:
    """A stock layer that this side lacks has no counterpart, but the layer around it has."""
    if known.call and known.call.is_stock and not branch.computing:
        return known.call.parent
    return known.call


def _best_match(
    divergence: Divergence, branches: Branches, side: int, target: LayerCall, is_far_back: bool
) -> tuple[LayerCall | None, float]:
    """The call on `side` that has the most in common with the other's `target`, and how much."""
    branch = branches[side]
    graph, other_graph = divergence.graphs[side], divergence.graphs[other_side(side)]
    labels = _labels(divergence) | {each.region.result: _THE_CUT for each in branches}
    wanted = _computed_within(target, other_graph, labels)
    is_wholly_lacking = wanted <= {_THE_CUT} and not branch.computing
    if is_wholly_lacking and target.parent:
        target = target.parent
        wanted = _computed_within(target, other_graph, labels)
    overlaps = {
        call: _overlap(_computed_within(call, graph, labels), wanted)
        for call in _candidates(branch, graph, target, is_far_back)
    }
    if not overlaps:
        return None, 0.0
    moved = _made_within(target, other_graph, labels)

    def likeness(call: LayerCall) -> tuple[float, float, int]:
        """Of two that compute as much alike, moves decide, and then the inner one says more."""
        with_moves = _overlap(_made_within(call, graph, labels), moved)
        return overlaps[call], with_moves, len(call.lineage())

    best = max(overlaps, key=likeness)
    log.info(
        "The %s's layer that is most like %r is %r, with %.0f%% of their values in common",
        branch.role,
        target.path,
        best.path,
        100 * overlaps[best],
    )
    return best, overlaps[best]


def _candidates(
    branch: Branch, graph: Graph, target: LayerCall, is_far_back: bool
) -> list[LayerCall]:
    """A stock layer can stand only for another, since the user's code is not in it."""
    nodes = [*_at_the_cut(branch), *_leading_to_the_cut(branch)]
    if not branch.computing:  # The layer that lacks a step may have no other trace at the cut.
        nodes += graph.unused()
    around = (call for node in nodes for call in calls_around(node))
    calls = [call for call in around if target.is_stock or not call.is_stock]
    if is_far_back:
        calls += [call for call, _ in graph.returned if not call.is_stock]
    return list(dict.fromkeys(calls))


def _labels(divergence: Divergence) -> Labels:
    labels: Labels = {}
    for value, matches in divergence.alignment.matches.items():
        if matches:
            labels |= dict.fromkeys([value, *matches], id(matches[0]))
    return labels


def _overlap(one: set[int], other: set[int]) -> float:
    return len(one & other) / max(len(one | other), 1)


def _computed_within(call: LayerCall, graph: Graph, labels: Labels) -> set[int]:
    return _labels_of((x for x in graph.nodes if x.computes and call in calls_around(x)), labels)


def _made_within(call: LayerCall, graph: Graph, labels: Labels) -> set[int]:
    return _labels_of((node for node in graph.nodes if call in calls_around(node)), labels)


def _labels_of(nodes: Iterable[Node], labels: Labels) -> set[int]:
    """Masks are left out, since many layers have the same."""
    values = (value for node in nodes for value in node.outputs)
    return {labels[value] for value in values if value in labels and value.is_signal}


def _operations_on_masks(graph: Graph, call: LayerCall | None) -> list[Node]:
    own = (node for node in graph.nodes if node.call is call and node.computes)
    return [node for node in own if node.outputs and not node.outputs[0].is_signal]


def _is_on_the_line_of_its_user(known: Place | None, other: Branch) -> bool:
    user = other.region.user
    if not (known and known.node and user):
        return False
    return Place(known.call, user).line == known.line


def _have_one_user(branches: Branches) -> bool:
    """Whether the same kind of operation takes the value on both sides."""
    users = [branch.region.user for branch in branches]
    return len({user and (bool(stock_call(user)) or op_of(user.name)) for user in users}) == 1


def _operation_within(call: LayerCall | None, branch: Branch, nearby: Sequence[Node]) -> Node:
    if own := [node for node in branch.computing if node.call is call]:
        return on_the_busiest_line(own)
    for node in (*nearby, *_leading_to_the_cut(branch)):
        if call is None or call in calls_around(node):
            return node
    return _at_the_cut(branch)[0]
