"""Which of a model's arguments the written class can honestly take.

Each is tried. The torch class is built with another value of it, and translated from a few runs.
The argument is true if that gives the very same classes, with only its own default changed.
"""

import ast
import logging
from collections.abc import Callable, Iterator
from typing import Any

from layerparity.translation.importers.pytorch import Importer
from layerparity.translation.importers.pytorch.rebuilding import can_be_rebuilt, numbers_of, rebuilt
from layerparity.translation.ir.program import TranslationError
from layerparity.translation.passes.syntax import without_marks
from layerparity.translation.writers.keras.port import Port

log = logging.getLogger(__name__)

# Trying costs a new model for each argument. A larger one is pretrained, and keeps its sizes.
MOST_WEIGHTS = 10_000_000


def true_arguments(importer: Importer, port: Port, port_of: Callable[[Importer], Port]) -> set[str]:
    model, given = importer.model, numbers_of(importer.model)
    names = [name for name, code in _defaults_of(port).items() if code == repr(given.get(name))]
    if not names or sum(each.numel() for each in model.parameters()) > MOST_WEIGHTS:
        return set()
    if not can_be_rebuilt(model):
        log.info("The arguments that %s was built with are not known", type(model).__name__)
        return set()

    def outline_of(module: Any) -> Any:
        """None if the module cannot run or be translated."""
        try:
            other = port_of(importer.for_another(module))
        except TranslationError:
            return None
        tables = {name: (each.shape, each.tobytes()) for name, each in other.tables.items()}
        codes = [(each.name, each.members, each.statements) for each in other.classes()]
        return _defaults_of(other), codes, tables

    def is_true(name: str) -> bool:
        for value in _other_values(given[name]):
            if (module := rebuilt(model, {name: value})) is not None and (
                found := outline_of(module)
            ):
                return found == (usual[0] | {name: repr(value)}, *usual[1:])
        return False

    if (usual := outline_of(model)) is None:
        return set()
    kept = set(filter(is_true, names))
    if dropped := [name for name in names if name not in kept]:
        log.info("These become plain numbers, since other values would not hold: %s", dropped)
    return kept


def _defaults_of(port: Port) -> dict[str, str]:
    arguments = port.classes()[-1].arguments
    return {name: ast.unparse(without_marks(values[0])) for name, values in arguments.items()}


def _other_values(value: float) -> Iterator[float]:
    """In order, until the model takes one. The first is far off, and odd if this one is even."""
    if isinstance(value, float):
        yield round(value * 0.75 + 0.03, 6)
    else:
        yield from dict.fromkeys((2 * value + (value + 1) % 2, 2 * value, value + 2, value // 2))
