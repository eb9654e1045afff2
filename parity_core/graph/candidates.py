"""Which values of the fixed run might stand for which operands of the driven run.

Each candidate costs a trial, so the list must be short, and yet hold the right one:

1. The fixed run *offers* the distinct operands of its lost nodes.
2. Each operand of a lost driven node is paired with each offer of its own sort. A weight stands
   only for a weight, an activation for an activation, and a mask for a mask.
3. The offer is put in the operand's layout. If there are several ways, those nearest to the operand
   come first. One that the operand already equals would change nothing, and is left out.
4. An offer of other sizes is taken as it is, since a wrong stride or padding is a fault too.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array, sample_of
from parity_core.graph.alignment import Alignment, Edge
from parity_core.graph.layouts import MOST_PERMUTED_AXES, layouts
from parity_core.graph.likeness import Content, misfit
from parity_core.graph.nodes import Node, Origin, Value
from parity_core.graph.regions import first_computing

# These bound the time of a search. Six layouts are all the orders of three equal axes.
MOST_OFFERS, MOST_LAYOUTS = 120, 6
# Two arrays count as one if they agree in their shape, their sum and this many values.
FINGERPRINT_SIZE = 64
# One or two numbers are all 0 or 1 too often for that to make them a mask.
SMALLEST_MASK = 3
# An offer of other sizes must still have the operand's size along this many axes.
FEWEST_EQUAL_AXES = 2


class Candidate(NamedTuple):
    """A patch that is worth a trial."""

    # The driven node, and the position of the operand that is replaced.
    node: Node
    slot: int
    # The fixed run's value, and the node that takes it there.
    source: Value
    user: Node
    # The source in the operand's layout and type.
    array: Array
    # For each element of `array`, its place in the flattened source. None if their sizes differ.
    order: Array | None

    @property
    def edge(self) -> Edge:
        return self.node.index, self.slot


class Candidates:
    """Those of one search. Each is given once, however often the search widens."""

    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment
        self._given: set[tuple[Node, int, Value]] = set()
        self._times_run = Counter(map(_place, alignment.fixed.nodes))

    def among(self, nodes: Sequence[Node], offers: Mapping[Value, Node]) -> Iterator[Candidate]:
        """For these driven nodes, in run order. Those for one operand come together."""
        for node, slot, operand in self._patchable_operands(nodes):
            for source, user in offers.items():
                if (node, slot, source) in self._given:
                    continue
                if not _may_stand_for(source, node.inputs[slot]):
                    continue
                self._given.add((node, slot, source))
                # One of several chunks is no stand-in for the whole.
                is_whole = self._times_run[_place(user)] == 1
                may_resize = (
                    self.alignment.may_resize and is_whole and user.computes and node.computes
                )
                for array, order in self._arrangements(source, operand, may_resize):
                    yield Candidate(node, slot, source, user, array.astype(operand.dtype), order)

    def _patchable_operands(self, nodes: Sequence[Node]) -> Iterator[tuple[Node, int, Array]]:
        for node in nodes:
            if node.only_rearranges:  # Its result will be patched instead.
                continue
            for slot, value in node.data:
                operand = self.alignment.operands(node)[slot]
                if operand is None or (node.index, slot) in self.alignment.patches.edges:
                    continue
                if operand.size > 1 or value.varies:
                    yield node, slot, operand

    def _arrangements(
        self, source: Value, operand: Array, may_resize: bool
    ) -> Iterator[tuple[Array, Array | None]]:
        offered = source.array
        # A mask is the same mask as booleans, integers or floats.
        are_masks = not source.is_signal and _is_mask(offered) and _is_mask(operand)
        if not are_masks and _sort_of_number(offered) != _sort_of_number(operand):
            return
        if orders := self._orders(source, operand, are_masks):
            yield from _nearest_first(offered, operand, orders, self.alignment.tolerance)
        elif may_resize and source.varies:
            for array in _of_other_sizes(offered, operand):
                yield array, None

    def _orders(self, source: Value, operand: Array, are_masks: bool) -> list[Array]:
        """Each way to fill the operand's shape, as places in the flattened source."""
        offered, index = source.array, self.alignment.index
        if not offered.size:
            return []
        places = np.arange(offered.size).reshape(offered.shape)
        if offered.size != operand.size:  # One of them may repeat what the other broadcasts.
            if source in index.contents:
                places = places[tuple(map(slice, index.contents[source].core.shape))]
            must_repeat_alike = source.varies and not are_masks
            if must_repeat_alike and Content(operand, index.tolerance).core.size != places.size:
                return []
        return [places.ravel()[order] for order in layouts(places.shape, operand.shape)]


