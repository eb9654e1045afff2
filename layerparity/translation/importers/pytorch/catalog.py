"""The plain description of each of a model's modules, which a program holds in its place."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from layerparity.translation.importers import sources
from layerparity.translation.importers.rebuilding import numbers_of
from layerparity.translation.ir.program import (
    UNKNOWN_START,
    Module,
    Program,
    Scope,
    Start,
    Step,
    Stored,
    leaves_in,
)
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.backends.pytorch import FRAMEWORK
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
    """A module or a tensor has one description in all runs, and one owner."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.paths = {module: path for path, module in model.named_modules()}
        self.originals: dict[Module, Any] = {}
        # The module whose class builds each other one.
        self.owners: dict[Any, Any] = {}
        # The module and the attribute that hold a stored tensor.
        self.places: dict[Stored, tuple[Any, str]] = {}
        self._described: dict[tuple[Any, bool], Module] = {}
        # By its class's key and its name: each attribute by which a call decides something.
        self.tested_attributes: set[tuple[str, str]] = set()
        self._claims: dict[Any, tuple[Tensor, Stored]] = {}
        # By the id of its array, which every copy of a `Stored` shares.
        self._tensors: dict[int, Tensor] = {}
        self._starts: Mapping[int, Start | None] = {}

    def described(self, module: Any, is_stock_part: bool = False) -> Module:
        if (module, is_stock_part) not in self._described:
            kind = _class_of(module)
            made = Module(kind.__name__, f"{kind.__name__}@{id(kind)}")
            self._described[module, is_stock_part], self.originals[made] = made, module
        return self._described[module, is_stock_part]

    def stock_part(self, module: Any) -> Module:
        """What a subclass of a stock layer has from its base."""
        return self.described(module, is_stock_part=True)

    def is_tied(self, layer: Module) -> bool:
        """Whether something else has used one of its weights first."""
        claims = (self._claims.get(id(each)) for each in self.originals[layer].parameters())
        return any(claim and claim[1].layer is not layer for claim in claims)

    def owns_a_weight(self, module: Any) -> bool:
        claims = (self._claims.get(id(each)) for each in module.parameters(recurse=False))
        return any(not claim or claim[1].owner is self.described(module) for claim in claims)

    def claimed(
        self, tensor: Tensor, owner: Module, name: str = "", layer: Module | None = None
    ) -> Stored:
        """The first to use a tensor owns it. One that no module holds may be made anew in each
        call, so it is known by its values."""
        if id(tensor) not in self._claims:
            array, place = FRAMEWORK.to_numpy(tensor, copy=False), None
            if not name:
                name, place = _place_within(self.originals[owner], tensor)
            stored = Stored(owner, name, array, tensor.requires_grad, layer)
            claim, self._tensors[id(array)] = (tensor, stored), tensor
            if place:
                self.places[stored] = place
            elif not (layer or tensor.requires_grad):
                claim = tensor, self._claims.setdefault((owner, *_contents_of(array)), claim)[1]
            self._claims[id(tensor)] = claim
        return self._claims[id(tensor)][1]

    def complete(self, program: Program, starts: Mapping[int, Start | None]) -> None:
        """Add what is too costly to find for every run: weights, and hints from the source.
        `starts` are by the ids of the parameters."""
        self._starts = starts
        for scope in (each for each in program.root.scopes() if not each.is_block):
            module = self.originals[scope.module]
            scope.module.docstring = sources.docstring_of(_class_of(module))
            scope.module.given = scope.module.given or numbers_of(module)
            self._read_constructor(scope.module, scope.parent, scope.path)
            scope.module.passed_layers = [
                name
                for name, _ in module.named_children()
                if sources.of_attribute(module, name) in scope.module.parameter_names
            ]
        for step in program.root.steps():
            if step.layer:
                self._read_stock_layer(step)
            elif step.op is Op.ATTRIBUTE:
                owner, name = step.scope.module, step.arguments["name"]
                source = sources.of_attribute(self.originals[owner], name)
                is_tested = (owner.class_key, name) in self.tested_attributes
                owner.attribute_sources[name] = "" if is_tested else source
            elif step.op is Op.STORED:
                self._read_stored(step.arguments["stored"])

    def _read_constructor(self, made: Module, within: Scope | None, path: tuple[str, ...]) -> None:
        """One that is handed to its owner is built further out."""
        module = self.originals[made]
        made.parameter_names = [each.name for each in sources.parameters_of(module)]
        if within is not None and path[0] not in within.module.count_sources:
            count = sources.of_count(self.originals[within.module], path[0])
            within.module.count_sources[path[0]] = count
        made.argument_sources = {}
        while within is not None and not made.argument_sources:
            holder = self.originals[within.module]
            made.argument_sources = sources.of_arguments(holder, path[0], module)
            path, within = within.home.path, within.home.parent

    def _read_stock_layer(self, step: Step) -> None:
        assert step.layer is not None
        made = step.layer.module
        self._read_constructor(made, step.scope, step.layer.path)
        made.argument_sources |= {
            _SETTINGS[name]: source
            for name, source in made.argument_sources.items()
            if name in _SETTINGS
        }
        if step.op is Op.MULTI_HEAD_ATTENTION:
            parts = [made.argument_sources.get(name) for name in ("embed_dim", "num_heads")]
            made.argument_sources["head_size"] = "({}) // ({})".format(*parts) if all(parts) else ""
        self._read_weights(made)
        for stored in (each for each in leaves_in(step.arguments) if isinstance(each, Stored)):
            self._read_stored(stored)

    def _read_weights(self, made: Module) -> None:
        units = _units_of(self.originals[made])
        slots = [slot for unit in units for slot in unit.slots]
        made.units = [unit.read() for unit in units]
        made.frozen_roles = [
            [role for role in unit.roles if not unit.slots_for(role)[0].weight.is_trainable]
            for unit in units
        ]
        made.is_frozen = bool(slots) and not any(slot.weight.is_trainable for slot in slots)
        starts = {slot.role: self._starts.get(slot.weight.key) for slot in slots[::-1]}
        made.starts = {
            role: each for role, each in reversed(starts.items()) if each and each != UNKNOWN_START
        }

    def _read_stored(self, stored: Stored) -> None:
        if isinstance(tensor := self._tensors[id(stored.array)], nn.Parameter):
            stored.start = self._starts.get(id(tensor), UNKNOWN_START)
        if stored.layer is None:
            owner = self.originals[stored.owner]
            stored.size_sources = sources.of_shape(owner, stored.name, len(stored.shape))
        elif stored.name in ("weight", "bias"):
            units = _units_of(self.originals[stored.layer])
            slots = (slot for unit in units for slot in unit.slots)
            stored.role = next((s.role for s in slots if s.weight.own_name == stored.name), None)


def _class_of(module: Any) -> type:
    """torch makes a subclass for each module that has a parametrization."""
    if hasattr(module, "parametrizations"):
        return type(module).__mro__[1]
    return type(module)


def _place_within(owner: Any, tensor: Tensor) -> tuple[str, tuple[Any, str] | None]:
    """Its name there, and the module and the attribute that hold it."""
    for path, module in owner.named_modules():
        held = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        for name, each in (*held, *vars(module).items()):
            if each is tensor:
                return f"{path}.{name}".replace("parametrizations.", "").strip("."), (module, name)
    return "constant", None


def _contents_of(array: Array) -> tuple[Any, ...]:
    return array.dtype.name, array.shape, array.tobytes()


def _units_of(module: Any) -> list[Unit]:
    """Those of a subclass's own parts are none of its stock layer's."""
    layers = Inventory(module).layers()
    return [
        u for each in (layers if FRAMEWORK.is_stock(module) else layers[:1]) for u in each.units
    ]
