"""The innermost layer, and the line, whose own code or settings hold a fault."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from layerparity.diagnosis.findings import PORT, REFERENCE, Branch, Branches, Finding, Located
from layerparity.diagnosis.listing import steps_of
from layerparity.report import Fault
from parity_core.graph.nodes import Node, Value
from parity_core.layers import Kind
from parity_core.operations import LOOKUPS, PADS, LayerCall
from parity_core.parting import Parting
from parity_core.side import Side
from parity_core.source_lines import constructor_line

# Faults that lie in how a stock layer was built, and not in how it is called.
_BUILT_IN = (
    "norm-epsilon",
    "padding",
    "activation",
    "setting",
    "shape",
    "constant",
    "unknown",
    "scale",
    "operation",
)
_UNALIGNED = "the two runs could not be aligned closely enough to name a layer"


@dataclass(frozen=True)
class Place:
    """`call` is None for the code of a plain function. `node` is the nearest operation."""

    call: LayerCall | None
    node: Node | None
    is_known: bool = True

    @property
    def line(self) -> str | None:
        """The line in the layer's own code that leads to the node."""
        calls = self.node.call.lineage() if self.node and self.node.call else []
        depth = calls.index(self.call) + 1 if self.call in calls else 0
        lines = calls[depth].lines if depth < len(calls) else self.node.lines if self.node else ()
        return next(iter(lines), None) if self.is_known else None


def located(parting: Parting, branches: Branches, finding: Finding) -> Located:
    places = [
        _own_place(b, node, o)
        for b, node, o in zip(branches, finding.culprits, branches[::-1], strict=True)
    ]
    for side, branch in enumerate(branches):
        other, own = places[1 - side], places[side]
        is_its_padding = own and own.node and own.node.name in PADS and not branch.computing
        if own is None or (
            other
            and not is_its_padding
            and other.is_known
            and finding.culprits[1 - side]
            and not finding.culprits[side]
            and (
                _is_spread(branch) or finding.culprits[1 - side] not in branches[1 - side].computing
            )
        ):
            places[side] = _opposite(parting, branches, side, other)
    own, culprit = places[REFERENCE], finding.culprits[PORT]
    if own and culprit and culprit not in branches[PORT].computing and finding.cause != "wiring":
        # Far back, as in a length, the reference may be mended by chance somewhere nearer.
        opposite = _opposite(parting, branches, REFERENCE, places[PORT])
        is_elsewhere = (
            own.node
            and own.node in branches[REFERENCE].computing
            and not culprit.outputs[0].is_signal
        )
        places[REFERENCE] = (
            opposite if is_elsewhere and not (culprit.call and culprit.call.is_stock) else own
        )
    if finding.cause == "wiring":  # What a stock layer is fed is up to its caller.
        places = [_fed_from(place, branch) for place, branch in zip(places, branches, strict=True)]
    ours, theirs = (place or Place(None, None, is_known=False) for place in places)
    if finding.cause == "flatten-order" and not finding.confirmed:  # It began somewhere before.
        ours, theirs = (replace(place, is_known=False) for place in (ours, theirs))
    if not finding.confirmed and not (ours.is_known and theirs.is_known):
        is_narrow = ours.is_known and branches[PORT].is_closed and ours.call and ours.call.is_stock
        if not is_narrow:
            ours = theirs = Place(None, ours.node, is_known=False)
            fix = "check a smaller part of each side, to narrow it down"
            finding = replace(finding, evidence=f"{_UNALIGNED}: {finding.evidence}", fix=fix)
    found = _located(parting, (ours, theirs), finding)
    fault = replace(
        found.fault, steps=steps_of(branches[REFERENCE]), port_steps=steps_of(branches[PORT])
    )
    user = branches[REFERENCE].region.user
    takes_ids = user and user.name in LOOKUPS and user.call and user.call.is_stock
    if takes_ids and not branches[REFERENCE].region.result.varies:  # They are like its setting.
        paths = [
            _path(parting, side, Place(b.region.user.call if b.region.user else None, None))
            for side, b in enumerate(branches)
        ]
        fault = replace(fault, layer=paths[REFERENCE], port_layer=paths[PORT])
    return replace(found, fault=fault)


def located_between(parting: Parting, nodes: Sequence[Node], finding: Finding) -> Located:
    return _located(parting, [Place(node.call, node) for node in nodes], finding)


