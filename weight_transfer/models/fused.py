"""One projection on one side that is several on the other, as query, key and value may be."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.nodes import Graph
from parity_core.layers import Slot
from weight_transfer.models.tensors import Tensor

MOST_PARTS = 4


def split_fused(tensors: Sequence[list[Tensor]], graphs: Sequence[Graph]) -> list[list[Tensor]]:
    """With its parts in the place of each kernel that only they have counterparts for."""
    sides = list(tensors)
    for index, graph in enumerate(graphs):
        for fused in [tensor for tensor in sides[index] if _is_matrix(tensor)]:
            counts = [Counter(_sides(t) for t in side if _is_matrix(t)) for side in sides]
            lacking = counts[1 - index] - counts[index]
            if (counts[index] - counts[1 - index])[_sides(fused)]:
                spare = [t for t in sides[1 - index] if _is_matrix(t) and lacking[_sides(t)]]
                if cut := next(_cuts(fused, spare, lacking), None):
                    sides[index] = _with_parts(sides[index], fused, *cut, graph)
    return sides


def _sides(tensor: Tensor) -> tuple[int, ...]:
    return tuple(sorted(size for size in tensor.shape if size > 1))


def _is_matrix(tensor: Tensor) -> bool:
    return len(_sides(tensor)) > 1 and tensor.role in (None, "kernel") and len(tensor.slots) == 1


def _cuts(
    fused: Tensor, spare: list[Tensor], lacking: Counter[tuple[int, ...]]
) -> Iterator[tuple[int, list[int]]]:
    """(axis, widths): neighbours on the other side that fill the fused kernel along that axis."""
    axes = [len(fused.shape) - 1] if fused.role else [len(fused.shape) - 1, 0]
    for count in range(2, MOST_PARTS + 1):
        for run in (spare[start : start + count] for start in range(len(spare) - count + 1)):
            for axis in axes if Counter(map(_sides, run)) <= lacking else ():
                rest = fused.size // fused.shape[axis]
                widths = [part.size // rest for part in run]
                shapes = [
                    (*fused.shape[:axis], width, *fused.shape[axis + 1 :]) for width in widths
                ]
                fit = all(
                    tuple(sorted(n for n in s if n > 1)) == _sides(p)
                    for s, p in zip(shapes, run, strict=True)
                )
                if fit and sum(widths) == fused.shape[axis]:
                    yield axis, widths


def _with_parts(
    own: list[Tensor], fused: Tensor, axis: int, widths: list[int], graph: Graph
) -> list[Tensor]:
    biases = [t for t in own if t.group is fused.group and t.follows and t.size == sum(widths)]
    heads, ends = _heads(fused, widths, graph), [0, *accumulate(widths)]
    parts = []
    for index, (start, stop) in enumerate(pairwise(ends)):
        group, label = (
            object(),
            ("query", "key", "value")[index] if len(widths) == 3 else str(index),
        )
        for tensor in (fused, *biases):
            slot = tensor.slots[0]
            along = axis if tensor is fused else tensor.shape.index(sum(widths))
            arrange = partial(_part, slot.arrange, along, heads, start // heads, stop // heads)
            name = f"{tensor.name}[{index + 1} of {len(widths)}]"
            parts.append(
                replace(
                    tensor,
                    name=name,
                    group=group,
                    slots=(Slot(slot.role, slot.weight, arrange),),
                    part=label,
                )
            )
    return [each for t in own if t not in biases for each in (parts if t is fused else [t])]


def _part(
    arrange: Callable[[Array], Array], axis: int, heads: int, start: int, stop: int, native: Array
) -> Array:
    whole = arrange(native)
    by_head = whole.reshape(*whole.shape[:axis], heads, -1, *whole.shape[axis + 1 :])
    part = by_head[(*[slice(None)] * (axis + 1), slice(start, stop))]
    return part.reshape(*whole.shape[:axis], -1, *whole.shape[axis + 1 :])


def _heads(fused: Tensor, widths: list[int], graph: Graph) -> int:
    """More than 1 if the result is first split by head, so that each head holds all the parts."""
    key, total = fused.weights[0].key, sum(widths)
    nodes = (n for n in graph.nodes if any(w.key == key for v in n.inputs for w in v.made_of))
    value = next((v for node in nodes for v in node.outputs if v.varies), None)
    while (
        value
        and value.users
        and value.users[0].outputs
        and value.users[0].outputs[0].array.size == value.array.size
    ):
        value = value.users[0].outputs[0]
        shape = value.array.shape
        for count in (2, 3):
            if len(shape) > count and int(np.prod(shape[-count:])) == total and shape[-count] > 1:
                is_by_part = (count == 3 and shape[-2] != len(widths)) or shape[-count] == len(
                    widths
                )
                return (
                    1
                    if is_by_part or any(width % shape[-count] for width in widths)
                    else shape[-count]
                )
    return 1
