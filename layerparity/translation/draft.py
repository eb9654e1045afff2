"""A translation in memory: its source, and a built model that holds the original's weights."""

import logging
from functools import partial
from typing import Any

from layerparity.translation.directions import Rules, direction_of
from layerparity.translation.importers import Importer
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.program import Module
from layerparity.translation.ir.refusing import refusal
from layerparity.translation.true_arguments import true_arguments
from layerparity.translation.writers.port import Port
from parity_core.space import Space

log = logging.getLogger(__name__)


class Draft:
    """`tables` are the constants that the source reads from a file beside it."""

    def __init__(self, model: Any, space: Space, rules: Rules, training: bool = True) -> None:
        self.direction = direction_of(model)
        self.importer, named = self.direction.imported(model, space, rules, training)
        port_of = partial(_port_of, kind=self.direction.port, rules=named)
        port = port_of(self.importer)
        self.program, self.tables = port.program, port.tables
        if log.isEnabledFor(logging.DEBUG):
            log.debug("The program, as it is written:\n%s", printed(self.program))
        self.source, self.model = port.built(true_arguments(self.importer, port, port_of))


def _port_of(importer: Importer, kind: type[Port], rules: Rules) -> Port:
    inlined: list[Module] = []
    while True:
        port = kind(importer.program(inlined), rules)
        if not (awkward := [each for each in port.awkward if each not in inlined]):
            break
        names = ", ".join(each.class_name for each in awkward)
        log.info("These give nothing or differ from call to call, and get no class: %s", names)
        inlined += awkward
    if port.problems:
        raise refusal(port.problems)
    return port
