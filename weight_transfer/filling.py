"""Writing neutral tensors into layers: exactly, and all or nothing."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Kind, Slot, Unit
from parity_core.layers.weights import native_values
from weight_transfer.errors import TransferError

Fills = list[tuple[Slot, Array]]


def fit(name: str, kind: Kind, values: Mapping[str, Array], target: Unit) -> Fills:
    """Lay one layer's tensors on `target`, or say which does not fit."""
    if Kind.OTHER in (kind, target.kind):
        if set(values) != set(target.roles) and len(values) == len(target.roles):
            values = dict(zip(target.roles, values.values(), strict=True))
    elif kind != target.kind:
        raise TransferError(
            f"{name} is a {kind.value} layer, but {target.name} is a {target.kind.value} layer"
        )
    for role in dict.fromkeys([*values, *target.roles]):
        ours = values[role].shape if role in values else "absent"
        theirs = target.slots_for(role)[0].shape if role in target.roles else "absent"
        if isinstance(ours, str) or isinstance(theirs, str) or _core(ours) != _core(theirs):
            other = "" if target.name == name else f" ({target.name})"
            tensor = f"{name}.{role}".lstrip(".")
            raise TransferError(
                f"{tensor} is {ours} in the source but {theirs} in the target{other}"
                + _native_shape(target, role)
            )
        dtype = target.slots_for(role)[0].weight.dtype
        with np.errstate(over="ignore"):
            survives = values[role].astype(dtype).astype(values[role].dtype)
        if survives.tobytes() != values[role].tobytes():
            raise TransferError(
                f"{name}.{role} is {values[role].dtype} and the target's {dtype} would round it; "
                "give both sides one dtype, and cast after the transfer"
            )
    return target.filled_with(values)


def fit_unit(source: Unit, target: Unit) -> Fills:
    fills = fit(source.name, source.kind, source.read(), target)
    if [slot.role for slot in source.slots] != [slot.role for slot in target.slots]:
        return fills
    # Slot for slot where both sides have the same ones, so that nothing is merged needlessly.
    parts = (slot.arrange(slot.weight.read()) for slot in source.slots)
    return list(zip(target.slots, parts, strict=True))


def fill(fills: Sequence[tuple[Slot, Array]], verify: Callable[[], None] = lambda: None) -> None:
    """Write, then let `verify` object by raising. Any failure puts the old values back."""
    before = {slot.weight.key: slot.weight.read().copy() for slot, _ in fills}
    staged = native_values(fills)
    for slot, values in fills:
        written = slot.arrange(staged[slot.weight.key][1])
        if written.tobytes() != values.astype(written.dtype).tobytes():
            raise TransferError(
                f"the target ties its {slot.role} {slot.shape} to another weight, but the "
                "source has different values for the two; untie them"
            )
    try:
        for weight, array in staged.values():
            weight.write(array)
        verify()
    except BaseException:
        for weight, _ in staged.values():
            weight.write(before[weight.key])
        raise


def _core(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without the axes of size 1, by which a 1x1 convolution differs from a dense layer."""
    return tuple(size for size in shape if size != 1)


def _native_shape(target: Unit, role: str) -> str:
    for slot in target.slots_for(role):
        if slot.weight.shape != slot.shape:
            return f", which stores it as {slot.weight.shape}"
    return ""
