"""A translation in memory: its source, and a built model that holds the original's weights."""

import linecache
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from layerparity.translation.importers.pytorch import Importer
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.program import Module, Problem, TranslationError
from layerparity.translation.writers.keras.port import Port, model_of
from layerparity.views.text import printable, short_source
from parity_core.errors import model_error
from parity_core.space import Space

log = logging.getLogger(__name__)

MOST_LISTED = 40
_REMEDY = "Rewrite these, or supply rules of your own; see docs/translation.md."


class Draft:
    def __init__(
        self,
        module: Any,
        space: Space,
        rules: Mapping[str, Callable[..., Any]],
        training: bool = True,
    ) -> None:
        self.importer, inlined = Importer(module, space, rules), list[Module]()
        while True:
            self.program = self.importer.program(inlined)
            port = Port(self.program, rules)
            if not (awkward := [each for each in port.awkward if each not in inlined]):
                break
            names = ", ".join(each.class_name for each in awkward)
            log.info("These take no input or differ from call to call, and get no class: %s", names)
            inlined += awkward
        if log.isEnabledFor(logging.DEBUG):
            log.debug("The program, as it is written:\n%s", printed(self.program))
        if port.problems:
            raise refusal(port.problems)
        self.source = port.source()
        self.model = self._built()
        if frozen := port.filled(self.model):
            self.source = port.source(frozen)

    def _built(self) -> Any:
        model = model_of(self.source)
        try:
            model.build_from_config()
        except Exception as error:  # Keras has its own kinds.
            if self.program.suspects:
                raise refusal(self.program.suspects) from error
            raise TranslationError(
                f"Keras cannot run the translation ({model_error(error)}). Unless a rule of your "
                "own is at fault, that is a bug in layerparity."
            ) from error
        return model


def refusal(problems: Iterable[Problem]) -> TranslationError:
    distinct, lines = list(dict.fromkeys(problems)), []
    for problem in distinct[:MOST_LISTED]:
        file, _, number = (problem.line or ":0").rpartition(":")
        lines.append(f"  {short_source(problem.line) or 'the model'} {printable(problem.what)}")
        if code := linecache.getline(file, int(number)).strip():
            lines.append(f"    {printable(code)}")
    if len(distinct) > MOST_LISTED:
        lines.append(f"  and {len(distinct) - MOST_LISTED} more")
    return TranslationError("\n".join(["the model cannot be translated:", *lines, _REMEDY]))
