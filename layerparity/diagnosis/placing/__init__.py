"""How a fault gets its layer and its line: the innermost layer whose own code or settings hold it.

Every traced operation knows the layer call that ran it, and the user's lines that led there. So to
place a fault is to choose a call and an operation on each side. A wrong mask, table or index has
its culprit where it is made (`tables.py`). Then:

1. Each side's place comes from its own branch (`own.py`). It is where the culprit ran, if the
   explanation names one, and otherwise the call around the operations that only this side does.
2. A side may have no place of its own, as when it lacks a step. It then gets the counterpart of
   the other side's layer: the call that has the most values in common with it (`counterpart.py`).
3. A layer that is fed the wrong value is not at fault, so the blame moves up to its caller.
4. A guess that nothing confirmed names no layer, unless both sides' places are known.
5. Each call becomes a path and a line (`places.py`). The line may also be one that builds a layer
   (`building.py`), or one that runs no operation (`exact_lines.py`).
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from layerparity.diagnosis.branches import (
    PORT,
    REFERENCE,
    Branch,
    Branches,
    other_side,
    reference_first,
    stock_call,
)
from layerparity.diagnosis.findings import Finding, Located, setting_of
from layerparity.diagnosis.listing import listed_calls
from layerparity.diagnosis.placing.counterpart import counterpart, fed_the_same
from layerparity.diagnosis.placing.exact_lines import exact_line
from layerparity.diagnosis.placing.own import own_place, spans_layers
from layerparity.diagnosis.placing.places import (
    UNKNOWN,
    Place,
    calls_around,
    line_of,
    path_of,
    place_of,
)
from layerparity.diagnosis.placing.tables import maker_of_a_wrong_mask, maker_of_a_wrong_table
from layerparity.results import Fault
from layerparity.views.text import short_source
from parity_core.divergence import Divergence
from parity_core.graph.nodes import Node
from parity_core.operations import LayerCall
from parity_core.vocabulary import Op, groups, op_of

log = logging.getLogger(__name__)

_UNALIGNED = "the two runs could not be aligned closely enough to name a layer"


def located(divergence: Divergence, branches: Branches, finding: Finding) -> Located:
    """The fault at a cut."""
    if maker := maker_of_a_wrong_table(divergence.alignment, branches, finding):
        finding = replace(finding, culprits=(finding.culprits[REFERENCE], maker))
    elif maker := maker_of_a_wrong_mask(divergence.alignment, branches, finding):
        evidence = "the port applies a mask that is not the reference's, and makes it here"
        finding = Finding("constant", evidence, None, (finding.culprits[REFERENCE], maker))
    places = _places(divergence, branches, finding)
    if finding.cause == "wiring":
        places = [_feeder_of(places[branch.side], branch) for branch in branches]
    if not finding.confirmed and not _is_narrow_enough(places, branches, finding):
        log.info("No layer is named, since neither the cause nor the place is certain")
        places = [replace(places[REFERENCE], call=None, is_known=False), UNKNOWN]
        evidence = f"{_UNALIGNED}: {finding.evidence}{_stretch(branches) * finding.has_a_place}"
        finding = replace(finding, evidence=evidence, fix=None)
    found = _located(divergence, places, finding)
    fault = replace(
        found.fault, steps=listed_calls(branches.reference), port_steps=listed_calls(branches.port)
    )
    source, port_source = (
        exact_line(branches[side], places[side], finding, model.layers())
        for side, model in enumerate(divergence.pair.sides)
    )
    fault = replace(
        fault, source=source or fault.source, port_source=port_source or fault.port_source
    )
    if _is_in_fixed_ids(branches.reference):
        layer, port_layer = (_path_of_the_user(divergence, branch) for branch in branches)
        fault = replace(fault, layer=layer, port_layer=port_layer)
    return replace(found, fault=fault)


def located_between(divergence: Divergence, nodes: Sequence[Node], finding: Finding) -> Located:
    """The fault in a known operation of the reference and one of the port."""
    return _located(divergence, [place_of(node) for node in nodes], finding)


def located_at(divergence: Divergence, side: int, node: Node, finding: Finding) -> Located:
    """The fault in a known operation of one side."""
    places = reference_first(side, place_of(node), fed_the_same(divergence, side, node))
    return _located(divergence, places, finding)


def _places(divergence: Divergence, branches: Branches, finding: Finding) -> list[Place]:
    """Steps 1 and 2."""
    finding = replace(finding, culprits=_with_like_culprit(branches, finding))
    in_reference, in_port = (
        own_place(branch, branches.opposite(branch), finding.culprits[branch.side])
        for branch in branches
    )
    if in_reference is None or _yields_to_the_culprit(in_reference, REFERENCE, branches, finding):
        in_reference = counterpart(divergence, branches, REFERENCE, in_port)
    if in_port is None or _yields_to_the_culprit(in_port, PORT, branches, finding):
        in_port = counterpart(divergence, branches, PORT, in_reference)
    if _is_blamed_by_chance(in_reference, branches, finding):
        in_reference = counterpart(divergence, branches, REFERENCE, in_port)
    return [in_reference, in_port]


def _with_like_culprit(branches: Branches, finding: Finding) -> Sequence[Node | None]:
    """If a setting of the reference's mean is the cure, and the port has one mean, it is that."""
    cure = finding.cures[REFERENCE]
    if finding.culprits[PORT] or not (cure and cure.knob and op_of(cure.node.name)):
        return finding.culprits
    nodes = {*branches.port.idle, *branches.port.computing}
    alike = [node for node in nodes if op_of(node.name) is op_of(cure.node.name)]
    return (finding.culprits[REFERENCE], alike[0]) if len(alike) == 1 else finding.culprits


