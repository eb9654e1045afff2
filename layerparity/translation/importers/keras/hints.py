"""What is too costly to find in every run: weights, their starts, and the names of sizes."""

from collections.abc import Iterator
from typing import Any

from layerparity.translation.importers import sources
from layerparity.translation.importers.keras import starts
from layerparity.translation.importers.keras.catalog import Catalog, is_flat
from layerparity.translation.importers.rebuilding import numbers_of
from layerparity.translation.ir.program import (
    UNKNOWN_START,
    Module,
    Problem,
    Program,
    Scope,
    Step,
    Stored,
)
from parity_core.backends.tensorflow_keras.libraries import is_libraries_own
from parity_core.vocabulary import Op

# What the writers call the sizes that Keras's stock layers are built with.
_SETTINGS = {"input_dim": "rows", "output_dim": "width"}


def complete(program: Program, catalog: Catalog, has_starts: bool) -> None:
    for scope in (each for each in program.root.scopes() if not each.is_block):
        made, layer = scope.module, catalog.originals[scope.module]
        made.docstring = sources.docstring_of(type(layer))
        made.given = {} if is_flat(layer) or is_libraries_own(type(layer)) else numbers_of(layer)
        _read_constructor(catalog, made, scope.parent, scope.path)
    for step in program.root.steps():
        if step.layer:
            _read_stock_layer(catalog, step, has_starts)
        elif step.op is Op.ATTRIBUTE:
            owner, name = step.scope.module, step.arguments["name"]
            owner.attribute_sources[name] = sources.of_attribute(catalog.originals[owner], name)
        elif step.op is Op.STORED and step.arguments["stored"].layer is None:
            _read_plain_weight(catalog, step, has_starts)


def constraints_in(catalog: Catalog) -> list[Problem]:
    """Keras's optimizers apply those, and torch's know nothing of them."""
    weights = (weight for layer in catalog.layers.values() for weight in layer.weights)
    constrained = (
        each for each in weights if each.is_trainable and each.variable.constraint is not None
    )
    return [Problem("", f"has a constraint on {each.name}") for each in constrained]


def _read_constructor(
    catalog: Catalog, made: Module, within: Scope | None, path: tuple[str, ...]
) -> None:
    layer = catalog.originals[made]
    made.parameter_names = (
        [] if is_flat(layer) else [each.name for each in sources.parameters_of(layer)]
    )
    if within is not None and path[0]:
        holder = catalog.originals[within.module]
        within.module.count_sources.setdefault(path[0], sources.of_count(holder, path[0]))
        made.argument_sources = sources.of_arguments(
            holder,
            path[0],
            getattr(layer, "forward_layer", layer),
            _place_in_its_holder(catalog, layer, holder),
        )


def _place_in_its_holder(catalog: Catalog, layer: Any, holder: Any) -> int:
    """Among the layers of its class that the same attribute holds."""

    def attribute_of(each: Any) -> Any:
        return (catalog.path_from(holder, each) or ("",))[0]

    own = catalog.layers[id(holder)]
    alike = (
        x.native
        for x in catalog.layers.values()
        if type(x.native) is type(layer) and own in x.lineage()
    )
    return next(
        (
            i
            for i, x in enumerate(x for x in alike if attribute_of(x) == attribute_of(layer))
            if x is layer
        ),
        0,
    )


def _read_stock_layer(catalog: Catalog, step: Step, has_starts: bool) -> None:
    assert step.layer is not None
    made = step.layer.module
    if not is_flat(catalog.originals[step.scope.module]):
        _read_constructor(catalog, made, step.scope, step.layer.path)
    made.argument_sources |= {
        _SETTINGS[n]: x for n, x in made.argument_sources.items() if n in _SETTINGS
    }
    x = step.arguments["x"]
    if (
        step.op is not Op.EMBEDDING
    ):  # Keras takes these from its first call, and torch as arguments.
        size = x.shape[1 if "channels_last" in step.arguments else -1]
        source = _source_for(size, step.scope)
        made.argument_sources |= dict.fromkeys(
            ("in_features", "in_channels", "channels", "width"), source
        )
    units = catalog.units[made]
    slots = [slot for unit in units for slot in unit.slots]
    made.units = [unit.read() for unit in units]
    made.frozen_roles = [
        [slot.role for slot in unit.slots if not slot.weight.is_trainable] for unit in units
    ]
    made.is_frozen = bool(slots) and not any(slot.weight.is_trainable for slot in slots)
    if has_starts and units:
        made.starts = starts.of_a_layer(catalog.originals[made], units[0])


def _read_plain_weight(catalog: Catalog, step: Step, has_starts: bool) -> None:
    stored: Stored = step.arguments["stored"]
    if (place := catalog.places.get(id(stored.array))) is not None:
        stored.start = starts.of_a_weight(*place, stored.array) if has_starts else UNKNOWN_START
        owner = next((x for x in step.scope.lineage() if x.module is stored.owner), step.scope)
        own = sources.of_shape(catalog.originals[stored.owner], stored.name, len(stored.shape))
        stored.size_sources = [
            source or _source_for(size, owner)
            for source, size in zip(own, stored.shape, strict=True)
        ]


def _source_for(size: int, scope: Scope) -> str:
    """The user's code for a size that it does not spell here, if just one that is in sight has this
    value. It is a guess, and so counts only as far as `true_arguments` finds it true."""
    for around in reversed(scope.lineage()):
        for in_sight in (around.module.given.items(), _sizes_made_in(around)):
            found = {code for code, value in in_sight if code and repr(value) == repr(size)}
            if len(found) == 1:
                return found.pop()
    return ""


def _sizes_made_in(scope: Scope) -> Iterator[tuple[str, Any]]:
    """By its stock layers, as far as those have been read."""
    for step in (each for each in scope.items if isinstance(each, Step) and each.layer):
        assert step.layer is not None
        known, units = step.layer.module.argument_sources, step.layer.module.units
        if step.op in (Op.RECURRENT, Op.MASKED_RECURRENT) and (code := known.get("units")):
            ways = 1 + step.arguments["is_bidirectional"]
            yield f"2 * ({code})" if ways == 2 else code, ways * step.arguments["hidden_size"]
        elif units and "kernel" in units[0] and step.op in (Op.LINEAR, Op.CONV):
            yield known.get("units") or known.get("filters", ""), units[0]["kernel"].shape[-1]
