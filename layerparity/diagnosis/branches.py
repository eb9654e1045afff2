"""A cut as the reference's branch and the port's.

A cut is a pair of values, one from each run, that should be equal and are not. A branch is the
region of operations that makes one of them from the last values that the runs share. It knows the
other side's value as what it should have made, so it can say whether a changed result agrees.
"""

import copy
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from parity_core.arrays import Array, is_float, typical_size
from parity_core.divergence import Divergence
from parity_core.graph.cuts import Cut
from parity_core.graph.likeness import Content, misfit
from parity_core.graph.nodes import Node, Origin
from parity_core.graph.regions import Region, region_of
from parity_core.layers import Layer
from parity_core.operations import LayerCall
from parity_core.pair import ROLES

Item = TypeVar("Item")

REFERENCE, PORT = 0, 1
# A score below this is masked out. Masks in use are -1e4, -1e9 and -inf.
MASKED = -5e3
# A faint fault is within the tolerance of many things, so a change may leave only this share of it.
MOST_LEFT = 1 / 4
# So many operations count as just before a cut. They are enough for a masked softmax.
LOOKED_BACK = 12


def other_side(side: int) -> int:
    return PORT if side == REFERENCE else REFERENCE


def reference_first(side: int, own: Item, other: Item) -> tuple[Item, Item]:
    """The reference's and the port's, from that of `side` and that of the other side."""
    return (own, other) if side == REFERENCE else (other, own)


def stock_call(node: Node | None) -> LayerCall | None:
    """The call of the framework's own layer that runs this node, if one does."""
    return node.call if node and node.call and node.call.is_stock else None


class Branch:
    """One side of a cut."""

    def __init__(self, divergence: Divergence, cut: Cut, side: int) -> None:
        self.side, self.role, self.tolerance = side, ROLES[side], divergence.tolerance
        is_driven = side == divergence.driven
        self.graph, self._alignment = divergence.graphs[side], divergence.alignment
        self._is_driven = is_driven
        self.region: Region = cut.driven if is_driven else cut.fixed
        self.other_array = cut.fixed.array if is_driven else cut.driven.array
        # Whether the other run has this side's value too, somewhere.
        self.is_shared = divergence.alignment.is_shared(self.region.result)
        # Where each of this side's elements lies in the other side's flat array.
        self.order = cut.order if is_driven else _inverse(cut.order, cut.fixed.array.shape)
        # The other side's value in this side's layout. None if their sizes differ.
        self.wanted = self._in_own_layout(self.other_array)
        layers = divergence.pair.sides[side].layers()
        self._layers = {layer.path: layer for layer in layers if layer.native is not None}
        sink = divergence.alignment.sinks.get(cut.output or "")
        # Such an output is like the other in any order, so only its very shape is a cure.
        self._has_only_another_shape = (
            sink is not None
            and self.wanted is None
            and self.region.array.size == self.other_array.size
        )
        # Of an output with padding, the elements that count.
        self._real = None if sink is None else sink.real
        if self._real is not None and not is_driven:
            self._real = self._in_own_layout(self._real)

    def reaching_back(self, nodes: int) -> "Branch":
        """With a region of so many operations, which goes back past shared values."""
        wider, region = copy.copy(self), self.region
        wider.region = region_of(
            self._alignment, region.result, region.user, self._is_driven, nodes
        )
        return wider

    def agrees(self, result: Array | None) -> bool:
        """Whether this result of the region, with something changed, is the other side's value."""
        return self.misfit(result) <= min(self.tolerance, MOST_LEFT * self.error)

    def misfit(self, result: Array | None) -> float:
        """How far a result of the region is from the other side's value."""
        if result is None or not result.size:
            return np.inf
        if self._has_only_another_shape:
            is_in_shape = result.shape == self.other_array.shape
            return misfit(result, self.other_array, self._typical) if is_in_shape else np.inf
        if self.wanted is None:
            is_like = result.size == self.other_array.size and self.is_like_the_other(result)
            return 0.0 if is_like else np.inf
        if result.shape != self.wanted.shape:
            return np.inf
        if self._masks_differently:  # Only where they mask counts, since -inf is as good as -1e9.
            return misfit(np.maximum(result, MASKED), np.maximum(self.wanted, MASKED))
        if self._real is None:
            return misfit(result, self.wanted, self._typical)
        return misfit(result[self._real], self.wanted[self._real], self._typical)

    def is_like_the_other(self, array: Array) -> bool:
        """Whether it holds the other side's values, in any order."""
        return self.other_content.is_like(Content(array, self.tolerance))

    def layer(self, call: LayerCall | None) -> Layer | None:
        return self._layers.get(call.path) if call else None

    @cached_property
    def error(self) -> float:
        """The misfit of the region as it is. Infinite where that shows no difference."""
        return self.misfit(self.region.array) or np.inf

    @cached_property
    def other_content(self) -> Content:
        return Content(self.other_array, self.tolerance)

    @property
    def is_opaque(self) -> bool:
        """Whether the value comes from outside the framework, so that its making cannot be seen."""
        return self.region.result.origin is Origin.CONSTANT and self.region.result.varies

    @cached_property
    def computing(self) -> list[Node]:
        """The operations that only this side does. If it works on activations, those on them."""
        nodes = [node for node in self.region.own if node.computes]
        on_activations = [node for node in nodes if any(v.is_activation for v in node.outputs)]
        if on_activations or self.region.result.is_activation:
            return on_activations
        return nodes

    @cached_property
    def idle(self) -> list[Node]:
        """The operations just before the cut that change nothing, and so seem to be missing."""
        nodes = self.reaching_back(LOOKED_BACK).region.nodes
        return [node for node in nodes if node.changes_nothing]

    @cached_property
    def varying_inputs(self) -> list[Array | None]:
        """What enters the region and depends on the model's input. None if it is not known."""
        return [self.region.arrays[value] for value in self.region.entering() if value.varies]

    @cached_property
    def stock_layer(self) -> Layer | None:
        """The one stock layer with settings that this region lies in."""
        layers = {self.layer(stock_call(node)) for node in self.computing}
        with_settings = [layer for layer in layers if layer and layer.settings]
        return with_settings[0] if len(with_settings) == 1 else None

    def _in_own_layout(self, other: Array) -> Array | None:
        return None if self.order is None else other.ravel()[self.order]

    @cached_property
    def _typical(self) -> float:
        return typical_size(self.other_array)

    @cached_property
    def _masks_differently(self) -> bool:
        own, wanted = self.region.array, self.wanted
        if wanted is None or not (is_float(own) and is_float(wanted)):
            return False
        own_mask, wanted_mask = own < MASKED, wanted < MASKED
        both_mask = bool(own_mask.any() and wanted_mask.any())
        return both_mask and not np.array_equal(own_mask, wanted_mask)


class Branches(NamedTuple):
    """Both sides of a cut. `REFERENCE` and `PORT` index it."""

    reference: Branch
    port: Branch

    def opposite(self, branch: Branch) -> Branch:
        return self[other_side(branch.side)]


def branches_of(divergence: Divergence, cut: Cut) -> Branches:
    return Branches(Branch(divergence, cut, REFERENCE), Branch(divergence, cut, PORT))


def _inverse(order: Array | None, shape: tuple[int, ...]) -> Array | None:
    if order is None or order.size != np.prod(shape) or len(np.unique(order)) != order.size:
        return None
    return np.argsort(order, axis=None).reshape(shape)