def _yields_to_the_culprit(own: Place, side: int, branches: Branches, finding: Finding) -> bool:
    """Whether the other side's culprit says more than this side's own operations do."""
    branch, other = branches[side], branches[other_side(side)]
    culprit = finding.culprits[other.side]
    if culprit is None or finding.culprits[side]:
        return False
    only_pads = own.node and op_of(own.node.name) is Op.PAD and not branch.computing
    if only_pads:  # The padding is what this side does differently.
        return False
    return spans_layers(branch.computing) or culprit not in other.computing


def _is_blamed_by_chance(in_reference: Place, branches: Branches, finding: Finding) -> bool:
    """The port's slip may lie far back, in a length or a mask. A change to the reference that is
    much nearer to the cut can then happen to mend it as well."""
    culprit = finding.culprits[PORT]
    if culprit is None or finding.cause == "wiring" or stock_call(culprit):
        return False
    is_near = in_reference.node in branches.reference.computing
    return is_near and culprit not in branches.port.computing and not culprit.outputs[0].is_signal


def _feeder_of(place: Place, branch: Branch) -> Place:
    """Step 3. A value that the layer made for itself is its own affair."""
    call, maker = place.call, branch.region.entering()[0].node
    if call is None or (maker and call in calls_around(maker)):
        return place
    if call.is_stock or _has_no_choice(call, place, branch):
        return Place(call.parent, place.node)
    return place


def _has_no_choice(call: LayerCall, place: Place, branch: Branch) -> bool:
    """Whether a layer of the user's is given one value, which its first operation takes."""
    inside = [node for node in branch.graph.nodes if call in calls_around(node)]
    given = {x for node in inside for x in node.inputs if x.is_activation and x.node not in inside}
    return call.parent is not None and len(given) == 1 and place.node is inside[0]


def _is_narrow_enough(places: Sequence[Place], branches: Branches, finding: Finding) -> bool:
    """Step 4: whether a finding that is not confirmed may still name a layer."""
    in_reference, in_port = places
    # An order went wrong somewhere before the cut.
    if finding.cause == "flatten-order" or not finding.has_a_place:
        return False
    if not in_reference.is_known:
        return False
    is_one_stock_layer = in_reference.call is not None and in_reference.call.is_stock
    return in_port.is_known or (branches.port.is_opaque and is_one_stock_layer)


def _stretch(branches: Branches) -> str:
    """On each side, the lines from the last values that agree to the first that do not."""
    parts = []
    for branch in branches:
        lines = [node.lines[0] for node in branch.computing or branch.region.own if node.lines]
        if ends := dict.fromkeys(map(short_source, lines[:1] + lines[-1:])):
            parts.append(f"{' to '.join(ends)} in the {branch.role}")
    return f". That is {', and '.join(parts)}" if parts else ""


def _is_in_fixed_ids(branch: Branch) -> bool:
    """Ids that never vary, such as positions, are like a setting of the embedding they go to."""
    user = branch.region.user
    if user is None or branch.region.result.varies:
        return False
    return op_of(user.name) in groups.LOOKUPS and stock_call(user) is not None


def _path_of_the_user(divergence: Divergence, branch: Branch) -> str | None:
    user = branch.region.user
    return path_of(Place(user.call if user else None, None), divergence.pair.sides[branch.side])


def _located(divergence: Divergence, places: Sequence[Place], finding: Finding) -> Located:
    """Step 5."""
    in_reference, in_port = places
    reference, port = divergence.pair.sides
    setting = setting_of(finding.cause, finding.cures)
    fault = Fault(
        finding.cause,
        finding.evidence,
        finding.fix,
        layer=path_of(in_reference, reference),
        port_layer=path_of(in_port, port),
        source=line_of(in_reference, reference, finding.cause, setting),
        port_source=line_of(in_port, port, finding.cause, setting),
    )
    nodes = divergence.graphs[REFERENCE].nodes
    position = in_reference.node.index / len(nodes) if in_reference.node else 1.0
    return Located(fault, position, finding.confirmed, places, finding.cures)
