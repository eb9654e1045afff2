"""Which of a model's arguments the written class can honestly take.

Each is tried. The original's class is built with another value of it, and translated from a few
runs. The argument is true if that gives the very same classes, with only its own default changed.
"""

import ast
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from layerparity.translation.importers import Importer
from layerparity.translation.importers.rebuilding import rebuilt
from layerparity.translation.ir.program import TranslationError
from layerparity.translation.passes.syntax import without_marks
from layerparity.translation.plans import count_of_weights
from layerparity.translation.writers.port import Port

log = logging.getLogger(__name__)

# Trying costs a new model for each argument. A larger one is pretrained, and keeps its sizes.
MOST_WEIGHTS = 10_000_000


def true_arguments(importer: Importer, port: Port, port_of: Callable[[Importer], Port]) -> set[str]:
    model, given = importer.model, port.program.root.module.given
    names = [name for name, code in _defaults_of(port).items() if code == repr(given.get(name))]
    if not names or count_of_weights(model) > MOST_WEIGHTS:
        return set()
    if not importer.can_be_rebuilt():
        log.info("The arguments that %s was built with are not known", type(model).__name__)
        return set()
    trial = _Trial(importer, port_of)
    # Depths come first. With fewer blocks, all the others cost less.
    kept = {n for n in sorted(names, key=_is_a_depth, reverse=True) if trial.is_true(n, given[n])}
    if dropped := [name for name in names if name not in kept]:
        log.info("These become plain numbers, since other values would not hold: %s", dropped)
    return kept


class _Outline(NamedTuple):
    defaults: dict[str, str]
    classes: list[Any]
    tables: dict[str, Any]


class _Trial:
    def __init__(self, importer: Importer, port_of: Callable[[Importer], Port]) -> None:
        self._importer, self._port_of = importer, port_of
        # The changes that every further try starts from, and how the model is written with them.
        self._changes: dict[str, float] = {}
        self._usual = self._outline_of(importer.model)

    def is_true(self, name: str, usual: float) -> bool:
        for value in _other_values(name, usual) if self._usual else ():
            assert self._usual is not None
            module = rebuilt(self._importer.model, self._changes | {name: value})
            if module is not None and (found := self._outline_of(module)):
                defaults = self._usual.defaults | {name: repr(value)}
                is_true = found == self._usual._replace(defaults=defaults)
                if is_true and _is_a_depth(name) and value < usual:
                    self._changes[name], self._usual = value, found
                return is_true
        return False

    def _outline_of(self, module: Any) -> _Outline | None:
        """None if the module cannot run or be translated."""
        try:
            port = self._port_of(self._importer.for_another(module))
        except TranslationError:
            return None
        classes = [(each.name, each.members, each.statements) for each in port.classes()]
        tables = {name: (each.shape, each.tobytes()) for name, each in port.tables.items()}
        return _Outline(_defaults_of(port), classes, tables)


def _is_a_depth(name: str) -> bool:
    return any(word in name for word in ("depth", "layers", "blocks"))


def _defaults_of(port: Port) -> dict[str, str]:
    arguments = port.classes()[-1].arguments
    return {name: ast.unparse(without_marks(values[0])) for name, values in arguments.items()}


def _other_values(name: str, value: float) -> list[float]:
    """In order, until the model takes one. The first has the other parity."""
    if isinstance(value, float):
        return [round(value * 0.75 + 0.03, 6)]
    if _is_a_depth(name):  # One block is written with no loop.
        return [3 - value % 2 if value > 2 else 3]
    return [*dict.fromkeys((2 * value + (value + 1) % 2, 2 * value, value + 2, value // 2))]
