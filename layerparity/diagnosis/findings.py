"""A fault on its way to the report: first explained, then located, then merged with its repeats.

Several cases may find one fault, so only one is kept for each place. A class of the user's may be
used in many layers, so faults with one cause on one line become one, which lists the other layers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layerparity.diagnosis.branches import PORT, reference_first
from layerparity.diagnosis.causes import TRAITS, Lies
from layerparity.diagnosis.experiments import Cure
from layerparity.results import Cause, Fault
from parity_core.graph.nodes import Node
from parity_core.space import Case
from parity_core.vocabulary import argument_of

COPY_THE_STATISTICS = "copy running_mean and running_var (moving_mean, moving_variance) too"


@dataclass(frozen=True)
class Finding:
    """What an explanation answers."""

    cause: Cause
    evidence: str
    # Only what has been tried.
    fix: str | None
    # The operations at fault in the reference and in the port, where that is known.
    culprits: Sequence[Node | None] = (None, None)
    # Whether an experiment made the two agree, or a value showed it outright.
    confirmed: bool = True
    # False if the operations at the cut may well be right.
    has_a_place: bool = True
    # The change to the reference and the change to the port that each make the two agree.
    cures: Sequence[Cure | None] = (None, None)


@dataclass(frozen=True)
class Located:
    """A finding with its layers and lines."""

    fault: Fault
    # How far through the reference's run it lies, from 0 to 1. What has no place comes last.
    position: float = 1.0
    confirmed: bool = True
    # The reference's and the port's, as the places and cures of its finding.
    places: Sequence[Any] = ()
    cures: Sequence[Cure | None] = (None, None)
    # The case that shows it.
    case: Case | None = None

    @property
    def place(self) -> object:
        fault = self.fault
        return fault.layer, fault.port_layer, fault.source, fault.port_source

    @property
    def is_in_a_stock_layer(self) -> bool:
        call = self.places[PORT].call if self.places else None
        return call is not None and call.is_stock

    @property
    def setting(self) -> str | None:
        return setting_of(self.fault.cause, self.cures)

    @property
    def numbers(self) -> tuple[Any, Any] | None:
        """The reference's and the port's, if the two differ in one number."""
        for side, cure in enumerate(self.cures):
            if cure and cure.knob and isinstance(cure.new, int | float):
                return reference_first(side, cure.old, cure.new)
        return None

    @property
    def is_fitted(self) -> bool:
        """Whether its fix has a number that was chosen to suit one case."""
        return self.fault.cause == "scale" or self.numbers is not None

    @property
    def change(self) -> object:
        """What its fix comes to, without the sizes of the operation that it names."""
        if self.fault.cause == "activation":  # Its cure may be a bound that no value reaches.
            return self.fault.cause, self.fault.fix
        knobs = [(cure.what, cure.old, cure.new) for cure in self.cures if cure and cure.knob]
        return self.fault.cause, knobs or (self.fault.fix if self.is_fitted else None)


def setting_of(cause: Cause, cures: Sequence[Cure | None]) -> str | None:
    """The argument of a stock layer that is at fault, by the name that `argument_of` gives."""
    turned = (argument_of(cure.what) for cure in cures if cure and cure.knob)
    return TRAITS[cause].setting or next(turned, None)


def merged(found: Iterable[Located]) -> list[Fault]:
    """In run order."""
    in_run_order = sorted(_one_for_each_place(found), key=lambda each: each.position)
    return _one_for_each_line(in_run_order)


def _one_for_each_place(found: Iterable[Located]) -> Iterable[Located]:
    """The first that is confirmed, or else the first."""
    by_place: dict[object, Located] = {}
    for each in found:
        place = each.place
        if place not in by_place or (each.confirmed and not by_place[place].confirmed):
            by_place[place] = each
    return by_place.values()


def _one_for_each_line(found: Iterable[Located]) -> list[Fault]:
    by_line: dict[object, Fault] = {}
    for index, each in enumerate(found):
        fault = each.fault
        # With no line, as in a file or a library's model, one fix is taken for one slip.
        known_by = fault.port_source or fault.fix
        is_in_code = known_by and TRAITS[fault.cause].lies is not Lies.IN_STORED_VALUES
        # One line builds a stock layer with all of its settings, but any other holds one slip.
        cause = fault.cause if each.is_in_a_stock_layer or not fault.port_source else None
        line = (known_by, cause) if is_in_code else index
        first = by_line.setdefault(line, fault)
        if fault.layer is not None and fault.layer not in (first.layer, *first.also_in):
            by_line[line] = replace(first, also_in=[*first.also_in, fault.layer])
    return list(by_line.values())
