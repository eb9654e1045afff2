"""The plain description of each of a model's modules, which a program holds in its place."""

import inspect
from typing import Any

from layerparity.translation.importers.pytorch import sources
from layerparity.translation.ir.program import Module, Program, Step, Stored, leaves_in
from parity_core.backends.inventory import Inventory
from parity_core.layers import Unit
from parity_core.vocabulary import Op

# What the writers call the sizes that torch's stock layers are built with.
_SETTINGS = {
    "out_features": "units",
    "out_channels": "filters",
    "num_embeddings": "rows",
    "embedding_dim": "width",
    "num_groups": "groups",
    "num_heads": "heads",
    "p": "rate",
    "dropout": "rate",
}


class Catalog:
    """A module has one description in all runs."""

    def __init__(self) -> None:
        self._described: dict[Any, Module] = {}
        self.originals: dict[Module, Any] = {}

    def described(self, module: Any) -> Module:
        if module not in self._described:
            kind = type(module)
            if hasattr(module, "parametrizations"):  # torch makes a subclass for each such module.
                kind = kind.__mro__[1]
            made = self._described[module] = Module(kind.__name__, f"{kind.__name__}@{id(kind)}")
            self.originals[made] = module
        return self._described[module]

    def complete(self, program: Program) -> None:
        """Add what is too costly to find for every run: weights, and hints from the source."""
        for scope in program.root.scopes():
            parent = scope.parent.module if scope.parent else None
            self._read_constructor(scope.module, parent, scope.path)
        for step in program.root.steps():
            if step.layer:
                self._read_stock_layer(step)
            elif step.op is Op.ATTRIBUTE:
                owner, name = step.scope.module, step.arguments["name"]
                owner.attribute_sources[name] = sources.of_attribute(self.originals[owner], name)
            elif step.op is Op.STORED:
                self._read_stored(step.arguments["stored"])

    def _read_constructor(self, made: Module, owner: Module | None, path: tuple[str, ...]) -> None:
        module = self.originals[made]
        made.parameter_names = list(inspect.signature(type(module).__init__).parameters)[1:]
        if owner is not None:
            holder = self.originals[owner]
            made.argument_sources = sources.of_arguments(holder, path[0], module)
            if path[0] not in owner.count_sources:
                owner.count_sources[path[0]] = sources.of_count(holder, path[0])

    def _read_stock_layer(self, step: Step) -> None:
        assert step.layer is not None
        made = step.layer.module
        module = self.originals[made]
        self._read_constructor(made, step.scope.module, step.layer.path)
        made.argument_sources |= {
            _SETTINGS[name]: source
            for name, source in made.argument_sources.items()
            if name in _SETTINGS
        }
        units = _units_of(module)
        made.units = [unit.read() for unit in units]
        made.frozen_roles = [
            [role for role in unit.roles if not unit.slots_for(role)[0].weight.is_trainable]
            for unit in units
        ]
        trains = [weight.requires_grad for weight in module.parameters()]
        made.is_frozen = bool(trains) and not any(trains)
        for stored in (each for each in leaves_in(step.arguments) if isinstance(each, Stored)):
            self._read_stored(stored)

    def _read_stored(self, stored: Stored) -> None:
        if stored.layer is None:
            owner = self.originals[stored.owner]
            stored.size_sources = sources.of_shape(owner, stored.name, len(stored.shape))
        elif stored.name in ("weight", "bias"):
            units = _units_of(self.originals[stored.layer])
            slots = (slot for unit in units for slot in unit.slots)
            stored.role = next((s.role for s in slots if s.weight.own_name == stored.name), None)


def _units_of(module: Any) -> list[Unit]:
    return [unit for layer in Inventory(module).layers() for unit in layer.units]
