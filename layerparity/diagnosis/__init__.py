"""From failing cases to a list of faults, each with its layer, its lines and its cause."""

from collections.abc import Iterator
from dataclasses import replace

from layerparity.diagnosis import behaviours, learning
from layerparity.diagnosis.figures import LayerTree, heat_map
from layerparity.diagnosis.findings import Located, merged
from layerparity.diagnosis.listing import with_code
from layerparity.diagnosis.values import ValueFaults
from layerparity.report import Fault, Report
from layerparity.search.planning import small_cases
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.graph.nodes import Graph
from parity_core.operations import WINDOWS

_UNSEEN = Fault(
    "unknown",
    "the two runs could not be aligned, so no layer can be named",
    "check a smaller part of each side, to narrow it down",
)


def diagnose(trials: Trials, outcomes: list[Outcome]) -> Report:
    failures = sorted((o for o in outcomes if o.failed), key=_most_telling)
    first, tree = failures[0], LayerTree(trials.pair)
    notes: list[str] = []
    if first.check is Check.REPEATING:
        faults = [behaviours.randomness(trials, first)]
    elif first.check is Check.MASKS:
        faults = [behaviours.mask(trials)]
    elif compiled := behaviours.compilation(trials, first):
        faults = [compiled]
    elif first.check is Check.PADDING:
        faults = [behaviours.leak(trials, first)]
    elif first.check is Check.STATISTICS:
        faults = learning.statistics(trials, first)
    elif first.check is Check.GRADIENTS:
        faults = learning.gradients(trials, first)
    elif first.case.earlier and not trials.run(replace(first.case, earlier=0)).failed:
        faults = [behaviours.state(trials, first)]
    else:
        search = ValueFaults(trials, tree)
        found: list[Located] = []
        for outcome in _telling_outcomes(trials, failures, found, search.graphs):
            found += search.on(outcome, only_confirmed=bool(found))
        faults = merged(found)
        if trials.options.training:
            faults += behaviours.dropout(trials, first, is_sure=not faults)
        notes = search.notes
    faults = [with_code(fault) for fault in faults or [_UNSEEN]]
    return Report(
        "different",
        faults=faults,
        notes=notes,
        layers=tree.rows(faults),
        heat_map=heat_map(trials, first),
    )


def _most_telling(outcome: Outcome) -> tuple[object, ...]:
    case = outcome.case
    return (
        outcome.check.value,
        bool(case.earlier),
        not outcome.gap.is_float,
        bool(case.silent),
        case.scale not in (1, None),
        -min(case.size, 100_000) / max(case.size / 100_000, 1),
    )


def _telling_outcomes(
    trials: Trials, failures: list[Outcome], found: list[Located], graphs: list[Graph]
) -> Iterator[Outcome]:
    """A few small failing cases. `found` and `graphs` grow as each is diagnosed."""
    space = trials.space
    for case in small_cases(space, failures[0].case.seed) if space.drawn else ():
        is_longer = case.shape != space.roomy_shape()
        if is_longer and found and not any(n.name in WINDOWS for g in graphs for n in g.nodes):
            continue
        known = (
            outcome for outcome in failures if replace(outcome.case, is_thorough=False) == case
        )
        outcome = next(known, None) or trials.run(case)
        if outcome.failed and outcome.check is Check.OUTPUTS:
            yield outcome
    for outcome in failures[:3]:
        if not found and outcome.check in (Check.OUTPUTS, Check.RAISING):
            unpadded = (
                trials.run(replace(outcome.case, is_padded=False)) if space.lengths else outcome
            )
            yield unpadded if unpadded.failed and outcome.case.sample is None else outcome
