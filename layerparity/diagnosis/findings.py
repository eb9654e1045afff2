"""A fault on its way to the report: first explained, then located, then merged with its repeats.

Several cases may find one fault, so only one is kept for each place. A class of the user's may be
used in many layers, so faults with one cause on one line become one, which lists the other layers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from layerparity.diagnosis.causes import TRAITS, Lies
from layerparity.results import Cause, Fault
from parity_core.graph.nodes import Node

NARROW_IT_DOWN = "check a smaller part of each side, to narrow it down"
COPY_THE_STATISTICS = "copy running_mean and running_var (moving_mean, moving_variance) too"


@dataclass(frozen=True)
class Finding:
    """What an explanation answers."""

    cause: Cause
    evidence: str
    fix: str
    # The operations at fault in the reference and in the port, where that is known.
    culprits: Sequence[Node | None] = (None, None)
    # Whether an experiment made the two agree, or a value showed it outright.
    confirmed: bool = True


@dataclass(frozen=True)
class Located:
    """A finding with its layers and lines."""

    fault: Fault
    # How far through the reference's run it lies, from 0 to 1. What has no place comes last.
    position: float = 1.0
    confirmed: bool = True


def merged(found: Iterable[Located]) -> list[Fault]:
    """In run order."""
    in_run_order = sorted(_one_for_each_place(found), key=lambda each: each.position)
    return _one_for_each_line(each.fault for each in in_run_order)


def _one_for_each_place(found: Iterable[Located]) -> Iterable[Located]:
    """The first that is confirmed, or else the first."""
    by_place: dict[object, Located] = {}
    for each in found:
        fault = each.fault
        place = (fault.layer, fault.port_layer, fault.source, fault.port_source)
        if place not in by_place or (each.confirmed and not by_place[place].confirmed):
            by_place[place] = each
    return by_place.values()


def _one_for_each_line(faults: Iterable[Fault]) -> list[Fault]:
    by_line: dict[object, Fault] = {}
    for index, fault in enumerate(faults):
        is_in_code = fault.port_source and TRAITS[fault.cause].lies is not Lies.IN_STORED_VALUES
        line = (fault.port_source, fault.cause) if is_in_code else index
        first = by_line.setdefault(line, fault)
        if fault.layer is not None and fault.layer not in (first.layer, *first.also_in):
            by_line[line] = replace(first, also_in=[*first.also_in, fault.layer])
    return list(by_line.values())
