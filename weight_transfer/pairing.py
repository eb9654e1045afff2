"""Filling a hand-written port: weighted layers are paired in the order they run."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from parity_core.arrays import Arrays
from parity_core.backends import side_for
from parity_core.backends.loaded import framework_of, to_numpy
from parity_core.layers import Kind, Slot, Unit
from parity_core.side import Side
from weight_transfer.confirming import doubt_about
from weight_transfer.errors import TransferError
from weight_transfer.filling import Fills, fill, fit_unit
from weight_transfer.twins import is_twin, transfer_between_twins

Pairs = list[tuple[Unit, Unit]]


def transfer(
    source: Any,
    target: Any,
    example: Any = None,
    *,
    target_example: Any = None,
    mapping: Mapping[str, str | None] | None = None,
    verify: bool = True,
) -> None:
    """Copy every weight and statistic from `source` to `target`, or raise and change nothing.

    Two built-in twins need no more. Other models need `example`: an input, or a tuple of them.
    `target_example` is the same data for a target that wants another axis order. `mapping` names
    pairs outright, as {source layer: target layer}; a layer mapped to None is left out.
    """
    for model in (source, target):
        if framework_of(model) is None:
            raise TypeError(f"expected a torch module or Keras layer, got {type(model).__name__}")
    if is_twin(source) and is_twin(target) and not mapping:
        return transfer_between_twins(source, target, verify)
    if example is None and (verify or not mapping):
        raise TransferError(
            "pass example=x, an input for the source: layers are paired in the order they run on "
            "it, and the outputs are compared. Only a full mapping with verify=False needs none."
        )
    sides = side_for(source, training=False), side_for(target, training=False)
    examples = [_arrays(example), _arrays(example if target_example is None else target_example)]
    ran, idle = zip(*map(_units, sides, examples, ("source", "target")), strict=True)

    pairs: Pairs = []
    fills: Fills = []
    try:
        left = [[*ran[0], *idle[0]], [*ran[1], *idle[1]]]
        named = _take_mapped(mapping or {}, *left)
        for ours, theirs in [*named, *zip_longest(*left)]:
            if ours is None or theirs is None:
                whose, other = ("source", "target") if ours else ("target", "source")
                raise TransferError(f"the {whose}'s {_label(ours or theirs)} has no {other} layer")
            for unit, unused in zip((ours, theirs), idle, strict=True):
                if not any(ours is n for n, _ in named) and any(unit is u for u in unused):
                    raise TransferError(f"{_label(unit)} does not run, so it has no place in order")
            fills += fit_unit(ours, theirs)
            pairs.append((ours, theirs))
    except TransferError as misfit:
        raise TransferError(
            f"{misfit}. Nothing was changed.\n{_table(pairs)}\nMake the layers match, or name "
            "pairs with mapping={'source layer': 'target layer'}; None leaves a layer out."
        ) from None

    def confirm() -> None:
        if verify and (doubt := doubt_about(source, target, examples)):
            raise TransferError(
                f"{doubt}. The target was rolled back.\n{_table(pairs)}\nIf a pair is wrong, name "
                "it in mapping=. If all are right, pass verify=False, then run layerparity.check "
                "to see where the two part."
            )

    fill(fills, confirm)


def _arrays(example: Any) -> Arrays:
    if example is None:
        return []
    return [to_numpy(x) for x in (example if isinstance(example, tuple | list) else [example])]


def _units(side: Side, arrays: Arrays, whose: str) -> tuple[list[Unit], list[Unit]]:
    """The units that run on `arrays`, in order, and those that do not."""
    graph = side.trace(arrays) if arrays else None
    if graph and graph.error:
        remedy = "; if it wants another axis order, pass target_example" * (whose == "target")
        raise TransferError(f"the {whose} cannot run the example{remedy}:\n{graph.error}")
    used = [value.weight.key for value in graph.values() if value.weight] if graph else []
    units, seen = [], set[int]()
    for layer in side.layers():
        units += [unit for unit in layer.units if unit.slots[0].weight.key not in seen]
        seen |= {slot.weight.key for unit in layer.units for slot in unit.slots}
        raw = tuple(Slot(w.own_name, w) for w in layer.weights if w.key not in seen and w.saved)
        units += [Unit(layer.path, Kind.OTHER, raw)] * bool(raw)
        seen |= {weight.key for weight in layer.weights}
    ran = [unit for unit in units if unit.slots[0].weight.key in used]
    ran.sort(key=lambda unit: used.index(unit.slots[0].weight.key))
    return ran, [unit for unit in units if unit not in ran]


def _take_mapped(mapping: Mapping[str, str | None], ours: list[Unit], theirs: list[Unit]) -> Pairs:
    """Remove the units that `mapping` names from both lists, and return them as pairs."""

    def take(name: str, units: list[Unit]) -> list[Unit]:
        taken = [unit for unit in units if _is_named(unit, name)]
        if not taken:
            known = ", ".join(repr(unit.name) for unit in units)
            raise TransferError(f"mapping names {name!r}, but the layers left are {known}")
        units[:] = [unit for unit in units if not any(unit is other for other in taken)]
        return taken

    pairs: Pairs = []
    for name, other in mapping.items():
        if other is None:
            in_source = any(_is_named(unit, name) for unit in ours)
            take(name, ours if in_source else theirs)
            continue
        sources, targets = take(name, ours), take(other, theirs)
        if len(sources) != len(targets):
            parts = [", ".join(unit.name for unit in units) for units in (sources, targets)]
            raise TransferError(f"cannot pair ({parts[0]}) with ({parts[1]}); map them one by one")
        pairs += zip(sources, targets, strict=True)
    return pairs


def _is_named(unit: Unit, name: str) -> bool:
    """By its own name, that of a layer around it, or that of its only weight."""
    weights = [f"{unit.name}.{role}".lstrip(".") for role in unit.roles]
    return f"{unit.name}.".startswith(f"{name}.") or weights == [name]


def _label(unit: Unit) -> str:
    return f"{unit.name} {unit.slots[0].shape}"


def _table(pairs: Pairs) -> str:
    rows = [f"  {_label(ours)}  ->  {_label(theirs)}" for ours, theirs in pairs]
    return "\n".join(["Paired, source -> target:", *(rows or ["  nothing"])])
