"""Each framework's weighted layers, to and from the neutral layout."""

from collections.abc import Callable
from typing import Any

from weight_transfer.layers.keras_layers import KERAS_LAYERS
from weight_transfer.layers.torch_layers import TORCH_LAYERS
from weight_transfer.layers.unit import CUSTOM, Slot, Unit
from weight_transfer.running.frameworks import (
    framework_of,
    library_classes,
    named_layers,
    own_weights,
)
from weight_transfer.running.intercept import intercept, layer_by_layer
from weight_transfer.running.side import Arrays, Side


def units_of(name: str, layer: Any) -> list[Unit]:
    """The units that hold `layer`'s own weights, and those of sublayers that are part of it."""
    in_torch = framework_of(layer) == "torch"
    table = TORCH_LAYERS if in_torch else KERAS_LAYERS
    known = next((table[c] for c in library_classes(layer) if c in table), None)
    parts = known(layer) if known and (in_torch or layer.built) else []
    stored = (
        {id(w) for _, inner in named_layers(layer) for w in own_weights(inner).values()}
        if parts
        else set()
    )
    units = []
    for suffix, kind, found in parts:
        # A weight that is computed from others, as under weight norm, cannot be written to.
        kept = tuple(slot for slot in found if id(slot.variable) in stored)
        if kept:
            units.append(Unit(f"{name}.{suffix}".strip("."), kind, kept, layer))
    claimed = {id(slot.variable) for unit in units for slot in unit.slots}
    rest = tuple(Slot(role, w) for role, w in own_weights(layer).items() if id(w) not in claimed)
    return [*units, Unit(name, CUSTOM, rest, layer)] if rest else units


def all_units(named: list[tuple[str, Any]]) -> list[Unit]:
    """The units of these layers, parents listed before their sublayers, each weight once."""
    units: list[Unit] = []
    covered: set[int] = set()
    for name, layer in named:
        if id(layer) not in covered:
            found = units_of(name, layer)
            units += found
            claimed = {id(slot.variable) for unit in found for slot in unit.slots}
            for _, inner in named_layers(layer) if found else []:
                if {id(weight) for weight in own_weights(inner).values()} <= claimed:
                    covered.update([id(inner)] if own_weights(inner) else [])
    return units


def units_in_run_order(side: Side, arrays: Arrays) -> tuple[list[Unit], list[Unit]]:
    """The units that run on `arrays`, in order, and those that do not."""
    order: dict[int, int] = {}

    def note(layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        order.setdefault(id(layer), len(order))
        return proceed(*args, **kwargs)

    if arrays:
        side(arrays)  # Keras builds on a first run, which calls layers in another order.
        with layer_by_layer(), intercept(note):
            side(arrays)
    units = all_units([(side.inventory.name(layer), layer) for layer in side.inventory.layers])
    ran = sorted((u for u in units if id(u.layer) in order), key=lambda u: order[id(u.layer)])
    return ran, [unit for unit in units if id(unit.layer) not in order]
