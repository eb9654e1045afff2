"""A weighted layer seen through the neutral layout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import Array, to_numpy

# A layer of no known kind. Its weights have no neutral layout, so they cross as they are.
CUSTOM = "custom layer"


@dataclass(frozen=True)
class Slot:
    """Where a neutral tensor lives. `arrange` only picks and reorders values of `variable`,
    so the way back follows from it and cannot disagree with it."""

    role: str
    variable: Any
    arrange: Callable[[Array], Array] = lambda array: array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrange(np.broadcast_to(False, tuple(self.variable.shape))).shape


@dataclass(frozen=True)
class Unit:
    """What pairs with one thing on the other side. Attention is four, a stacked LSTM several.

    Slots that share a role add up, as torch's two LSTM biases do.
    """

    name: str
    kind: str
    slots: tuple[Slot, ...]
    layer: Any

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(slot.role for slot in self.slots))

    def slots_for(self, role: str) -> list[Slot]:
        return [slot for slot in self.slots if slot.role == role]

    def read(self, value_of: Callable[[Any], Array] = to_numpy) -> dict[str, Array]:
        values: dict[str, Array] = {}
        for slot in self.slots:
            part = slot.arrange(value_of(slot.variable))
            values[slot.role] = values[slot.role] + part if slot.role in values else part
        return values

    def filled_with(self, values: Mapping[str, Array]) -> list[tuple[Slot, Array]]:
        """A sum goes whole into the first of its slots."""
        return [
            (slot, np.zeros_like(values[role]) if index else values[role])
            for role in self.roles
            for index, slot in enumerate(self.slots_for(role))
        ]


def native_values(
    fills: Sequence[tuple[Slot, Array]], value_of: Callable[[Any], Array] = to_numpy
) -> list[tuple[Any, Array]]:
    """Each variable's new value, in its own layout."""
    staged: dict[int, tuple[Any, Array]] = {}
    for slot, values in fills:
        if id(slot.variable) not in staged:
            staged[id(slot.variable)] = (slot.variable, value_of(slot.variable).copy(order="C"))
        native = staged[id(slot.variable)][1]
        places = slot.arrange(np.arange(native.size).reshape(native.shape))
        native.reshape(-1)[places.ravel()] = values.astype(native.dtype).ravel()
    return list(staged.values())


def slots(owner: Any, arrange: Callable[[Array], Array] = np.asarray, **roles: str) -> list[Slot]:
    """A slot for each role whose attribute holds a weight; an absent bias is simply left out."""
    found = {role: getattr(owner, attribute, None) for role, attribute in roles.items()}
    return [Slot(role, v, arrange) for role, v in found.items() if hasattr(v, "shape")]


# (suffix of the name, kind, slots) for each unit of a layer.
Parts = list[tuple[str, str, list[Slot]]]
