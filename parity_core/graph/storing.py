"""A graph and its layers as plain data, with the arrays set aside."""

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

Plain = Any
# Weights and tables beyond this many values are stored empty.
LARGEST_CONSTANT = 4096


def stored_layers(layers: Sequence[Layer]) -> Plain:
    return [
        {
            "path": layer.path,
            "class": layer.class_name,
            "parent": layer.parent.path if layer.parent else None,
            "kind": layer.kind.name,
            "is_stock": layer.is_stock,
            "settings": _plain(layer.settings),
            "written": _plain(layer.written),
        }
        for layer in layers
        if layer.native is not None
    ]


def restored_layers(stored: Plain) -> list[Layer]:
    layers: dict[str, Layer] = {}
    for each in stored:
        layers[each["path"]] = Layer(
            type(each["class"], (), {})(),
            each["path"],
            layers.get(each["parent"]),
            kind=Kind[each["kind"]],
            is_stock=each["is_stock"],
            settings=_with_tuples(each["settings"]),
            written=_with_tuples(each["written"]),
        )
    return list(layers.values())


def stored_graph(graph: Graph, keep: Callable[[Array], Plain]) -> Plain:
    """Source lines are left out: the code may be gone, and its paths are one machine's."""
    values = {value: index for index, value in enumerate(graph.values())}
    inner = [*(node.call for node in graph.nodes), *(call for call, _ in graph.returned)]
    lineages = (call for each in inner if each for call in each.lineage())
    calls = {call: index for index, call in enumerate(dict.fromkeys(lineages))}

    def contents(value: Value) -> Plain:
        if not value.varies and value.array.size > LARGEST_CONSTANT:
            return {"array": keep(np.zeros(0, value.array.dtype))}
        if moved := _as_moved(value):
            return {"moved": [values[moved[0]], *moved[1]]}
        return {"array": keep(value.array)}

    return {
        "values": [contents(v) | ({"weight": v.weight.name} if v.weight else {}) for v in values],
        "calls": [[c.path, calls[c.parent] if c.parent else None, c.is_stock] for c in calls],
        "nodes": [
            [
                node.name,
                node.effect.name,
                *([values[value] for value in each] for each in (node.inputs, node.outputs)),
                calls[node.call] if node.call else None,
                _plain(node.signature().arguments) if node.computes else {},
            ]
            for node in graph.nodes
        ],
        "inputs": [values[value] for value in graph.inputs],
        "outputs": {name: values[value] for name, value in graph.outputs.items()},
        "returned": [
            [calls[c], [values[v] for v in made if v in values]] for c, made in graph.returned
        ],
    }


def restored_graph(stored: Plain, fetch: Callable[[Plain], Array]) -> Graph:
    arrays: list[Array] = []
    for each in stored["values"]:
        source, *plan = each.get("moved", [None])
        arrays.append(Plan(*plan).apply(arrays[source]) if plan else fetch(each["array"]))
    values = {i: Value(arrays[i], Origin.INPUT, varies=True) for i in stored["inputs"]}
    graph, calls = Graph(list(values.values())), list[LayerCall]()
    for path, parent, is_stock in stored["calls"]:
        calls.append(LayerCall(None, path, None if parent is None else calls[parent], is_stock))

    def value_of(index: int, varies: bool = False) -> Value:
        name, array = stored["values"][index].get("weight"), arrays[index]
        weight = Weight(name, array, ARRAYS) if name else None
        origin = Origin.WEIGHT if weight else Origin.CONSTANT
        return values.setdefault(index, Value(array, origin, weight=weight, varies=varies))

    for name, effect, inputs, outputs, call, arguments in stored["nodes"]:
        node: Node = graph.add(
            name,
            Effect[effect],
            [value_of(index) for index in inputs],
            call=None if call is None else calls[call],
            signature=partial(Signature, (), _with_tuples(arguments)),
        )
        values |= {index: result_of(node, arrays[index]) for index in outputs}
    graph.outputs = {
        name: value_of(index, varies=True) for name, index in stored["outputs"].items()
    }
    graph.returned = [(calls[c], [value_of(i) for i in made]) for c, made in stored["returned"]]
    return graph


def _as_moved(value: Value) -> tuple[Value, Plan] | None:
    """What it is a mere transposition of, so that its values need not be stored again."""
    source = value.node.inputs[0] if value.node and value.node.inputs and value.varies else None
    if source and source.varies and source.array.size == value.array.size > 64:
        for plan in plans(source.array.shape, value.array.shape):
            moved = plan.apply(source.array)
            if moved.dtype == value.array.dtype and np.array_equal(moved, value.array):
                return source, plan
    return None


def _plain(settings: Mapping[str, Any]) -> Plain:
    def is_plain(value: Any) -> bool:
        if isinstance(value, tuple | list):
            return all(map(is_plain, value))
        return type(value) in (bool, int, str) or (type(value) is float and abs(value) < np.inf)

    return {name: value for name, value in settings.items() if is_plain(value)}


def _with_tuples(settings: Plain) -> dict[str, Any]:
    return {n: tuple(value) if isinstance(value, list) else value for n, value in settings.items()}
