"""The built-in twins to and from the neutral form. They are known by their `spec` and `stages`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from conformer_spec import Spec
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.layers import Unit
from weight_transfer.errors import TransferError
from weight_transfer.filling import Fills, fill, fit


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
    fill(_fills(twin, weights))


def transfer_between_twins(source: Any, target: Any, verify: bool) -> None:
    fills = _fills(target, get_weights(source))
    ours, theirs = _arithmetic(source.spec), _arithmetic(target.spec)
    for setting in ours if verify else ():
        if ours[setting] != theirs.get(setting):
            raise TransferError(
                f"{setting} is {ours[setting]!r} in the source but {theirs.get(setting)!r} in the "
                "target; build both from one spec, or pass verify=False to copy all the same"
            )
    fill(fills)


def _fills(twin: Any, weights: Mapping[str, Array]) -> Fills:
    by_layer: dict[str, dict[str, Array]] = {}
    for name, value in weights.items():
        layer, _, role = name.rpartition(".")
        by_layer.setdefault(layer, {})[role] = value
    fills: Fills = []
    try:
        for unit in twin_units(twin):
            fills += fit(unit.name, unit.kind, by_layer.pop(unit.name, {}), unit)
        for layer, values in by_layer.items():
            for role, value in values.items():
                raise TransferError(
                    f"{layer}.{role} is {value.shape} in the source but absent in the target"
                )
    except TransferError as misfit:
        raise TransferError(f"{misfit}. Build both from one spec; nothing was changed.") from None
    return fills


def _arithmetic(spec: Spec) -> dict[str, Any]:
    """The settings that change what the same weights compute."""
    settings: dict[str, Any] = {"layout": spec.layout}
    if spec.layout == "image":
        settings["flatten"] = spec.flatten
    for index, stage in enumerate(spec.without_dropout().stages):
        settings |= {f"stages.{index}.{key}": value for key, value in asdict(stage).items()}
    return settings
