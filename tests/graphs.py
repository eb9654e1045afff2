"""Graphs made by hand, in NumPy alone, for tests of alignment and diagnosis.

    net = Net(x)
    hidden = net.relu(net.dense(net.input, kernel))
    graph = net.returning(net.dense(hidden, other_kernel))

Each operation is computed as it is added, and can be replayed as a traced one can.
"""

import numpy as np

from parity_core.errors import ModelError
from parity_core.graph.alignment import Alignment, Sink
from parity_core.graph.nodes import Graph, Origin, Value, result_of
from parity_core.layers import Kind, Layer, Slot, Unit, Weight
from parity_core.layers.weights import ARRAYS
from parity_core.operations import Effect, LayerCall

TOLERANCE = 1e-6


def drawn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


class Net:
    def __init__(self, x):
        self.input = Value(x, Origin.INPUT, varies=True)
        self.graph = Graph([self.input])
        # One for each call of `dense`.
        self.layers = []

    def compute(self, name, function, *operands, effect=Effect.COMPUTES, call=None):
        def replay(arrays, changes, upcast):
            try:
                return [function(*arrays)]
            except ValueError as error:
                raise ModelError(str(error)) from error

        node = self.graph.add(name, effect, operands, replay=replay, call=call)
        return result_of(node, function(*(operand.array for operand in operands)))

    def move(self, name, function, *operands):
        return self.compute(name, function, *operands, effect=Effect.MOVES)

    def dense(self, x, kernel):
        path = f"dense{len(self.layers)}"
        weight = Weight(f"{path}.kernel", kernel.copy(), ARRAYS)
        unit = Unit(path, Kind.LINEAR, (Slot("kernel", weight),))
        self.layers.append(Layer(None, path, kind=Kind.LINEAR, units=[unit], weights=[weight]))
        stored = Value(weight.variable, Origin.WEIGHT, weight=weight)
        return self.compute("matmul", np.matmul, x, stored, call=LayerCall(None, path))

    def relu(self, x):
        return self.compute("relu", lambda array: np.maximum(array, 0), x)

    def tanh(self, x):
        return self.compute("tanh", np.tanh, x)

    def add(self, a, b):
        return self.compute("add", np.add, a, b)

    def transpose(self, x):
        return self.move("transpose", np.transpose, x)

    def constant(self, array):
        return Value(np.asarray(array), Origin.CONSTANT)

    def returning(self, value):
        self.graph.outputs = {"output": value}
        return self.graph


def aligned(driven, fixed):
    """Of two graphs whose outputs have one layout."""
    sinks = {}
    for name, theirs in fixed.outputs.items():
        order = np.arange(theirs.array.size).reshape(theirs.array.shape)
        sinks[name] = Sink(driven.outputs[name], theirs, order)
    return Alignment(driven, fixed, sinks, TOLERANCE)


def chain(x, *steps):
    """A net that applies each step in turn: a kernel, or the name of a method of `Net`."""
    net = Net(x)
    value = net.input
    for step in steps:
        value = getattr(net, step)(value) if isinstance(step, str) else net.dense(value, step)
    net.returning(value)
    return net


def names(nodes):
    return [node.name for node in nodes]
