"""Weights, seen through the neutral layout."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from parity_core.arrays import Array, numpy_dtype
from parity_core.layers.kinds import Kind

STATISTICS = ("mean", "variance")


class Store(Protocol):
    # If not, what was read before a write keeps its values without a copy.
    writes_in_place: bool

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array: ...
    def dtype_name(self, tensor: Any) -> str: ...
    def assign(self, variable: Any, array: Array) -> None: ...
    def is_trainable(self, variable: Any) -> bool: ...
    def is_parameter(self, variable: Any) -> bool: ...


class _Arrays:
    """The store of weights that are plain arrays."""

    writes_in_place = True

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array:
        return tensor.copy() if copy else tensor

    def dtype_name(self, tensor: Any) -> str:
        return tensor.dtype.name

    def assign(self, variable: Any, array: Array) -> None:
        variable[...] = array

    def is_trainable(self, variable: Any) -> bool:
        return False

    is_parameter = is_trainable


ARRAYS: Store = _Arrays()


@dataclass(frozen=True, eq=False)
class Weight:
    """A stored tensor, by its full name. One that is not `saved` is left out of checkpoints."""

    name: str
    variable: Any
    store: Store
    saved: bool = True
    # Keras 2 freezes a layer without marking its variables.
    is_frozen: bool = False

    @property
    def own_name(self) -> str:
        return self.name.rpartition("/" if "/" in self.name else ".")[2]

    @property
    def key(self) -> int:
        """Tied weights have one key."""
        return id(self.variable)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_parameter(self) -> bool:
        """Even if it is frozen."""
        return self.is_frozen or self.store.is_parameter(self.variable)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.store.dtype_name(self.variable))

    @property
    def is_trainable(self) -> bool:
        return self.store.is_trainable(self.variable) and not self.is_frozen

    def read(self) -> Array:
        """Not a copy, where the framework allows."""
        return self.store.to_numpy(self.variable, copy=False)

    def snapshot(self) -> Array:
        """Its values now, whatever is written later."""
        return self.store.to_numpy(self.variable, copy=self.store.writes_in_place)

    def write(self, array: Array) -> None:
        self.store.assign(self.variable, array)


@dataclass(frozen=True, eq=False)
class Slot:
    """Where a neutral tensor lives. `arrange` only picks and reorders the weight's values, so the
    way back follows from it and cannot disagree with it."""

    role: str
    weight: Weight
    arrange: Callable[[Array], Array] = np.asarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrange(np.broadcast_to(False, self.weight.shape)).shape

    def put(self, native: Array, values: Array) -> None:
        """Write neutral `values` into `native`, a C-ordered array of the weight's shape."""
        place = self.arrange(native)
        if np.may_share_memory(place, native):
            place[...] = values.reshape(place.shape)
        else:
            places = self.arrange(np.arange(native.size).reshape(native.shape))
            native.reshape(-1)[places.ravel()] = values.ravel()


@dataclass(frozen=True, eq=False)
class Unit:
    """What pairs with one thing on the other side. Attention is four, a stacked LSTM several.

    Slots that share a role add up, as torch's two LSTM biases do.
    """

    name: str
    kind: Kind
    slots: tuple[Slot, ...]

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(slot.role for slot in self.slots))

    def slots_for(self, role: str) -> list[Slot]:
        return [slot for slot in self.slots if slot.role == role]

    def read(self, value_of: Callable[[Weight], Array] = Weight.read) -> dict[str, Array]:
        values: dict[str, Array] = {}
        for slot in self.slots:
            part = slot.arrange(value_of(slot.weight))
            values[slot.role] = values[slot.role] + part if slot.role in values else part
        return values

    def filled_with(self, values: Mapping[str, Array]) -> list[tuple[Slot, Array]]:
        """A sum goes whole into the first of its slots."""
        return [
            (slot, np.zeros_like(values[role]) if index else values[role])
            for role in self.roles
            for index, slot in enumerate(self.slots_for(role))
        ]


def native_values(fills: Sequence[tuple[Slot, Array]]) -> dict[int, tuple[Weight, Array]]:
    """Each weight's new value in its own layout, by its key."""
    staged: dict[int, tuple[Weight, Array]] = {}
    for slot, values in fills:
        if slot.weight.key not in staged:
            staged[slot.weight.key] = (slot.weight, slot.weight.read().copy(order="C"))
        slot.put(staged[slot.weight.key][1], values)
    return staged
