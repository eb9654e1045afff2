"""The built-in twins to and from the neutral form. They are known by their `spec` and `stages`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from conformer_spec import Spec
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.layers import Unit
from parity_core.layers.weights import Slot, native_values
from weight_transfer.errors import TransferError
from weight_transfer.filling import fill, would_round
from weight_transfer.pairing import Pairing, Row


def is_twin(model: object) -> bool:
    return isinstance(getattr(model, "spec", None), Spec) and hasattr(model, "stages")


def twin_units(twin: Any) -> list[Unit]:
    layers = {
        f"stages.{index}.{part}": getattr(stage, part)
        for index, stage in enumerate(twin.stages)
        for part in ("conv", "norm")
    }
    layers["projection"] = twin.projection
    units = {id(layer.native): layer.units for layer in Inventory(twin).layers()}
    return [
        replace(u, name=name) for name, layer in layers.items() for u in units.get(id(layer), ())
    ]


def get_weights(twin: Any) -> dict[str, Array]:
    """A copy of a twin's weights and statistics, in the neutral form."""
    return {
        f"{u.name}.{role}": value.copy()
        for u in twin_units(twin)
        for role, value in u.read().items()
    }


def set_weights(twin: Any, weights: Mapping[str, Array]) -> None:
    """Fill a twin from the neutral form, or raise and leave it untouched."""
    _write(_fills(twin, weights))


def transfer_between_twins(source: Any, target: Any, verify: bool) -> Pairing:
    fills = _fills(target, get_weights(source))
    ours, theirs = _arithmetic(source.spec), _arithmetic(target.spec)
    for setting in ours if verify else ():
        if ours[setting] != theirs.get(setting):
            raise TransferError(
                f"{setting} is {ours[setting]!r} in the source but {theirs.get(setting)!r} in the "
                "target; build both from one spec, or pass verify=False to copy all the same"
            )
    _write(fills)
    both = zip(_slots(source).values(), _slots(target).values(), strict=True)
    return Pairing(
        tuple(
            Row(a.weight.name, b.weight.name, f"{a.weight.shape} as {b.weight.shape}")
            for a, b in both
        )
    )


def _slots(twin: Any) -> dict[str, Slot]:
    return {f"{unit.name}.{slot.role}": slot for unit in twin_units(twin) for slot in unit.slots}


def _write(fills: list[tuple[Slot, Array]]) -> None:
    staged = native_values(fills)
    fill([weight for weight, _ in staged.values()], lambda weight: staged[weight.key][1])


def _fills(twin: Any, weights: Mapping[str, Array]) -> list[tuple[Slot, Array]]:
    slots, misfits = _slots(twin), []
    for name in dict.fromkeys([*weights, *slots]):
        ours, theirs = (own[name].shape if name in own else "absent" for own in (weights, slots))
        if ours != theirs:
            native = slots[name].weight.shape if name in slots else theirs
            stored = f", which stores it as {native}" * (native != theirs)
            misfits.append(f"{name} is {ours} in the source but {theirs} in the target{stored}")
        elif would_round(weights[name], dtype := slots[name].weight.dtype):
            misfits.append(
                f"{name} is {weights[name].dtype} and the target's {dtype} would round it"
            )
    if misfits:
        raise TransferError(
            f"{'; '.join(misfits)}. Build both from one spec and dtype; nothing was changed."
        )
    return [(slot, weights[name]) for name, slot in slots.items()]


def _arithmetic(spec: Spec) -> dict[str, Any]:
    """The settings that change what the same weights compute."""
    settings: dict[str, Any] = {"layout": spec.layout}
    if spec.layout == "image":
        settings["flatten"] = spec.flatten
    for index, stage in enumerate(spec.without_dropout().stages):
        settings |= {f"stages.{index}.{key}": value for key, value in asdict(stage).items()}
    return settings
