"""What an explanation gets to look at, and what it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from layerparity.report import Cause, Fault
from parity_core.arrays import Array, is_float, typical_size
from parity_core.graph.cuts import Cut
from parity_core.graph.likeness import Content, misfit
from parity_core.graph.nodes import Node, Origin
from parity_core.graph.regions import Region
from parity_core.layers import Layer
from parity_core.operations import LayerCall
from parity_core.pair import ROLES
from parity_core.parting import Parting

REFERENCE, PORT = 0, 1
MASKED = -5e3


class Branch:
    """One side of a cut: its region, and the other side's value as what it should have made."""

    def __init__(self, parting: Parting, cut: Cut, side: int) -> None:
        self.side, self.role, self.tolerance = side, ROLES[side], parting.tolerance
        is_driven = side == parting.driven
        self.region: Region = cut.driven if is_driven else cut.fixed
        self.other_array = (cut.fixed if is_driven else cut.driven).array
        self.is_shared = parting.alignment.is_shared(self.region.result)
        self._layers = {
            layer.path: layer
            for layer in parting.pair.sides[side].layers()
            if layer.native is not None
        }
        # Where each of this side's elements lies in the other side's flat array.
        self.order: Array | None = (
            cut.order if is_driven else _inverse(cut.order, cut.fixed.array.shape)
        )
        self.wanted = None if self.order is None else self.other_array.ravel()[self.order]
        sink = parting.alignment.sinks.get(cut.output or "")
        self._real = None if sink is None else sink.real
        if self._real is not None and not is_driven:
            self._real = None if self.order is None else self._real.ravel()[self.order]

    @cached_property
    def _typical(self) -> float:
        return typical_size(self.other_array)

    @cached_property
    def other_content(self) -> Content:
        return Content(self.other_array, self.tolerance)

    def misfit(self, result: Array | None) -> float:
        """How far a result of this side's region is from the other side's value."""
        if result is None or not result.size:
            return np.inf
        if self.wanted is not None and result.shape == self.wanted.shape:
            if self._masks_differently:  # As with -inf against -1e9, which comes to the same.
                return misfit(np.maximum(result, MASKED), np.maximum(self.wanted, MASKED))
            real = ... if self._real is None else self._real
            return misfit(result[real], self.wanted[real], self._typical)
        is_like = self.other_content.is_like(Content(result, self.tolerance))
        return (
            0.0
            if is_like and result.size == self.other_array.size and self.wanted is None
            else np.inf
        )

    @cached_property
    def _masks_differently(self) -> bool:
        both = (self.region.array, self.wanted)
        masks = [each < MASKED for each in both if each is not None and is_float(each)]
        return (
            len(masks) == 2 and all(map(np.any, masks)) and not np.array_equal(masks[0], masks[1])
        )

    def agrees(self, result: Array | None) -> bool:
        """A faint fault is within the tolerance of many things, so most of it must be gone."""
        return self.misfit(result) <= min(self.tolerance, self.error / 4)

    @cached_property
    def error(self) -> float:
        return self.misfit(self.region.array) or np.inf

    @property
    def is_closed(self) -> bool:
        """Whether the value comes from outside the framework, so that its making cannot be seen."""
        return self.region.result.origin is Origin.CONSTANT and self.region.result.varies

    def layer(self, call: LayerCall | None) -> Layer | None:
        return self._layers.get(call.path) if call else None

    @cached_property
    def computing(self) -> list[Node]:
        """The region's own operations on the signal, or else on whatever it works on."""
        nodes = [node for node in self.region.own if node.computes]
        on_signal = [n for n in nodes if any(v.varies and v.is_signal for v in n.outputs)]
        return on_signal or (
            [] if self.region.result.varies and self.region.result.is_signal else nodes
        )

    @cached_property
    def stock_layer(self) -> Layer | None:
        """The one stock layer with settings or weights that this region lies in."""
        layers = {self.layer(n.call) for n in self.computing if n.call and n.call.is_stock}
        telling = [layer for layer in layers if layer and layer.settings]
        return telling[0] if len(telling) == 1 else None


def _inverse(order: Array | None, shape: tuple[int, ...]) -> Array | None:
    if order is None or order.size != np.prod(shape) or len(np.unique(order)) != order.size:
        return None
    return np.argsort(order, axis=None).reshape(shape)


Branches = tuple[Branch, Branch]


@dataclass(frozen=True)
class Finding:
    """`culprits` are the nodes at fault in the reference and in the port, where that is known.
    It is `confirmed` if an experiment made the two agree, or a value showed it outright."""

    cause: Cause
    evidence: str
    fix: str
    culprits: Sequence[Node | None] = (None, None)
    confirmed: bool = True


@dataclass(frozen=True)
class Located:
    """`position` is how far through the reference's run it lies, from 0 to 1."""

    fault: Fault
    position: float
    confirmed: bool


def merged(found: Iterable[Located]) -> list[Fault]:
    """In run order. One line of code that is at fault in several layers is one fault."""
    by_place: dict[object, Located] = {}
    for each in found:
        place = (each.fault.layer, each.fault.port_layer, each.fault.source, each.fault.port_source)
        if place not in by_place or each.confirmed > by_place[place].confirmed:
            by_place[place] = each
    by_line: dict[object, Fault] = {}
    for each in sorted(by_place.values(), key=lambda each: each.position):
        fault = each.fault
        is_code = fault.port_source and fault.cause not in (
            "weights",
            "kernel-layout",
            "norm-statistics",
        )
        line = (fault.port_source, fault.cause) if is_code else id(fault)
        first = by_line.setdefault(line, fault)
        if fault.layer not in (None, first.layer, *first.also_in):
            by_line[line] = replace(first, also_in=[*first.also_in, str(fault.layer)])
    return list(by_line.values())
