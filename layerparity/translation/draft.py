"""A translation in memory: its source, and a built model that holds the original's weights."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from layerparity.translation.importers.pytorch import Importer
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.program import Module, TranslationError
from layerparity.translation.ir.refusing import refusal
from layerparity.translation.true_arguments import true_arguments
from layerparity.translation.writers.keras.port import Port, model_of
from parity_core.backends.tensorflow_keras.building import built_in_one_trace
from parity_core.errors import model_error
from parity_core.space import Space

log = logging.getLogger(__name__)
Rules = Mapping[str, Callable[..., Any]]


class Draft:
    """`tables` are the constants that the source reads from a file beside it."""

    def __init__(self, module: Any, space: Space, rules: Rules, training: bool = True) -> None:
        self.importer = Importer(module, space, rules, training)
        port = port_of(self.importer, rules)
        self.program = port.program
        if log.isEnabledFor(logging.DEBUG):
            log.debug("The program, as it is written:\n%s", printed(self.program))
        arguments = true_arguments(self.importer, port, partial(port_of, rules=rules))
        self.source, self.tables = port.source(arguments), port.tables
        self.model = self._built()
        if frozen := port.filled(self.model):
            self.source = port.source(arguments, frozen)

    def _built(self) -> Any:
        try:
            model = model_of(self.source, self.tables)
            with built_in_one_trace():
                model.build_from_config()
        except Exception as error:  # Keras has its own kinds.
            raise TranslationError(
                f"Keras cannot run the translation ({model_error(error)}). Unless a rule of your "
                "own is at fault, that is a bug in layerparity."
            ) from error
        return model


def port_of(importer: Importer, rules: Rules) -> Port:
    inlined: list[Module] = []
    while True:
        port = Port(importer.program(inlined), rules)
        if not (awkward := [each for each in port.awkward if each not in inlined]):
            break
        names = ", ".join(each.class_name for each in awkward)
        log.info("These give nothing or differ from call to call, and get no class: %s", names)
        inlined += awkward
    if port.problems:
        raise refusal(port.problems)
    return port
