"""One projection on one side that is several on the other, as query, key and value may be.

A kernel is taken to be fused if the other side has too few of its shape, but has spare kernels,
used one after another, whose widths add up to its own. It is then replaced by that many parts, each
a view of the same weight, and so is its bias.

The parts lie either one after another (qqkkvv), or head by head (qkvqkv). Shapes cannot tell which,
but the trace can: it shows how the projection's result is reshaped.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from parity_core.arrays import Array
from parity_core.graph.layouts import Shape
from parity_core.graph.nodes import Graph
from parity_core.layers import Slot
from weight_transfer.models.tensors import NamedTensor

log = logging.getLogger(__name__)

# Attention has three, and an LSTM's gates are four.
MOST_PARTS = 4
ATTENTION_PARTS = ("query", "key", "value")


class _Split(NamedTuple):
    """Along which of a kernel's axes its parts lie, and how wide each is."""

    axis: int
    widths: list[int]


def with_fused_kernels_split(
    tensors: Sequence[list[NamedTensor]], graphs: Sequence[Graph]
) -> tuple[list[NamedTensor], list[NamedTensor]]:
    """Each side's tensors, with its parts in the place of each fused kernel."""
    sources, targets = tensors
    sources = _split_to_fit(sources, targets, graphs[0])
    targets = _split_to_fit(targets, sources, graphs[1])
    return sources, targets


def _split_to_fit(
    own: list[NamedTensor], others: list[NamedTensor], graph: Graph
) -> list[NamedTensor]:
    their_kernels = _kernels(others)
    theirs = _count_by_sizes(their_kernels)
    for kernel in _kernels(own):
        ours = _count_by_sizes(_kernels(own))
        surplus, lacking = ours - theirs, theirs - ours
        if surplus[_sizes(kernel.shape)]:
            spare = [other for other in their_kernels if lacking[_sizes(other.shape)]]
            if split := next(_splits(kernel, spare, lacking), None):
                own = _with_parts(own, kernel, split, graph)
    return own


def _sizes(shape: Shape) -> Shape:
    """What is the same for a kernel in any layout."""
    return tuple(sorted(size for size in shape if size > 1))


def _kernels(tensors: list[NamedTensor]) -> list[NamedTensor]:
    return [
        tensor
        for tensor in tensors
        if tensor.role in (None, "kernel") and len(tensor.slots) == 1
        if len(_sizes(tensor.shape)) > 1
    ]


def _count_by_sizes(kernels: list[NamedTensor]) -> Counter[Shape]:
    return Counter(_sizes(kernel.shape) for kernel in kernels)


def _splits(
    fused: NamedTensor, spare: list[NamedTensor], lacking: Counter[Shape]
) -> Iterator[_Split]:
    """Each way in which neighbours among the `spare` kernels fill the fused one."""
    # In the neutral layout the outputs come last. A raw kernel may have them first.
    last = len(fused.shape) - 1
    axes = [last] if fused.role else [last, 0]
    for count in range(2, MOST_PARTS + 1):
        for start in range(len(spare) - count + 1):
            parts = spare[start : start + count]
            if _count_by_sizes(parts) <= lacking:
                yield from filter(None, (_split_into(parts, fused, axis) for axis in axes))


def _split_into(parts: list[NamedTensor], fused: NamedTensor, axis: int) -> _Split | None:
    other_axes = (*fused.shape[:axis], *fused.shape[axis + 1 :])
    widths = [part.size // math.prod(other_axes) for part in parts]
    shapes_fit = all(
        _sizes((*other_axes, width)) == _sizes(part.shape)
        for width, part in zip(widths, parts, strict=True)
    )
    return _Split(axis, widths) if shapes_fit and sum(widths) == fused.shape[axis] else None


def _with_parts(
    own: list[NamedTensor], fused: NamedTensor, split: _Split, graph: Graph
) -> list[NamedTensor]:
    total, count = sum(split.widths), len(split.widths)
    biases = [t for t in own if t.group is fused.group and t.minor_role and t.size == total]
    heads = _interleaved_heads(fused, split.widths, graph)
    log.info("%s is taken to be %d kernels, interleaved over %d heads.", fused.name, count, heads)
    axes = {fused: split.axis} | {bias: bias.shape.index(total) for bias in biases}

    parts = []
    for index, (start, stop) in enumerate(pairwise([0, *accumulate(split.widths)])):
        group = object()
        label = ATTENTION_PARTS[index] if count == len(ATTENTION_PARTS) else str(index)
        in_each_head = slice(start // heads, stop // heads)
        for whole, axis in axes.items():
            slot = whole.slots[0]
            arrange = partial(_part_of, slot.arrange, axis, heads, in_each_head)
            name = f"{whole.name}[{index + 1} of {count}]"
            slots = (Slot(slot.role, slot.weight, arrange),)
            parts.append(replace(whole, name=name, group=group, slots=slots, part=label))

    kept = [tensor for tensor in own if tensor not in biases]
    position = kept.index(fused)
    return [*kept[:position], *parts, *kept[position + 1 :]]


def _part_of(
    arrange: Callable[[Array], Array], axis: int, heads: int, in_each_head: slice, native: Array
) -> Array:
    whole = arrange(native)
    before, after = whole.shape[:axis], whole.shape[axis + 1 :]
    by_head = whole.reshape(*before, heads, -1, *after)
    index = [slice(None)] * by_head.ndim
    index[axis + 1] = in_each_head
    return by_head[tuple(index)].reshape(*before, -1, *after)


def _interleaved_heads(fused: NamedTensor, widths: list[int], graph: Graph) -> int:
    """More than 1 if the result is first split by head, so that each head holds all the parts."""
    for shape in _shapes_of_the_result(fused, graph):
        # Its last axis becomes (heads, rest) or (heads, parts, rest), or has the parts first.
        for factors in (shape[-2:], shape[-3:]):
            is_split = len(shape) > len(factors) and math.prod(factors) == sum(widths)
            if is_split and factors[0] > 1:
                return factors[0] if _has_heads_first(factors, widths) else 1
    return 1


def _has_heads_first(factors: Shape, widths: list[int]) -> bool:
    first, *middle, _ = factors
    if first == len(widths) or any(size != len(widths) for size in middle):
        return False
    return all(width % first == 0 for width in widths)


def _shapes_of_the_result(kernel: NamedTensor, graph: Graph) -> Iterator[Shape]:
    """Each that the projection's result takes on, for as long as it stays whole."""
    key = kernel.weight.key
    users = (node for node in graph.nodes if any(weight.key == key for weight in node.weights))
    value = next((result for node in users for result in node.outputs if result.varies), None)
    while value and value.users and value.users[0].outputs:
        following = value.users[0].outputs[0]
        if following.array.size != value.array.size:
            return
        value = following
        yield value.array.shape
