"""Two sides aligned on one input, and moved on past each place where they part."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from parity_core.arrays import Array, Arrays
from parity_core.errors import ModelError
from parity_core.graph.alignment import Alignment, Patches, Sink
from parity_core.graph.nodes import Graph, Origin, Value
from parity_core.graph.stored import units_by_weight
from parity_core.operations import Hook, Operation, Proceed, Tensors
from parity_core.pair import Pair
from parity_core.side import Capability, Mode, Side

# Shared values may differ by this many floors, as a root mean square.
SHARED_WITHIN = 3


class Parting:
    """`driven` is 0 for the reference and 1 for the port: whichever can be patched more cheaply.

    Only `outputs` count, or all of them if it is None. `real` masks their padding.
    """

    def __init__(
        self,
        pair: Pair,
        arrays: Arrays,
        modes: tuple[Mode, Mode],
        outputs: Collection[str] | None = None,
        real: Mapping[str, Array] | None = None,
        sharpness: float = 1,
    ) -> None:
        self.pair, self.arrays, self.modes = pair, arrays, modes
        self._outputs, self._real = outputs, real or {}
        self.graphs = [
            _traced(side, arrays, mode) for side, mode in zip(pair.sides, modes, strict=True)
        ]
        costs = [
            (
                not side.can(Capability.PATCH) or not graph.nodes,
                mode.rounding is not None,
                len(graph.nodes),
            )
            for side, graph, mode in zip(pair.sides, self.graphs, modes, strict=True)
        ]
        self.driven = int(costs[1] < costs[0])
        self.tolerance = SHARED_WITHIN * pair.precision.floor / sharpness
        units = [units_by_weight(side.layers()) for side in pair.sides]
        self.units = units[self.driven], units[1 - self.driven]
        self.alignment = self._align(Patches())

    def apply(self, patches: Patches) -> None:
        alignment, nodes = self.alignment, self.alignment.driven.nodes
        fits = all(
            a.shape == nodes[index].inputs[slot].array.shape
            for (index, slot), a in patches.edges.items()
        )
        if fits:
            return alignment.apply(patches)
        # Later nodes have the old sizes in their arguments, so the model itself must run again.
        merged = Patches(alignment.patches.edges | patches.edges, alignment.patches.weights)
        mode, side = self.modes[self.driven], self.pair.sides[self.driven]
        hooks = (_Patching(merged), *mode.hooks)
        self.graphs[self.driven] = side.trace(self.arrays, replace(mode, hooks=hooks))
        self._outputs = list(alignment.sinks)
        self.alignment = self._align(merged)

    def _align(self, patches: Patches) -> Alignment:
        driven, fixed = self.graphs[self.driven], self.graphs[1 - self.driven]
        ours, theirs = (self.pair.sides[i].convention for i in (self.driven, 1 - self.driven))
        sinks = {}
        for name in driven.outputs if self._outputs is None else self._outputs:
            if name in driven.outputs and name in fixed.outputs:
                own, other = driven.outputs[name], fixed.outputs[name]
                back = np.argsort(ours.output_order(name, own.array.ndim))
                order = np.arange(other.array.size).reshape(other.array.shape)
                order = order.transpose(theirs.output_order(name, order.ndim))
                sinks[name] = Sink(
                    own, other, order.transpose(back) if order.ndim == len(back) else None
                )
                if name in self._real and self._real[name].transpose(back).shape == own.array.shape:
                    sinks[name].real = self._real[name].transpose(back)
        return Alignment(driven, fixed, sinks, self.tolerance, patches)


def _traced(side: Side, arrays: Arrays, mode: Mode) -> Graph:
    """A side that shows nothing of its inside is a graph of its inputs and outputs."""
    if side.can(Capability.TRACE):
        return side.trace(arrays, mode)
    inputs = [Value(array, Origin.INPUT, varies=True) for array in side.convention.inputs(arrays)]
    try:
        outputs = side.convention.named(side.run_raw(arrays, mode))
    except ModelError as error:
        return Graph(inputs, error=str(error))
    return Graph(
        inputs, outputs={n: Value(y, Origin.CONSTANT, varies=True) for n, y in outputs.items()}
    )


class _Patching(Hook):
    def __init__(self, patches: Patches) -> None:
        self.patches, self.index = patches, -1

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        if operation.reads is not None:
            return proceed(operation)
        self.index += 1
        operands = list(operation.operands)
        for slot, tensor in enumerate(operands):
            if (array := self.patches.edges.get((self.index, slot))) is not None:
                operands[slot] = operation.converter.to_tensor(array, tensor)
        return proceed(replace(operation, operands=operands))
