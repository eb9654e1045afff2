"""A program as source, and as a model built from that source which holds its weights."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from layerparity.translation.folder import SOURCE, TABLES
from layerparity.translation.ir.program import Program, TranslationError
from layerparity.translation.passes import prepare
from layerparity.translation.passes.classes import Class, classes_of
from layerparity.translation.passes.instances import Access
from layerparity.translation.passes.pruning import prune
from layerparity.translation.writers.calls import Dialect, Writer
from layerparity.translation.writers.table import Rule
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.errors import model_error
from parity_core.layers import Weight
from parity_core.layers.weights import native_values


class Port(ABC):
    """The passes change `program` in place. `rules` are the user's, for foreign calls.

    It can be built only if it has no `problems`, and no `awkward` modules to inline first.
    """

    dialect: ClassVar[Dialect]
    framework: ClassVar[str]

    def __init__(self, program: Program, rules: Mapping[str, Rule] | None = None) -> None:
        rules = rules or {}
        prepare(program, replace(self.dialect.target, ruled=rules))
        self.program, self._writer = program, Writer(program, self.dialect, rules)
        self._classes: list[Class] = []
        self.problems = [*program.problems, *self._writer.problems]
        self.awkward = self._writer.awkward

    @staticmethod
    @abstractmethod
    def save(model: Any, folder: Path) -> None:
        """Write the file of its weights."""

    @abstractmethod
    def _source(self, classes: list[Class], frozen: list[Access]) -> str: ...

    @abstractmethod
    def _make_weights(self, model: Any) -> None:
        """For a model that has only been constructed."""

    @abstractmethod
    def _assign(self, variable: Any, array: Array) -> None: ...

    @abstractmethod
    def _access_to(self, weight: Weight, layer: Any) -> Access:
        """From a stock layer to one of its weights."""

    def classes(self) -> list[Class]:
        """With every argument that they may have."""
        self._classes = self._classes or classes_of(self._writer.root, self.dialect.target)
        return self._classes

    def source(self, arguments: Collection[str] = (), frozen: Collection[Access] = ()) -> str:
        """`arguments` are those that the model keeps. `frozen` are weights that do not train, in
        layers that do."""
        prune(classes := list(map(replace, self.classes())), arguments)
        return self._source(classes, [*frozen])

    @property
    def tables(self) -> dict[str, Array]:
        """The constants that a new model reads from a file."""
        found, filling = dict(self._writer.initializers.tables), self._writer.filling
        for instance, access in filling.by_path:
            path = ".".join(map(str, ("model", *instance.access_from(None), *access)))
            found[path] = filling.arrays[instance, access]
        return found

    def built(self, arguments: Collection[str]) -> tuple[str, Any]:
        """The source, and a model of it that holds the original's weights."""
        source = self.source(arguments)
        try:
            model = _model_of(source, self.tables)
            self._make_weights(model)
        except Exception as error:  # Each framework has its own kinds.
            raise TranslationError(
                f"{self.framework} cannot run the translation ({model_error(error)}). Unless a "
                "rule of your own is at fault, that is a bug in layerparity."
            ) from error
        for (instance, access), array in self._writer.filling.arrays.items():
            self._assign(_at(model, (*instance.access_from(None), *access)), array)
        frozen = list(self._fill_layers(model))
        return self.source(arguments, frozen) if frozen else source, model

    def _fill_layers(self, model: Any) -> Iterator[Access]:
        """It gives the weights to freeze one by one. One module may have become several layers, as
        a stacked LSTM does."""
        for module, places in self._writer.filling.layers.items():
            accesses = [(*instance.access_from(None), *access) for instance, access in places]
            units = [
                (access, unit)
                for access in accesses
                for layer in Inventory(_at(model, access)).layers()
                for unit in layer.units
            ]
            each_unit = zip(units, module.units, module.frozen_roles, strict=True)
            for (access, unit), values, frozen in each_unit:
                for weight, native in native_values(unit.filled_with(values)).values():
                    weight.write(native)
                for slot in unit.slots:
                    if slot.weight.is_trainable and slot.role in frozen:
                        yield (*access, *self._access_to(slot.weight, _at(model, access)))


def _model_of(source: str, tables: Mapping[str, Any]) -> Any:
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, TABLES), **tables)
        defined: dict[str, Any] = {"__name__": "model", "__file__": Path(folder, SOURCE)}
        exec(compile(source, "<translation>", "exec"), defined)
        return [each for each in defined.values() if isinstance(each, type)][-1]()


def _at(model: Any, access: Access) -> Any:
    return reduce(
        lambda at, part: at[part] if isinstance(part, int) else getattr(at, part), access, model
    )
