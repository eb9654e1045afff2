"""Two sides aligned on one input, and moved on past each place where they diverge.

This joins live sides to `parity_core.graph`, which knows only graphs. Both sides are traced, and
the one that is cheaper to patch becomes the driven run. Their outputs are paired by name, with each
side's own axis order undone. The caller then finds a cut, applies its patches, and looks again, so
that one input shows every fault and not only the first.

A patch is applied by replaying the traced operations. If it has other sizes than the value that it
replaces, those operations no longer fit, and the model itself runs again with the patch put in.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from parity_core.arrays import Array, Arrays
from parity_core.errors import ModelError
from parity_core.graph.alignment import Alignment, Patches, Sink
from parity_core.graph.nodes import Graph, Node, Origin, Value
from parity_core.graph.weight_cuts import units_by_weight
from parity_core.operations import Hook, Operation, Proceed, Tensors
from parity_core.pair import ROLES, Pair
from parity_core.side import Capability, Mode, Side

log = logging.getLogger(__name__)

# Shared values may differ by this many floors, as a root mean square. Rounding does not add up
# along an aligned run, so it is that of a few operations.
SHARED_WITHIN = 3


class Divergence:
    """Only the named `outputs` count, or all of them if it is None. `real` masks their padding.
    `sharpness` divides the tolerance, to look for a fainter fault."""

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
        self._outputs = outputs
        self._real = real or {}
        self.tolerance = SHARED_WITHIN * pair.precision.floor / sharpness
        # The reference's and the port's.
        self.graphs = [
            _traced(side, arrays, mode) for side, mode in zip(pair.sides, modes, strict=True)
        ]
        # Which side has each part in the alignment: 0 for the reference, and 1 for the port.
        self.driven, self.fixed = sorted((0, 1), key=self._cost_of_driving)
        log.info("The %s is patched with values of the %s.", ROLES[self.driven], ROLES[self.fixed])
        # The driven side's and the fixed side's.
        units = [units_by_weight(side.layers()) for side in pair.sides]
        self.units = units[self.driven], units[self.fixed]
        self.alignment = self._aligned(Patches())

    def lost(self, side: int) -> list[Node]:
        """The operations of one side that lead to a difference, past no shared value."""
        return self.alignment.lost_driven if side == self.driven else self.alignment.lost_fixed

    def apply(self, patches: Patches) -> None:
        """Move past a cut. It may replace `alignment`, and the driven side's graph."""
        nodes = self.alignment.driven.nodes
        keeps_sizes = all(
            array.shape == nodes[index].inputs[slot].array.shape
            for (index, slot), array in patches.edges.items()
        )
        if keeps_sizes:
            self.alignment.apply(patches)
        else:
            self._run_again_with(patches)

    def _cost_of_driving(self, side: int) -> tuple[bool, bool, bool, int]:
        graph = self.graphs[side]
        can_be_patched = self.pair.sides[side].can(Capability.PATCH) and bool(graph.nodes)
        # A replay would not round as the traced run did.
        has_other_rounding = self.modes[side].rounding is not None
        # Only a patch can take a run past the place where it raised.
        return not can_be_patched, has_other_rounding, not graph.error, len(graph.nodes)

    def _run_again_with(self, patches: Patches) -> None:
        log.info("A patch has other sizes, so the %s runs again with it.", ROLES[self.driven])
        earlier = self.alignment.patches
        merged = Patches(earlier.edges | patches.edges, earlier.weights)
        mode = self.modes[self.driven]
        patching = replace(mode, hooks=(_Patching(merged), *mode.hooks))
        self.graphs[self.driven] = self.pair.sides[self.driven].trace(self.arrays, patching)
        self._outputs = list(self.alignment.sinks)  # Those that were dropped stay so.
        self.alignment = self._aligned(merged)

    def _aligned(self, patches: Patches) -> Alignment:
        driven, fixed = self.graphs[self.driven], self.graphs[self.fixed]
        names = driven.outputs if self._outputs is None else self._outputs
        sinks = {
            name: self._sink(name, driven.outputs[name], fixed.outputs[name])
            for name in names
            if name in driven.outputs and name in fixed.outputs
        }
        return Alignment(driven, fixed, sinks, self.tolerance, patches)

    def _sink(self, name: str, driven: Value, fixed: Value) -> Sink:
        """Each side's convention leads from its own axis order to the reference's."""
        sides = self.pair.sides
        from_fixed = sides[self.fixed].convention.output_order(name, fixed.array.ndim)
        to_driven = np.argsort(sides[self.driven].convention.output_order(name, driven.array.ndim))
        sink = Sink(driven, fixed)
        if fixed.array.ndim == driven.array.ndim:
            places = np.arange(fixed.array.size).reshape(fixed.array.shape)
            sink.order = places.transpose(from_fixed).transpose(to_driven)
        if name in self._real:
            real = self._real[name].transpose(to_driven)
            if real.shape == driven.array.shape:
                sink.real = real
        return sink


def _traced(side: Side, arrays: Arrays, mode: Mode) -> Graph:
    """A side that shows nothing of its inside is a graph of its inputs and outputs."""
    if side.can(Capability.TRACE):
        return side.trace(arrays, mode)
    inputs = [Value(array, Origin.INPUT, varies=True) for array in side.convention.inputs(arrays)]
    try:
        results = side.convention.named(side.run_raw(arrays, mode))
    except ModelError as error:
        return Graph(inputs, error=str(error))
    outputs = {name: Value(y, Origin.CONSTANT, varies=True) for name, y in results.items()}
    return Graph(inputs, outputs=outputs)


class _Patching(Hook):
    """Puts patches into a live run. It numbers the operations as a `GraphTracer` does."""

    def __init__(self, patches: Patches) -> None:
        self._edges = patches.edges
        self._count = 0

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        if operation.reads is not None:
            return proceed(operation)
        index = self._count
        self._count += 1
        operands = list(operation.operands)
        for slot, tensor in enumerate(operands):
            if (array := self._edges.get((index, slot))) is not None:
                operands[slot] = operation.converter.to_tensor(array, tensor)
        return proceed(replace(operation, operands=operands))
