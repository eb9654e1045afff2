"""The tensors that a model stores, in the neutral layout.

A framework's weights do not line up with another's. torch keeps an LSTM's bias as two weights, and
attention's three kernels as one. A `StoredTensor` is what does line up: one role of one unit, read
through its slots. A weight in no known kind of layer is a *raw* tensor, whose layout is its own.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.layers.description import Layer
from parity_core.layers.weights import Slot, Unit, Weight

# Gives the values of a weight in its own layout. They need not be those that it holds.
ValueOf = Callable[[Weight], Array]


@dataclass(frozen=True, eq=False)
class StoredTensor:
    layer: Layer
    # Both are None for a raw tensor.
    unit: Unit | None
    role: str | None
    # Where it lives. If there are several, it is their sum.
    slots: tuple[Slot, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.slots[0].shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def weight(self) -> Weight:
        """That of its first slot, by which it is known."""
        return self.slots[0].weight

    @property
    def weights(self) -> list[Weight]:
        return [slot.weight for slot in self.slots]

    def read(self, value_of: ValueOf = Weight.read) -> Array:
        """It may be a view of the weight."""
        first, *rest = (slot.arrange(value_of(slot.weight)) for slot in self.slots)
        return sum(rest, first)

    def fills(self, values: Array) -> list[tuple[Slot, Array]]:
        """What to put in each slot for it to hold `values`. A sum goes whole into the first."""
        first, *rest = self.slots
        return [(first, values), *((slot, np.zeros_like(values)) for slot in rest)]


def stored_tensors(layers: Iterable[Layer]) -> list[StoredTensor]:
    """In the order of the layers. A tied weight is listed once, with the first that has it."""
    found: list[StoredTensor] = []
    seen: set[int] = set()
    for layer in layers:
        found += [tensor for tensor in _tensors_in(layer) if tensor.weight.key not in seen]
        seen.update(weight.key for weight in layer.weights)
    return found


def _tensors_in(layer: Layer) -> Iterator[StoredTensor]:
    for unit in layer.units:
        for role in unit.roles:
            yield StoredTensor(layer, unit, role, tuple(unit.slots_for(role)))
    in_units = {slot.weight.key for unit in layer.units for slot in unit.slots}
    for weight in layer.weights:
        if weight.key not in in_units:
            yield StoredTensor(layer, None, None, (Slot(weight.own_name, weight),))
