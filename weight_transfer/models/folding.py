"""Kernels that a side computes from parts, as under weight norm or spectral norm."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.nodes import Graph, Origin, Value, ancestors
from parity_core.layers import Slot
from weight_transfer.models.tensors import Tensor, ValueOf


@dataclass(frozen=True, eq=False)
class Folded(Tensor):
    """The kernel itself. Its slots are its parts, the largest first."""

    own_shape: tuple[int, ...] = ()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.own_shape

    def read(self, value_of: ValueOf) -> Array:
        return value_of(self)  # type: ignore[arg-type]

    def in_graph(self, graph: Graph) -> Array:
        """Its value in a run of its side."""
        return next(
            v.array
            for v in _computed_kernels(graph)
            if {w.key for w in v.made_of} == {w.key for w in self.weights}
        )

    @property
    def can_unfold(self) -> bool:
        """Under weight norm, any kernel has a direction and a length."""
        return len(self.slots) == 2 and len(self.weights[1].shape) in (0, len(self.shape))

    def fills(self, values: Array) -> list[tuple[Slot, Array]]:
        sizes = self.weights[1].shape or (1,) * values.ndim
        axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
        length = np.sqrt(np.square(values, dtype=np.float64).sum(axes)).astype(values.dtype)
        return [(self.slots[0], values), (self.slots[1], np.asarray(length))]


def folded(tensors: Sequence[list[Tensor]], graphs: Sequence[Graph]) -> list[list[Tensor]]:
    """With a kernel in the place of its parts, wherever the other side lacks those."""
    sizes = [
        Counter(tensor.size for tensor in side if tensor.order is not None) for side in tensors
    ]
    result = []
    for index, (own, graph) in enumerate(zip(tensors, graphs, strict=True)):
        surplus = sizes[index] - sizes[1 - index]
        raw = {tensor.weights[0].key: tensor for tensor in own if tensor.role is None}
        for value in _computed_kernels(graph):
            parts = sorted(
                (raw[w.key] for w in value.made_of if w.key in raw), key=lambda t: -t.size
            )
            is_kernel = len(parts) == len(value.made_of) and parts[0].size == value.array.size
            if is_kernel and parts[0] in own and any(surplus[part.size] for part in parts[1:]):
                slots = tuple(part.slots[0] for part in parts)
                holder = value.users[0].call.path if value.users and value.users[0].call else ""
                layer = next(
                    (up for up in parts[0].layer.lineage() if up.path == holder), parts[0].layer
                )
                group = next((t.group for t in own if t.layer is layer and t.role), parts[0].group)
                name = " and ".join(part.name for part in parts)
                kernel = Folded(
                    name, layer, group, None, slots, parts[0].order, own_shape=value.array.shape
                )
                own = [kernel if t is parts[0] else t for t in own if t not in parts[1:]]
        result.append(own)
    return result


def _computed_kernels(graph: Graph) -> list[Value]:
    """What is computed from several weights and nothing else, as it is before any move."""
    found = []
    for value in graph.values():
        if len(value.made_of) > 1 and any(
            out.varies for user in value.users for out in user.outputs
        ):
            while value.node and not value.node.computes and len(value.node.data) == 1:
                value = value.node.data[0][1]
            nodes = ancestors([value], lambda value: False)
            constants = (v for node in nodes for _, v in node.data if v.origin is Origin.CONSTANT)
            found += [value] * all(constant.array.size == 1 for constant in constants)
    return found
