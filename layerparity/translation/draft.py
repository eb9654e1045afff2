"""A translation in memory: its source, and a built model that holds the original's weights."""

import linecache
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from layerparity.translation.importing import Importer
from layerparity.translation.program import Problem, TranslationError
from layerparity.translation.writing import source_of
from layerparity.translation.writing.calls import Writer
from layerparity.translation.writing.instances import Access
from layerparity.translation.writing.steps import has_layer
from layerparity.views.text import printable, short_source
from parity_core.backends.inventory import Inventory
from parity_core.errors import model_error
from parity_core.layers import Unit
from parity_core.layers.weights import native_values
from parity_core.space import Space

MOST_LISTED = 40
_REMEDY = "Rewrite these, or supply rules of your own; see docs/translation.md."


class Draft:
    def __init__(self, module: Any, space: Space, rules: Mapping[str, Callable[..., Any]]) -> None:
        self.importer, inlined = Importer(module, space, has_layer, rules), list[Any]()
        while True:
            self.program = self.importer.program(inlined)
            self._writer = Writer(self.program, rules)
            if set(self._writer.awkward) <= set(inlined):
                break
            inlined += self._writer.awkward
        if problems := [*self.program.problems, *self._writer.problems]:
            raise refusal(problems)
        # Lengths must fit the example. For all else, ones are as good as any values.
        inputs = [
            replace(
                value, number=int(array.max()) if array.ndim == 1 and array.dtype.kind == "i" else 1
            )
            for value, array in zip(self.program.root.arguments, self._in_call_order(), strict=True)
        ]
        self.source = source_of(self._writer.root, inputs)
        self.model = self._built()
        if frozen := list(self._fill()):
            self.source = source_of(self._writer.root, inputs, frozen)

    def _in_call_order(self) -> list[Any]:
        shapes = [(value.shape, value.dtype) for value in self.program.root.arguments]
        return [
            next(a for a in self.importer.example if (a.shape, a.dtype.name) == s) for s in shapes
        ]

    def _built(self) -> Any:
        defined: dict[str, Any] = {"__name__": "model"}
        exec(compile(self.source, "<translation>", "exec"), defined)
        model = [each for each in defined.values() if isinstance(each, type)][-1]()
        try:
            model.build_from_config()
        except Exception as error:  # Keras has its own kinds.
            if self.program.suspects:
                raise refusal(self.program.suspects) from error
            raise TranslationError(
                f"Keras cannot run the translation ({model_error(error)}). {_REMEDY}"
            ) from error
        return model

    def _fill(self) -> Iterator[Access]:
        """It gives the variables that have to be frozen one by one."""
        filling = self._writer.filling
        for (instance, access), array in filling.arrays.items():
            variable = self._at((*instance.access_from(None), *access))
            variable.assign(np.asarray(array, variable.dtype))
        for module, places in filling.layers.items():
            accesses = [(*instance.access_from(None), *access) for instance, access in places]
            theirs = [(a, unit) for a in accesses for unit in _units(self._at(a))]
            for ours, (access, unit) in zip(_units(module), theirs, strict=True):
                for weight, values in native_values(unit.filled_with(ours.read())).values():
                    weight.write(values)
                for slot in unit.slots:
                    if (
                        slot.weight.is_trainable
                        and not ours.slots_for(slot.role)[0].weight.is_trainable
                    ):
                        place = [id(w) for w in self._at(access).weights].index(slot.weight.key)
                        yield (*access, "weights", place)

    def _at(self, access: Access) -> Any:
        return reduce(
            lambda at, part: at[part] if isinstance(part, int) else getattr(at, part),
            access,
            self.model,
        )


def _units(layer: Any) -> list[Unit]:
    return [unit for each in Inventory(layer).layers() for unit in each.units]


def refusal(problems: Iterable[Problem]) -> TranslationError:
    distinct, lines = list(dict.fromkeys(problems)), []
    for problem in distinct[:MOST_LISTED]:
        file, _, number = (problem.line or ":0").rpartition(":")
        lines.append(f"  {short_source(problem.line) or 'the model'} {printable(problem.what)}")
        lines += filter(
            str.strip, [f"    {printable(linecache.getline(file, int(number)).strip())}"]
        )
    lines += [f"  and {len(distinct) - MOST_LISTED} more"] * (len(distinct) > MOST_LISTED)
    return TranslationError("\n".join(["the model cannot be translated:", *lines, _REMEDY]))
