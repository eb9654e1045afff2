"""What a file shows of one run, and that as a graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from parity_core import nesting
from parity_core.arrays import Array, is_float
from parity_core.graph.nodes import Graph, Origin, Value, result_of
from parity_core.layers.weights import ARRAYS, Weight
from parity_core.operations import Effect, LayerCall, Signature
from parity_core.quantisation import Range


@dataclass(frozen=True)
class FileOperation:
    """A node of the file, by its own name and those of its tensors."""

    name: str
    operation: str
    moves: bool
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Inside:
    """One run: every tensor, the steps in order, and which tensors go in and out."""

    tensors: Mapping[Any, Array]
    steps: Iterable[FileOperation]
    inputs: Sequence[Any]
    outputs: Mapping[nesting.Path, Any]
    # The calibrated range of each result that has one.
    ranges: Mapping[Any, Range] = field(default_factory=dict)


def graph_of(inside: Inside) -> tuple[Graph, dict[Any, Value]]:
    tensors = inside.tensors
    values = {name: Value(tensors[name], Origin.INPUT, varies=True) for name in inside.inputs}
    graph = Graph(list(values.values()))

    def value_of(name: Any) -> Value:
        if name not in values:
            array = tensors[name]
            weight = (
                Weight(str(name), array, ARRAYS) if is_float(array) and array.size > 1 else None
            )
            values[name] = Value(array, Origin.WEIGHT if weight else Origin.CONSTANT, weight=weight)
        return values[name]

    for step in inside.steps:
        node = graph.add(
            step.operation,
            Effect.MOVES if step.moves else Effect.COMPUTES,
            [value_of(name) for name in step.inputs if name in tensors],
            signature=partial(Signature, (), step.arguments),
            call=LayerCall(None, step.name),
        )
        values |= {name: result_of(node, tensors[name]) for name in step.outputs if name in tensors}
        if node.call:
            graph.returned.append((node.call, node.outputs))
    return graph, {name: value_of(name) for name in inside.outputs.values()}
