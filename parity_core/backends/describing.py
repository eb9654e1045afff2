"""What both frameworks' tables of layers share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Kind, Layer, Slot, Unit

# The slots of each unit of a layer, by what its name adds to the layer's path.
Parts = dict[str, list[Slot]]


def slots(layer: Layer, arrange: Callable[[Array], Array] = np.asarray, **roles: str) -> list[Slot]:
    """A slot for each role whose weight the layer has; an absent bias is simply left out."""
    own = {weight.own_name: weight for weight in layer.weights}
    return [Slot(role, own[name], arrange) for role, name in roles.items() if name in own]


def fill_in(
    layer: Layer, kinds: Sequence[tuple[Any, Kind, Callable[[Layer], Parts] | None]]
) -> None:
    for classes, kind, parts_of in kinds:
        if isinstance(layer.native, classes):
            layer.kind = kind
            of_units = Kind.LINEAR if kind is Kind.ATTENTION else kind
            layer.units = [
                Unit(f"{layer.path}.{suffix}".strip("."), of_units, tuple(found))
                for suffix, found in (parts_of(layer) if parts_of else {}).items()
                if found
            ]
            return
