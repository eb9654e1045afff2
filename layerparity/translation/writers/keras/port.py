"""A program as Keras source, and as a model built from that source which holds its weights."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from layerparity.translation.ir.program import Module, Program
from layerparity.translation.passes import prepare
from layerparity.translation.passes.classes import Class, classes_of
from layerparity.translation.passes.instances import Access
from layerparity.translation.passes.pruning import prune
from layerparity.translation.writers.keras import source_of
from layerparity.translation.writers.keras.calls import Writer
from layerparity.translation.writers.keras.rules.table import Rule
from layerparity.translation.writers.keras.target import KERAS
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.layers.weights import native_values


class Port:
    """The passes change `program` in place. `rules` are the user's, for foreign calls.

    It can be built only if it has no `problems`, and no `awkward` modules to inline first.
    """

    def __init__(self, program: Program, rules: Mapping[str, Rule] | None = None) -> None:
        rules = rules or {}
        prepare(program, replace(KERAS, ruled=rules))
        self.program, self._writer = program, Writer(program, rules)
        self._classes: list[Class] = []
        self.problems = [*program.problems, *self._writer.problems]
        self.awkward = self._writer.awkward

    def classes(self) -> list[Class]:
        """With every argument that they may have."""
        self._classes = self._classes or classes_of(self._writer.root, KERAS)
        return self._classes

    def source(self, arguments: Collection[str] = (), frozen: Sequence[Access] = ()) -> str:
        """`arguments` are those that the model keeps."""
        prune(classes := list(map(replace, self.classes())), arguments)
        return source_of(classes, self.program, frozen, bool(self._writer.filling.by_path))

    @property
    def tables(self) -> dict[str, Array]:
        """The constants that a new model reads from a file."""
        found, filling = dict(self._writer.initializers.tables), self._writer.filling
        for instance, access in filling.by_path:
            path = ".".join(map(str, ("model", *instance.access_from(None), *access)))
            found[path] = filling.arrays[instance, access]
        return found

    def filled(self, model: Any) -> list[Access]:
        """Give a built model its weights. It lists the variables to freeze one by one."""
        filling = self._writer.filling
        for (instance, access), array in filling.arrays.items():
            variable = _at(model, (*instance.access_from(None), *access))
            variable.assign(np.asarray(array, variable.dtype))
        frozen: list[Access] = []
        for module, places in filling.layers.items():
            accesses = [(*instance.access_from(None), *access) for instance, access in places]
            frozen += _fill_layers(model, module, accesses)
        return frozen


def model_of(source: str, tables: Mapping[str, Any]) -> Any:
    """Not yet built."""
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "tables.npz"), **tables)
        defined: dict[str, Any] = {"__name__": "model", "__file__": Path(folder, "model.py")}
        exec(compile(source, "<translation>", "exec"), defined)
        return [each for each in defined.values() if isinstance(each, type)][-1]()


def _fill_layers(model: Any, module: Module, accesses: list[Access]) -> Iterator[Access]:
    """One module may have become several layers, as a stacked LSTM does."""
    units = [
        (access, unit)
        for access in accesses
        for layer in Inventory(_at(model, access)).layers()
        for unit in layer.units
    ]
    for (access, unit), values, frozen in zip(
        units, module.units, module.frozen_roles, strict=True
    ):
        for weight, native in native_values(unit.filled_with(values)).values():
            weight.write(native)
        variables = [id(each) for each in _at(model, access).weights]
        for slot in unit.slots:
            if slot.weight.is_trainable and slot.role in frozen:
                yield (*access, "weights", variables.index(slot.weight.key))


def _at(model: Any, access: Access) -> Any:
    return reduce(
        lambda at, part: at[part] if isinstance(part, int) else getattr(at, part), access, model
    )
