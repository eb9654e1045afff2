"""Unpickling that imports and calls nothing that the file names."""

import pickle
from collections.abc import Callable, Mapping
from typing import IO, Any, ClassVar


class Inert:
    """Stands in for any class or function, and only records what it was given."""

    origin: ClassVar[str] = ""
    arguments: tuple[Any, ...]
    items: dict[Any, Any]
    state: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> "Inert":
        self = super().__new__(cls)
        self.arguments, self.items, self.state = arguments, {}, None
        return self

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, value: Any) -> None:
        self.items[len(self.items)] = value

    add = append


# The C unpickler sizes its memo by an index that it reads from the file. This one uses a dict.
class InertUnpickler(pickle._Unpickler):
    def __init__(self, file: IO[bytes], load_persistent: Callable[[Any], Any]) -> None:
        super().__init__(file, encoding="latin1")
        self.persistent_load = load_persistent  # type: ignore[method-assign,assignment]

    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"origin": f"{module}.{name}"})


def children(value: Any) -> Mapping[Any, Any]:
    """What a container holds. A pickled module gives its weights and submodules, by name."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if not isinstance(value, Inert):
        return {}
    held = dict(value.items)
    if value.origin == "collections.OrderedDict" and value.arguments:
        held |= dict(value.arguments[0])  # As Python 2 wrote it.
    if value.origin.endswith(".OptimizedModule") and value.arguments:
        held["_orig_mod"] = value.arguments[0]  # What torch.compile wrapped.
    if isinstance(value.state, dict):
        parts = ("_parameters", "_buffers", "_modules")
        for part in [value.state[p] for p in parts if p in value.state] or [value.state]:
            held |= children(part)
    return held