def located_at(parting: Parting, side: int, node: Node, finding: Finding) -> Located:
    """On one side. The other's place is known if one layer there takes the same values."""
    shared = _classes(parting)
    fed = {shared[value] for _, value in node.data if value in shared and value.varies}
    users = [
        other
        for other in parting.graphs[1 - side].nodes
        if other.computes and any(shared.get(value) in fed for _, value in other.data)
    ]
    is_stock = bool(node.call and node.call.is_stock)
    calls = {user.call for user in users}
    is_known = len(calls) == 1 and all(bool(call and call.is_stock) == is_stock for call in calls)
    places = [
        Place(node.call, node),
        Place(users[0].call, users[0]) if is_known else Place(None, None, False),
    ]
    return _located(parting, places[:: 1 if side == REFERENCE else -1], finding)


def _located(parting: Parting, places: Sequence[Place], finding: Finding) -> Located:
    paths = [_path(parting, side, place) for side, place in enumerate(places)]
    lines = [
        (_built_at(model, place.call) if finding.cause in _BUILT_IN and place.is_known else None)
        or place.line
        for model, place in zip(parting.pair.sides, places, strict=True)
    ]
    node, count = places[REFERENCE].node, len(parting.graphs[REFERENCE].nodes)
    fault = Fault(finding.cause, finding.evidence, finding.fix, *paths, *lines)
    return Located(fault, node.index / count if node else 1.0, finding.confirmed)


def _path(parting: Parting, side: int, place: Place) -> str | None:
    if not place.is_known:
        return None
    return place.call.path if place.call else parting.pair.sides[side].path_of(place.node)


def _built_at(side: Side, call: LayerCall | None) -> str | None:
    """The line that builds a stock layer, in the nearest class of the user's around it."""
    layers = side.layers()
    layer = next(
        (each for each in layers if call and call.is_stock and each.native is call.layer), None
    )
    if layer is None:
        return None
    for inner in reversed(layer.lineage()):
        if inner.parent and inner.attributes:
            alike = [
                each
                for each in layers
                if each.class_name == layer.class_name
                and any(
                    up.parent is inner.parent and up.attributes[:1] == inner.attributes[:1]
                    for up in each.lineage()
                )
            ]
            if line := constructor_line(
                inner.parent.native, inner.attributes[0], layer.class_name, alike.index(layer)
            ):
                return line
    return None


def _fed_from(place: Place | None, branch: Branch) -> Place | None:
    source = branch.region.entering()[0].node
    if place and place.call and place.call.is_stock and not (source and source.call is place.call):
        return Place(place.call.parent, place.node)
    return place


def _is_spread(branch: Branch) -> bool:
    return len({node.call for node in branch.computing}) > 1


def _own_place(branch: Branch, culprit: Node | None, other: Branch) -> Place | None:
    """None where this side does nothing that the other lacks."""
    if culprit:
        return Place(culprit.call, culprit)
    nodes = branch.computing or [
        node for node in branch.region.own if not node.computes and node.outputs[0].varies
    ]
    is_outside = (
        other.region.result.varies
        and other.region.result.is_signal
        and not (branch.region.result.varies or branch.is_shared)
    )
    if branch.is_closed or is_outside:
        return Place(None, None, is_known=False)
    if not nodes or (branch.is_shared and other.computing and not branch.computing):
        user = branch.region.user
        return Place(user.call, user) if user and branch.region.result.made_of else None
    weighted = list(
        {
            n.call: n
            for n in nodes
            if n.call and n.call.is_stock and any(v.made_of for v in n.inputs)
        }.values()
    )
    is_one_layer = len(weighted) == 1 and all(node.call and node.call.is_stock for node in nodes)
    if other.is_shared and is_one_layer:
        return Place(weighted[0].call, weighted[0])
    if len({node.call for node in nodes}) == 1 or not weighted or other.is_shared:
        return Place(_common([node.call for node in nodes]), _most_telling(nodes))
    # Several layers here may be one there, as when a norm or an activation is fused in.
    is_one_there = (
        len({node.call for node in other.computing}) == 1 and other.stock_layer is not None
    )
    return Place(weighted[0].call, weighted[0], is_known=is_one_there)


def _most_telling(nodes: Sequence[Node]) -> Node:
    """The first on the line that has the most of them: one slip is on one line."""
    lines = [node.lines[:1] for node in nodes]
    return nodes[lines.index(max(lines, key=lines.count))]


