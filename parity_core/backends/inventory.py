"""The layers that a model or function uses, and their paths."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from parity_core.backends.framework import Framework
from parity_core.backends.loaded import framework_of, framework_of_tensor
from parity_core.backends.state import State, is_plain_object
from parity_core.layers import Layer, Weight


@dataclass(frozen=True)
class Entry:
    layer: Any
    framework: Framework
    path: str
    parent: Any
    attributes: tuple[str, ...]


class Inventory:
    def __init__(self, model: Any) -> None:
        self.entries: dict[int, Entry] = {}
        self.state = State()
        # Weights that a function holds outside any layer.
        self.loose: list[Weight] = []
        self._paths: set[str] = set()
        self._described: list[Layer] | None = None
        held = dict(held_by(model, self.state))
        roots = {name: value for name, value in held.items() if framework_of(value)}
        for name, root in roots.items():
            self.adopt(root, name if len(roots) > 1 else "")
        owned = (
            {weight.key for layer in self.layers() for weight in layer.weights}
            if roots != held
            else ()
        )
        for name, value in held.items():
            if (framework := framework_of_tensor(value)) and id(value) not in owned:
                self.loose.append(Weight(name, value, framework))
                self.state.remember(value, "")
        self._described = None

    def adopt(self, layer: Any, name: str = "", caller: Any = None) -> None:
        """Learn `layer` and all within it. Calling again picks up what has been built since."""
        framework = framework_of(layer)
        assert framework is not None
        if id(layer) not in self.entries:
            path = framework.own_name(layer) or name or (type(layer).__name__ * bool(self.entries))
            self._enter(Entry(layer, framework, path, caller, ()))
        self._adopt_within(self.entries[id(layer)], set())
        self._described = None

    def layers_of(self, framework: Framework) -> list[Any]:
        return [entry.layer for entry in self.entries.values() if entry.framework is framework]

    def layers(self) -> list[Layer]:
        if self._described is None:
            found: dict[int, Layer] = {}
            for key, entry in self.entries.items():
                native, framework = entry.layer, entry.framework
                found[key] = Layer(
                    native, entry.path, found.get(id(entry.parent)), entry.attributes
                )
                found[key].is_stock = framework.is_stock(native)
                if framework.is_built(native):
                    found[key].weights = framework.own_weights(native, self.prefix(entry))
                    framework.describe(found[key])
            self._described = [
                *found.values(),
                *[Layer(None, "", weights=self.loose)] * bool(self.loose),
            ]
        return self._described

    def prefix(self, entry: Entry) -> str:
        """A lone outermost layer adds nothing to the paths within it."""
        roots = (other for other in self.entries.values() if other.parent is None)
        is_lone = entry.parent is None and entry is next(roots) and next(roots, None) is None
        return "" if is_lone and entry.framework.own_name(entry.layer) else entry.path

    def _enter(self, entry: Entry) -> None:
        path, count = entry.path, 1
        while path in self._paths:
            path = f"{entry.path}#{(count := count + 1)}"
        self._paths.add(path)
        self.entries[id(entry.layer)] = replace(entry, path=path)

    def _adopt_within(self, entry: Entry, seen: set[int]) -> None:
        framework, layer = entry.framework, entry.layer
        seen.add(id(layer))
        if layer not in self.state and framework.is_built(layer):
            self.state.remember_layer(layer, entry.path, framework)
        prefix = self.prefix(entry)
        for name, attributes, child in framework.children(layer):
            if id(child) not in self.entries:
                path = framework.separator.join(filter(None, (prefix, name)))
                self._enter(Entry(child, framework, path, layer, attributes))
            if id(child) not in seen:
                self._adopt_within(self.entries[id(child)], seen)


def held_by(model: Any, state: State) -> Iterator[tuple[str, Any]]:
    """A layer itself, or the layers and weights that a function refers to, by their names."""
    if framework_of(model):
        yield "", model
    elif hasattr(model, "__wrapped__") and not inspect.ismethod(model):  # As a compiled one has.
        yield from held_by(model.__wrapped__, state)
    elif isinstance(model, partial):
        yield from held_by(model.func, state)
        yield from _parts({**dict(enumerate(model.args)), **model.keywords})
    elif inspect.ismethod(model):
        yield from held_by(model.__self__, state)
    elif inspect.isfunction(model):
        seen = inspect.getclosurevars(model)
        defaults = {n: p.default for n, p in inspect.signature(model).parameters.items()}
        yield from _parts({**seen.globals, **seen.nonlocals, **defaults})
    elif is_plain_object(model):
        state.remember(model, "")
        yield from _parts(vars(model))


def _parts(named: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in named.items():
        framework = framework_of_tensor(value)
        if framework_of(value) or (framework and framework.is_variable(value)):
            yield str(name), value
