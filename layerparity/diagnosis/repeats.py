"""A fault that is explained, tried on all the layers that are like its own.

One slip in a class is a fault in every block. Finding each anew would take a search and a replay of
the whole run for each block. So its cure is offered to every operation that is like the cured one,
in one pass, and taken wherever it makes the two runs agree again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from layerparity.diagnosis.branches import reference_first, stock_call
from layerparity.diagnosis.experiments import Cure
from layerparity.diagnosis.findings import Located
from layerparity.diagnosis.knobs import knobs_of
from layerparity.diagnosis.operators import other_operators
from layerparity.diagnosis.placing.places import UNKNOWN, Place, calls_around, line_of, path_of
from layerparity.results import Fault
from parity_core.arrays import Array, Arrays
from parity_core.divergence import Divergence
from parity_core.graph.nodes import Node, Replay
from parity_core.graph.regions import Change


@dataclass(frozen=True)
class Known:
    """A fault, with its cure in the driven run."""

    found: Located
    cure: Cure


def repeats_of(known: Sequence[Known], divergence: Divergence) -> list[Located]:
    """The driven run stays mended wherever one of them is found."""
    alignment = divergence.alignment
    offers: dict[Node, dict[Replay, Known]] = {}
    for node in alignment.lost_driven:
        for each in known:
            if node.replay and node not in alignment.mended and _is_like(node, each.cure.node):
                mends = _mends_for(each.cure, node, divergence)
                offers.setdefault(node, {}).update(dict.fromkeys(mends, each))
    taken = alignment.mend(offers) if offers else {}
    repeats = (
        _at(divergence, offers[node][node.replay].found, node, match.node)
        for node, match in taken.items()
        if node.replay and match.node
    )
    return [each for each in repeats if not _states_one_epsilon(divergence, each.fault)]


def _states_one_epsilon(divergence: Divergence, fault: Fault) -> bool:
    """A wrong epsilon may be so faint that its cure seems to help in a layer that is right."""
    if fault.cause != "norm-epsilon":
        return False
    stated = [
        next((x.settings.get("epsilon") for x in side.layers() if x.path == path), None)
        for side, path in zip(divergence.pair.sides, (fault.layer, fault.port_layer), strict=True)
    ]
    return stated[0] is not None and stated[0] == stated[1]


def force(cure: Cure, divergence: Divergence) -> bool:
    """Mend the cured layer in this run, whether or not that helps yet. It says whether it did."""
    alignment, call = divergence.alignment, cure.node.call
    own = (x for x in alignment.driven.nodes if x.call and call and x.call.path == call.path)
    nodes = (x for x in own if x.replay and x not in alignment.mended and _is_like(x, cure.node))
    offers = {node: mends for node in nodes if (mends := _mends_for(cure, node, divergence))}
    alignment.mend(offers, is_forced=True)
    return bool(offers)


def _mends_for(cure: Cure, node: Node, divergence: Divergence) -> list[Replay]:
    """The ways in which a driven node could compute with this cure."""
    changes = _changes(cure, replace(node), divergence.alignment.operands(node))
    return [partial(_replay, change, node.replay) for change in changes]


def _replay(change: Change, own: Any, arrays: Arrays, changes: Any, upcast: bool) -> list[Array]:
    """An experiment that changes something else of the node starts from the node as it was."""
    return own(arrays, changes, upcast) if changes or upcast else change(arrays)


def _is_like(node: Node, cured: Node) -> bool:
    if node.name != cured.name:
        return False
    if (call := stock_call(node)) and (other := stock_call(cured)):
        return type(call.layer) is type(other.layer)
    return bool(node.lines) and node.lines[:1] == cured.lines[:1]


def _changes(cure: Cure, node: Node, operands: Sequence[Array | None]) -> Iterator[Change]:
    if cure.knob:
        for knob in knobs_of(node, operands):
            if (knob.name, knob.value) == (cure.what, cure.old):
                yield knob.set_to(cure.new)
    elif not cure.is_exchange:
        yield from (change for name, change in other_operators(node) if name == cure.new)


def _at(divergence: Divergence, found: Located, driven: Node, fixed: Node) -> Located:
    """`found` in other layers. `fixed` makes the first value that agrees again there."""
    # That value may lie in the next layer, and then what the mended operation takes is nearer.
    before = (
        x.node for value in driven.inputs for x in divergence.alignment.matches.get(value, ())
    )
    nearby = reference_first(divergence.driven, [driven], [fixed, *filter(None, before)])
    spots = []
    for side, place, nodes in zip(divergence.pair.sides, found.places, nearby, strict=True):
        like = next((x for node in nodes if (x := _place_like(place, node)).is_known), UNKNOWN)
        line = line_of(like, side, found.fault.cause, found.setting) if like.is_known else None
        spots.append((path_of(like, side), line))
    (layer, source), (port_layer, port_source) = spots
    is_stock = [bool(place.call and place.call.is_stock) for place in found.places]
    fault = replace(
        found.fault,
        layer=layer,
        port_layer=port_layer,
        source=source if is_stock[0] and source else found.fault.source,
        port_source=port_source if is_stock[1] and port_source else found.fault.port_source,
    )
    return replace(
        found, fault=fault, position=nearby[0][0].index / len(divergence.graphs[0].nodes)
    )


def _place_like(place: Place, node: Node) -> Place:
    """The nearest call around `node` of a layer of the same class."""
    if place.call is None or place.call.layer is None:  # A function, or a node of a file.
        return Place(node.call if place.call else None, node, place.is_known)
    for call in reversed(calls_around(node)):
        if type(call.layer) is type(place.call.layer):
            return Place(call, node, place.is_known)
    return UNKNOWN
