"""A translation in memory: its source, and a built model that holds the original's weights."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from layerparity.translation.importers.pytorch import Importer
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.program import Module, TranslationError
from layerparity.translation.ir.refusing import refusal
from layerparity.translation.writers.keras.port import Port, model_of
from parity_core.errors import model_error
from parity_core.space import Space

log = logging.getLogger(__name__)


class Draft:
    def __init__(
        self,
        module: Any,
        space: Space,
        rules: Mapping[str, Callable[..., Any]],
        training: bool = True,
    ) -> None:
        self.importer, inlined = Importer(module, space, rules, training), list[Module]()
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
        self.source, self.tables = port.source(), port.tables
        import os

        os.environ.get("DUMP") and open(os.environ["DUMP"], "w").write(self.source)
        self.model = self._built()
        if frozen := port.filled(self.model):
            self.source = port.source(frozen)

    def _built(self) -> Any:
        try:
            model = model_of(self.source, self.tables)
            model.build_from_config()
        except Exception as error:  # Keras has its own kinds.
            raise TranslationError(
                f"Keras cannot run the translation ({model_error(error)}). Unless a rule of your "
                "own is at fault, that is a bug in layerparity."
            ) from error
        return model
