"""Holding what was found on one case to a second one, with other sizes and values.

A number that mends one case may mend no other. If it follows the sizes on one side and not on the
other, that is the cause: an export has frozen a size. Any other fix that does not hold is left out.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from layerparity.diagnosis.branches import PORT, REFERENCE, other_side
from layerparity.diagnosis.causes import TRAITS, Lies
from layerparity.diagnosis.findings import Located
from layerparity.diagnosis.listing import in_words
from layerparity.diagnosis.values import ValueFaults
from layerparity.results import Fault
from layerparity.search.planning import small_cases
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.pair import ROLES
from parity_core.space import Case

log = logging.getLogger(__name__)

# Each axis is moved by the first of these that fits. An even step keeps a length's parity.
STEPS = (2, -2, 1, -1)
# To bound the cost, no more cases than this are traced in search of a second one.
MOST_TRIED = 2


def held_to_a_second_case(search: ValueFaults, failures: Sequence[Outcome]) -> list[Located]:
    again: dict[str, list[Located]] = {}
    held = []
    for found in search.found:
        # Stored values are the same in every case.
        is_stored = TRAITS[found.fault.cause].lies is Lies.IN_STORED_VALUES
        if found.fault.fix and found.case and not is_stored:
            if found.case.key not in again:
                again[found.case.key] = _found_again(search, found.case, failures)
            found = _held(
                found, next((x for x in again[found.case.key] if x.place == found.place), None)
            )
        held.append(found)
    return held


def _found_again(search: ValueFaults, case: Case, failures: Sequence[Outcome]) -> list[Located]:
    others = (x for x in _other_outcomes(search.trials, case, failures) if x.failed)
    for _, outcome in zip(range(MOST_TRIED), others, strict=False):
        if outcome.check in (Check.OUTPUTS, Check.RAISING):
            log.info("Looking again, to see whether the fixes hold at %s", outcome.case.shape)
            if found := search.afresh(outcome):
                return found
    return []


def _other_outcomes(trials: Trials, case: Case, failures: Sequence[Outcome]) -> Iterator[Outcome]:
    space = trials.space
    if space.is_recorded and space.drawn:  # It holds the insides of these alone.
        small = (replace(x, chunks=case.chunks) for x in small_cases(space, case.seed))
        yield from (trials.run(x) for x in small if x.shape != case.shape)
    elif case.sample is None:
        shape = {name: _moved(size, *space.ranges[name]) for name, size in case.shape.items()}
        yield trials.run(replace(case, shape=shape, seed=case.seed + 1, is_thorough=False))
    plain = (x for x in failures if x.case.is_usual and not (x.case.silent or x.case.earlier))
    yield from (each for each in plain if each.case.shape != case.shape)


def _moved(size: int, low: int, high: int) -> int:
    """Not to 1 or 0, where values are too few to tell anything."""
    return next((size + step for step in STEPS if max(low, 2) <= size + step <= high), size)


def _held(found: Located, again: Located | None) -> Located:
    fault = found.fault
    if again is None:
        is_a_number = fault.cause in ("scale", "constant") and found.is_fitted
        return replace(found, fault=replace(fault, fix=None)) if is_a_number else found
    if again.change == found.change:
        return found
    if frozen := _frozen_size(found, again):
        return replace(found, fault=frozen)
    sizes = found.case.sizes_in_words if found.case else ""
    evidence = f"{fault.evidence}. That holds at {sizes}, and not at other sizes"
    return replace(found, fault=replace(fault, evidence=evidence, fix=None))


def _frozen_size(found: Located, again: Located) -> Fault | None:
    if not (found.numbers and again.numbers and found.case and again.case):
        return None
    varying = [side for side in (REFERENCE, PORT) if found.numbers[side] != again.numbers[side]]
    if len(varying) != 1:
        return None
    side, shapes = varying[0], (found.case.shape, again.case.shape)
    numbers = found.numbers[side], again.numbers[side]
    axes = [name for name in shapes[0] if tuple(shape[name] for shape in shapes) == numbers]
    size = f"the size of {axes[0]}" if len(axes) == 1 else "a number that follows the sizes"
    constant = in_words(found.numbers[other_side(side)])
    evidence = (
        f"the {ROLES[side]} uses {size} here ({' and '.join(map(in_words, numbers))} in two "
        f"cases), and the {ROLES[other_side(side)]} always {constant}, as when a trace has "
        "frozen a size"
    )
    fix = (
        f"use {size} in the port, from the shape"
        if side == REFERENCE
        else f"use {constant} in the port"
    )
    return replace(found.fault, cause="frozen-size", evidence=evidence, fix=fix)
