"""Slips of naming: the port runs one layer in place of another, or returns two outputs exchanged.

Either makes many later values differ, each of which would pass for a fault of its own. So they are
looked for before the walk.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from layerparity.diagnosis.branches import PORT, REFERENCE
from layerparity.diagnosis.findings import Finding, Located
from layerparity.diagnosis.placing import located_at
from layerparity.diagnosis.placing.places import calls_around
from layerparity.diagnosis.placing.source import line_that_returns
from layerparity.results import Fault
from parity_core.arrays import Array
from parity_core.divergence import Divergence
from parity_core.graph.likeness import Content
from parity_core.graph.nodes import Graph
from parity_core.layers import Layer
from parity_core.operations import LayerCall


def mix_up(divergence: Divergence) -> Located | None:
    return _exchanged_outputs(divergence) or _another_layer(divergence)


def _exchanged_outputs(divergence: Divergence) -> Located | None:
    """If each output that fails is one that the other side returns in another place."""
    failing, tolerance = list(divergence.alignment.failing()), divergence.tolerance
    in_reference, in_port = (
        {name: Content(graph.outputs[name].array, tolerance) for name in failing}
        for graph in divergence.graphs
    )
    really = {}
    for name, own in in_port.items():
        alike = [other for other, content in in_reference.items() if own.is_like(content)]
        if not alike or name in alike:
            return None
        really[name] = alike[0]
    if not really:
        return None
    pairs = (f"the port's {name} is the reference's {other}" for name, other in really.items())
    fault = Fault("wiring", ", and ".join(pairs), "return them in the reference's order")
    first, second = next(iter(really.items()))
    if call := _call_that_exchanges(divergence, first, second):
        fault = replace(fault, port_layer=call.path, port_source=line_that_returns(call))
    return Located(fault)


def _call_that_exchanges(divergence: Divergence, first: str, second: str) -> LayerCall | None:
    """The port's first call that returns two outputs in an order in which none of the reference's
    returns them. The port's `first` is the reference's `second`."""
    reference, port = divergence.graphs
    right = {order for _, order in _orders(reference, second, first)}
    return next((call for call, order in _orders(port, first, second) if order not in right), None)


def _orders(graph: Graph, first: str, second: str) -> Iterator[tuple[LayerCall, bool]]:
    """Each call that returns both outputs, and whether `first` comes first there."""
    one, other = (graph.outputs[name].before_moves() for name in (first, second))
    for call, returned in graph.returned:
        values = [value.before_moves() for value in returned]
        if one in values and other in values:
            yield call, values.index(one) < values.index(other)


def _another_layer(divergence: Divergence) -> Located | None:
    """The port never runs a layer whose weights the reference uses. At the first place where the
    two part, it runs one of the same class, which it also runs elsewhere."""
    graph = divergence.graphs[PORT]
    node = next((each for each in divergence.lost(PORT) if each.computes and each.weights), None)
    if node is None or graph.error:
        return None
    layers = {layer.path: layer for layer in divergence.pair.port.layers()}
    ran = [call.path for call, _ in graph.returned]
    for call in calls_around(node):
        if ran.count(call.path) > 1 and (idle := _idle_like(divergence, call, layers, set(ran))):
            evidence = (
                f"the port runs {call.path!r} here, as it does elsewhere, and never {idle.path!r}, "
                "which has the weights that the reference uses"
            )
            found = located_at(divergence, PORT, node, Finding("wiring", evidence, None))
            caller = call.parent.path if call.parent else None
            line = next(iter(call.lines), None)
            return Located(Fault("wiring", evidence, None, found.fault.layer, caller, None, line))
    return None


def _idle_like(
    divergence: Divergence, call: LayerCall, layers: dict[str, Layer], ran: set[str]
) -> Layer | None:
    used = {_fingerprint(x.array) for x in divergence.graphs[REFERENCE].values() if x.weight}
    for layer in layers.values():
        if type(layer.native) is type(call.layer) and layer.path not in ran:
            inner = (each for each in layers.values() if layer in each.lineage())
            own = [_fingerprint(weight.read()) for each in inner for weight in each.weights]
            if own and own[0] in used:
                return layer
    return None


def _fingerprint(array: Array) -> tuple[int, float, float]:
    """The same in any layout."""
    return array.size, float(np.min(array, initial=np.inf)), float(np.max(array, initial=-np.inf))