def _common(calls: Sequence[LayerCall | None]) -> LayerCall | None:
    lineages = [call.lineage() if call else [] for call in calls]
    shared = [each[0] for each in zip(*lineages, strict=False) if len(set(each)) == 1]
    return shared[-1] if shared else None


def _opposite(parting: Parting, branches: Branches, side: int, other: Place | None) -> Place:
    """The layer on this side that has the most values in common with the other side's."""
    region = branches[side].region
    nearby = [n for n in (*branches[side].computing, region.result.node, region.user) if n]
    if not nearby:
        is_seen = bool(parting.graphs[side].nodes)
        return Place(None, None, is_known=is_seen and not parting.pair.sides[side].layers())
    if twin := _of_the_same_kind(branches[side], branches[1 - side], other):
        return twin
    makers = [value.node for value in region.entering() if value.node and value.varies]
    ends = [n.call for n in nearby] + [None] * (region.user is None or region.result.node is None)
    outermost = next((n.call.lineage()[0] for n in nearby if n.call), None)
    is_whole = outermost and outermost.path == parting.pair.sides[side].own_name
    call = _common(ends) or (outermost if is_whole else None)
    target = (
        other.call.parent
        if other and other.call and other.call.is_stock and not branches[side].computing
        else other and other.call
    )
    if target:
        shared = _classes(parting) | dict.fromkeys((b.region.result for b in branches), -1)
        wanted = _shared_within(parting, 1 - side, target, shared)
        if (
            wanted <= {-1} and target.parent and not branches[side].computing
        ):  # All of it is lacking.
            target = target.parent
            wanted = _shared_within(parting, 1 - side, target, shared)
        candidates = {
            c
            for node in (*nearby, *region.own, *makers)
            if node.call
            for c in node.call.lineage()
            if c.is_stock <= target.is_stock
        }

        def likeness(candidate: LayerCall) -> tuple[float, int]:
            own = _shared_within(parting, side, candidate, shared)
            return len(own & wanted) / max(len(own | wanted), 1), len(candidate.lineage())

        best = max(candidates, key=likeness, default=None)
        if other and other.node and not other.node.outputs[0].is_signal:  # It may lie far back.
            everywhere = (each for each, _ in parting.graphs[side].returned if not each.is_stock)
            best = max([*candidates, *everywhere], key=likeness, default=None)
            nearby += [
                n
                for n in parting.graphs[side].nodes
                if n.call is best and n.computes and n.outputs and not n.outputs[0].is_signal
            ]
        call = best if best and likeness(best)[0] >= 0.5 else call
    # What is missing belongs on the line that makes the value, or on the one that takes it.
    taker = branches[1 - side].region.user
    is_inline = other and other.node and taker and Place(other.call, taker).line == other.line
    ordered = [*(nearby[::-1] if is_inline else nearby), *region.own, *makers]
    inside = [n for n in ordered if call is None or (n.call and call in n.call.lineage())]
    own = [n for n in branches[side].computing if n.call is call]
    return Place(call, _most_telling(own) if own else next(iter(inside), nearby[0]))


def _of_the_same_kind(branch: Branch, opposite: Branch, other: Place | None) -> Place | None:
    """The one stock layer in this region that is of the kind at fault on the other side."""
    theirs = opposite.layer(other.call) if other and other.call and other.call.is_stock else None
    alike = {
        node.call: Place(node.call, node)
        for node in branch.computing
        if theirs and (own := branch.layer(node.call)) and own.kind is theirs.kind is not Kind.OTHER
    }
    return alike.popitem()[1] if len(alike) == 1 else None


def _classes(parting: Parting) -> dict[Value, int]:
    """One number for each value that the runs share, on both sides."""
    numbered: dict[Value, int] = {}
    for value, twins in parting.alignment.twins.items():
        numbered |= dict.fromkeys([value, *twins], id(twins[0])) if twins else {}
    return numbered


def _shared_within(
    parting: Parting, side: int, call: LayerCall, shared: dict[Value, int]
) -> set[int]:
    inside = (
        n for n in parting.graphs[side].nodes if n.computes and n.call and call in n.call.lineage()
    )
    return {shared[v] for node in inside for v in node.outputs if v in shared and v.is_signal}
