"""A graph and its layers as plain data, for a recording. The arrays are set aside.

A stored graph is a set of lists, whose entries name each other by position:

    values    {"array": what `keep` gave} or {"moved": [value, *plan]}, and "weight": its name
    calls     [path, parent call, whether it is a stock layer]
    nodes     [name, effect, input values, output values, call, arguments]
    inputs    values
    outputs   {name: value}
    returned  [call, values]

Every release must open the recordings of earlier ones, so this form may only be added to. To keep
it small, large weights are stored empty, and a mere transposition as the plan that makes it. Source
lines are left out: the code may be gone, and its paths are one machine's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.layouts import Plan, plans
from parity_core.graph.nodes import Graph, Node, Origin, Value, result_of
from parity_core.layers import Kind, Layer
from parity_core.layers.weights import ARRAYS, Weight
from parity_core.operations import Effect, LayerCall, Signature

# Anything that JSON can hold.
Plain = Any
# Weights and tables beyond this many values are stored empty.
LARGEST_CONSTANT = 4096
# Up to this many values, a plan would save next to nothing.
TOO_SMALL_FOR_A_PLAN = 64


def stored_layers(layers: Sequence[Layer]) -> Plain:
    return [
        {
            "path": layer.path,
            "class": layer.class_name,
            "parent": layer.parent.path if layer.parent else None,
            "kind": layer.kind.name,
            "is_stock": layer.is_stock,
            "settings": _plain_settings(layer.settings),
            "written": _plain_settings(layer.written),
        }
        for layer in layers
        if layer.native is not None
    ]


def restored_layers(stored: Plain) -> list[Layer]:
    layers: dict[str, Layer] = {}
    for entry in stored:
        # Only its class's name is ever asked of it.
        stand_in = type(entry["class"], (), {})()
        layers[entry["path"]] = Layer(
            stand_in,
            entry["path"],
            layers.get(entry["parent"]),
            kind=Kind[entry["kind"]],
            is_stock=entry["is_stock"],
            settings=_with_tuples(entry["settings"]),
            written=_with_tuples(entry["written"]),
        )
    return list(layers.values())


def stored_graph(graph: Graph, keep: Callable[[Array], Plain]) -> Plain:
    """`keep` sets an array aside, and gives what `restored_graph` will fetch it by."""
    values = {value: position for position, value in enumerate(graph.values())}
    calls = {call: position for position, call in enumerate(_calls_in(graph))}
    return {
        "values": [_stored_value(value, values, keep) for value in values],
        "calls": [_stored_call(call, calls) for call in calls],
        "nodes": [_stored_node(node, values, calls) for node in graph.nodes],
        "inputs": [values[value] for value in graph.inputs],
        "outputs": {name: values[value] for name, value in graph.outputs.items()},
        "returned": [
            [calls[call], [values[value] for value in results if value in values]]
            for call, results in graph.returned
        ],
    }


def restored_graph(stored: Plain, fetch: Callable[[Plain], Array]) -> Graph:
    """Its nodes cannot be replayed, so it can only be the fixed run of an alignment."""
    arrays = _restored_arrays(stored["values"], fetch)
    calls = _restored_calls(stored["calls"])
    values = {at: Value(arrays[at], Origin.INPUT, varies=True) for at in stored["inputs"]}
    graph = Graph(inputs=list(values.values()))

    def value_at(position: int, varies: bool = False) -> Value:
        """What is no input and no result so far is a weight or a constant."""
        if position not in values:
            name, array = stored["values"][position].get("weight"), arrays[position]
            weight = Weight(name, array, ARRAYS) if name else None
            origin = Origin.WEIGHT if weight else Origin.CONSTANT
            values[position] = Value(array, origin, weight=weight, varies=varies)
        return values[position]

    for name, effect, inputs, outputs, call, arguments in stored["nodes"]:
        node = graph.add(
            name,
            Effect[effect],
            [value_at(position) for position in inputs],
            call=None if call is None else calls[call],
            signature=partial(Signature, (), _with_tuples(arguments)),
        )
        for position in outputs:
            values[position] = result_of(node, arrays[position])
    for name, position in stored["outputs"].items():
        graph.outputs[name] = value_at(position, varies=True)
    for call, results in stored["returned"]:
        graph.returned.append((calls[call], [value_at(position) for position in results]))
    return graph


def _calls_in(graph: Graph) -> list[LayerCall]:
    """Parents first."""
    innermost = [node.call for node in graph.nodes if node.call]
    innermost += [call for call, _ in graph.returned]
    return list(dict.fromkeys(call for each in innermost for call in each.lineage()))


def _stored_value(
    value: Value, positions: Mapping[Value, int], keep: Callable[[Array], Plain]
) -> Plain:
    if not value.varies and value.array.size > LARGEST_CONSTANT:
        entry = {"array": keep(np.zeros(0, value.array.dtype))}
    elif moved := _as_moved(value):
        source, plan = moved
        entry = {"moved": [positions[source], *plan]}
    else:
        entry = {"array": keep(value.array)}
    if value.weight:
        entry["weight"] = value.weight.name
    return entry


def _stored_call(call: LayerCall, calls: Mapping[LayerCall, int]) -> Plain:
    return [call.path, calls[call.parent] if call.parent else None, call.is_stock]


def _stored_node(node: Node, values: Mapping[Value, int], calls: Mapping[LayerCall, int]) -> Plain:
    return [
        node.name,
        node.effect.name,
        [values[value] for value in node.inputs],
        [values[value] for value in node.outputs],
        calls[node.call] if node.call else None,
        _plain_settings(node.signature().arguments) if node.computes else {},
    ]


def _as_moved(value: Value) -> tuple[Value, Plan] | None:
    """What it is a mere transposition of, so that its values need not be stored again."""
    if not (value.varies and value.node and value.node.inputs):
        return None
    source = value.node.inputs[0]
    if source.varies and source.array.size == value.array.size > TOO_SMALL_FOR_A_PLAN:
        for plan in plans(source.array.shape, value.array.shape):
            moved = plan.apply(source.array)
            if moved.dtype == value.array.dtype and np.array_equal(moved, value.array):
                return source, plan
    return None


def _restored_arrays(stored_values: Plain, fetch: Callable[[Plain], Array]) -> list[Array]:
    arrays: list[Array] = []
    for entry in stored_values:
        if "moved" in entry:
            source, *plan = entry["moved"]
            arrays.append(Plan(*plan).apply(arrays[source]))
        else:
            arrays.append(fetch(entry["array"]))
    return arrays


def _restored_calls(stored_calls: Plain) -> list[LayerCall]:
    calls: list[LayerCall] = []
    for path, parent, is_stock in stored_calls:
        calls.append(LayerCall(None, path, None if parent is None else calls[parent], is_stock))
    return calls


def _plain_settings(settings: Mapping[str, Any]) -> Plain:
    """Less those that JSON cannot hold."""
    return {name: value for name, value in settings.items() if _is_plain(value)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    if type(value) is float:
        return math.isfinite(value)
    return type(value) in (bool, int, str)


def _with_tuples(settings: Plain) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()
    }
