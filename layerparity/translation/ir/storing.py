"""A program in a file, so that an importer and a writer can be worked on apart.

It is a NumPy archive with no pickle. One entry is JSON: a table of the program's objects, which
refer to each other and to the other entries by their places. It is for one version of layerparity,
and no other need open it.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from layerparity.translation.ir import program as ir
from layerparity.translation.ir.verifying import verify
from parity_core.arrays import Array
from parity_core.vocabulary import Op

_CLASSES = {
    each.__name__: each
    for each in (
        ir.Program,
        ir.Scope,
        ir.Step,
        ir.Value,
        ir.Stored,
        ir.Module,
        ir.StockLayer,
        ir.Problem,
        ir.Example,
        ir.Start,
    )
}
_SEQUENCES = {each.__name__: each for each in (list, tuple, frozenset)}
_TABLE = "table"


def save(program: ir.Program, path: Path) -> None:
    encoder = _Encoder()
    encoder.encoded(program)
    table = []
    # The list grows as its objects are met, which keeps a long program from deep recursion.
    for each in encoder.objects:
        fields = {f.name: encoder.encoded(getattr(each, f.name)) for f in dataclasses.fields(each)}
        table.append([type(each).__name__, fields])
    with path.open("wb") as file:
        np.savez(file, *encoder.arrays, table=np.frombuffer(json.dumps(table).encode(), np.uint8))


def load(path: Path) -> ir.Program:
    with np.load(path) as archive:
        arrays = dict(archive)
    table = json.loads(arrays[_TABLE].tobytes())
    objects = [object.__new__(_CLASSES[kind]) for kind, _ in table]
    for made, (_, fields) in zip(objects, table, strict=True):
        vars(made).update({name: _decoded(each, objects, arrays) for name, each in fields.items()})
    program = objects[0]
    assert isinstance(program, ir.Program)
    verify(program)
    return program


class _Encoder:
    """All that JSON has no type for becomes a list that starts with its kind."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.arrays: list[Array] = []
        self._places: dict[int, int] = {}

    def encoded(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        kind = type(value).__name__
        if kind in _CLASSES:
            if id(value) not in self._places:
                self._places[id(value)] = len(self.objects)
                self.objects.append(value)
            return ["object", self._places[id(value)]]
        if kind in _SEQUENCES:
            return [kind, *map(self.encoded, value)]
        if isinstance(value, dict):
            return ["dict", *map(self.encoded, value.items())]
        if isinstance(value, slice):
            return ["slice", *map(self.encoded, (value.start, value.stop, value.step))]
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return ["array", f"arr_{len(self.arrays) - 1}"]
        if isinstance(value, Op):
            return ["op", value.name]
        if value is ...:
            return ["..."]
        raise TypeError(f"a program cannot hold a {kind}")


def _decoded(value: Any, objects: list[Any], arrays: dict[str, Array]) -> Any:
    if not isinstance(value, list):
        return value
    kind, *rest = value
    parts = [_decoded(each, objects, arrays) for each in rest]
    match kind:
        case "object":
            return objects[parts[0]]
        case "array":
            return arrays[parts[0]]
        case "op":
            return Op[parts[0]]
        case "dict":
            return dict(parts)
        case "slice":
            return slice(*parts)
        case "...":
            return ...
    return _SEQUENCES[kind](parts)