def offers_of(nodes: Sequence[Node]) -> dict[Value, Node]:
    """The distinct arrays that these fixed nodes take, each with its first user."""
    uses = _distinct_operands(nodes)
    # The steps inside a stock layer are the first to be dropped: a recurrent one has thousands.
    outer_first = sorted(uses, key=lambda use: _is_inside_a_stock_layer(*use))
    kept = {value for value, _ in outer_first[:MOST_OFFERS]}

    def when_used(use: tuple[Value, Node]) -> tuple[int, bool]:
        # What an operation takes is in the layout that the user knows. A move may be halfway there.
        _, user = use
        return first_computing(user).index, not user.computes

    return {value: user for value, user in sorted(uses, key=when_used) if value in kept}


def _distinct_operands(nodes: Sequence[Node]) -> list[tuple[Value, Node]]:
    """Each with its first user, or with the first that computes if there is one."""
    found: dict[object, tuple[Value, Node]] = {}
    for node in nodes:
        for _, value in node.data:
            if value.array.size <= 1 and not value.varies:
                continue
            key = _fingerprint(value.array)
            if key not in found or (node.computes and not found[key][1].computes):
                found[key] = value, node
    return list(found.values())


def _fingerprint(array: Array) -> object:
    some_values = sample_of(array)[:FINGERPRINT_SIZE].tobytes()
    return array.shape, some_values, array.sum(dtype=np.complex128)


def _is_inside_a_stock_layer(value: Value, user: Node) -> bool:
    return bool(user.call and user.call.is_stock and value.node and value.node.call is user.call)


def _place(node: Node) -> object:
    """The same for all nodes that one line of one layer runs in a loop."""
    return (node.call.path, node.name, node.lines) if node.call and node.lines else node


def _may_stand_for(source: Value, operand: Value) -> bool:
    if any(value.origin is Origin.WEIGHT or value.made_of for value in (source, operand)):
        if source.varies or operand.varies:
            # A sum of embeddings no longer follows the input once that of the tokens is left out.
            return (
                source.is_computed and operand.is_computed and source.is_signal == operand.is_signal
            )
        return source.array.size == operand.array.size
    if source.varies and operand.varies:
        return source.is_signal == operand.is_signal
    return True  # One side may have a constant where the other computes.


def _sort_of_number(array: Array) -> type:
    if array.dtype == bool:
        return bool
    return int if array.dtype.kind in "iu" else float


def _is_mask(array: Array) -> bool:
    if array.dtype == bool:
        return True
    return array.size >= SMALLEST_MASK and bool(((array == 0) | (array == 1)).all())


def _nearest_first(
    offered: Array, operand: Array, orders: list[Array], tolerance: float
) -> Iterator[tuple[Array, Array]]:
    """`offered` in the likeliest of these orders, less any in which it equals the operand."""
    flat = offered.ravel()
    distances = [misfit(sample_of(flat[order]), sample_of(operand)) for order in orders]
    if len(orders) == 1 and distances[0] <= tolerance:
        return
    for choice in np.argsort(distances, kind="stable")[:MOST_LAYOUTS]:
        arranged = flat[orders[choice]]
        if misfit(arranged, operand) > tolerance:
            yield arranged, orders[choice]


def _of_other_sizes(offered: Array, operand: Array) -> Iterator[Array]:
    """`offered` in each axis order that keeps the batch first, and has the nearest sizes."""
    rank = operand.ndim
    if offered.ndim != rank or not 1 < rank <= MOST_PERMUTED_AXES:
        return
    options = [offered.transpose(0, *rest) for rest in permutations(range(1, rank))]
    distances = [math.dist(each.shape, operand.shape) for each in options]
    for option, distance in zip(options, distances, strict=True):
        equal_axes = np.count_nonzero(np.equal(option.shape, operand.shape))
        is_near = distance == min(distances) and equal_axes >= min(FEWEST_EQUAL_AXES, rank - 1)
        # An axis of size 1 on one side only was reduced there, so that is another value.
        if is_near and _axes_of_size_one(option) == _axes_of_size_one(operand):
            yield option


def _axes_of_size_one(array: Array) -> list[int]:
    return [axis for axis, size in enumerate(array.shape) if size == 1]
