"""Kernels that a side computes from parts, as under weight norm or spectral norm.

The other side may store the finished kernel, and then the parts have no counterparts. Such a kernel
shows in the trace, as a value that is computed from several weights alone and then meets the input.
It takes the place of its parts in the list of tensors. As a source it is read from a run. As a
target it can be filled only under weight norm, where the parts follow from the kernel.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.nodes import Graph, Origin, Value, ancestors
from parity_core.layers import Layer, Slot, Weight
from parity_core.layers.tensors import ValueOf
from weight_transfer.models.tensors import NamedTensor

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldedKernel(NamedTensor):
    """Its slots are its parts, the largest first."""

    kernel_shape: tuple[int, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.kernel_shape

    @property
    def can_unfold(self) -> bool:
        """Under weight norm, any kernel has a direction and a length."""
        return len(self.slots) == 2 and len(self.weights[1].shape) in (0, len(self.shape))

    def read(self, value_of: ValueOf = Weight.read) -> Array:
        """No weight holds it, so `value_of` has to know the kernel itself, from `in_graph`."""
        return value_of(self)  # type: ignore[arg-type]

    def in_graph(self, graph: Graph) -> Array:
        """Its value in a run of its side."""
        keys = {weight.key for weight in self.weights}
        kernels = _computed_kernels(graph)
        return next(each.array for each in kernels if {w.key for w in each.made_of} == keys)

    def fills(self, values: Array) -> list[tuple[Slot, Array]]:
        direction, length = self.slots
        length_shape = length.weight.shape or (1,) * values.ndim
        summed_axes = tuple(axis for axis, size in enumerate(length_shape) if size == 1)
        norms = np.sqrt(np.square(values, dtype=np.float64).sum(summed_axes))
        return [(direction, values), (length, np.asarray(norms.astype(values.dtype)))]


def with_folded_kernels(
    tensors: Sequence[list[NamedTensor]], graphs: Sequence[Graph]
) -> list[list[NamedTensor]]:
    """Each side's tensors, with a kernel in the place of any parts that the other side lacks."""
    sources, targets = tensors
    return [_folded(sources, targets, graphs[0]), _folded(targets, sources, graphs[1])]


def _folded(own: list[NamedTensor], others: list[NamedTensor], graph: Graph) -> list[NamedTensor]:
    surplus = _sizes_that_run(own) - _sizes_that_run(others)
    raw = {tensor.weight.key: tensor for tensor in own if tensor.role is None}
    for value in _computed_kernels(graph):
        if not all(weight.key in raw for weight in value.made_of):
            continue
        parts = sorted((raw[weight.key] for weight in value.made_of), key=lambda part: -part.size)
        largest, *smaller = parts
        is_kernel = largest in own and largest.size == value.array.size
        if is_kernel and any(surplus[part.size] for part in smaller):
            kernel = _kernel_of(value, parts, own)
            log.info("%s are taken as one kernel, since the other side lacks them.", kernel.name)
            own = [kernel if each is largest else each for each in own if each not in smaller]
    return own


def _sizes_that_run(tensors: list[NamedTensor]) -> Counter[int]:
    return Counter(tensor.size for tensor in tensors if tensor.runs)


def _kernel_of(value: Value, parts: list[NamedTensor], own: list[NamedTensor]) -> FoldedKernel:
    largest = parts[0]
    layer = _layer_that_uses(value, largest.layer)
    # It goes with that layer's bias, if there is one.
    groups = (tensor.group for tensor in own if tensor.layer is layer and tensor.role)
    return FoldedKernel(
        layer,
        unit=None,
        role=None,
        slots=tuple(part.slots[0] for part in parts),
        name=" and ".join(part.name for part in parts),
        group=next(groups, largest.group),
        first_use=largest.first_use,
        kernel_shape=value.array.shape,
    )


def _layer_that_uses(kernel: Value, owner: Layer) -> Layer:
    """torch keeps the parts in a layer of their own, inside the one that uses the kernel."""
    call = kernel.users[0].call if kernel.users else None
    path = call.path if call else ""
    return next((layer for layer in owner.lineage() if layer.path == path), owner)


def _computed_kernels(graph: Graph) -> Iterator[Value]:
    """What is computed from several weights and nothing else, as it is before any move."""
    for value in graph.values():
        if len(value.made_of) > 1 and _meets_the_input(value):
            kernel = value.before_moves()
            if not _takes_a_table(kernel):
                yield kernel


def _meets_the_input(value: Value) -> bool:
    return any(result.varies for user in value.users for result in user.outputs)


def _takes_a_table(value: Value) -> bool:
    """Whether any constant but a single number, such as an epsilon, goes into it."""
    operands = (operand for node in ancestors([value]) for _, operand in node.data)
    return any(each.origin is Origin.CONSTANT and each.array.size != 1 for each in operands)
