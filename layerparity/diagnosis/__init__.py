"""From failing cases to a list of faults, each with its layer, its lines and its cause.

The failure that tells the most is chosen, and the check that it failed says where to look. Most
checks have a file of their own here: `randomness`, `state`, `leaks`, `statistics` and `gradients`.
So do `streams`.

The usual failure is that the outputs differ. Then a few small cases go to `values`, which traces
both sides and walks from each place where they diverge to the next. At each, `explaining` finds
the cause and the operations at fault, and `placing` turns those into a layer and a line. A fix
stays only if it holds on a `second_case`.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from layerparity.diagnosis import dropout, feeding, gradients, leaks, randomness, state, statistics
from layerparity.diagnosis.figures import LayerTree, heat_map
from layerparity.diagnosis.findings import merged
from layerparity.diagnosis.frozen_branch import frozen_branch
from layerparity.diagnosis.listing import with_code
from layerparity.diagnosis.other_weights import OtherWeights
from layerparity.diagnosis.second_case import held_to_a_second_case
from layerparity.diagnosis.streams import stream_faults
from layerparity.diagnosis.values import ValueFaults
from layerparity.results import Fault, HeatMap, LayerResult
from layerparity.search.planning import small_cases
from layerparity.search.trials import Check, Outcome, Trials

log = logging.getLogger(__name__)

# A case tells the most at about this many values. A larger one only costs more to trace.
BEST_SIZE = 100_000
# If no small case shows a fault, this many of the search's own failures are tried.
MOST_FAILURES_TRIED = 3
_UNSEEN = Fault("unknown", "the two runs could not be aligned, so no layer can be named")


@dataclass(frozen=True)
class Diagnosis:
    faults: list[Fault]
    notes: list[str] = field(default_factory=list)
    layers: list[LayerResult] = field(default_factory=list)
    heat_map: HeatMap | None = None


def diagnose(trials: Trials, outcomes: list[Outcome]) -> Diagnosis:
    failures = sorted((each for each in outcomes if each.failed), key=_most_telling_first)
    first = failures[0]
    log.info("Looking for the cause at sizes %s, where %s", first.case.shape, first.gap)
    tree = LayerTree(trials.pair)
    search = ValueFaults(trials, tree)
    other_weights = OtherWeights(trials.pair)
    faults = _faults_outside_the_values(trials, first)
    if faults is None:
        faults = _fault_of_the_whole(trials, failures, other_weights)
    if faults is None and trials.chunkings:
        faults = stream_faults(search, failures) or merged(held_to_a_second_case(search, failures))
    if faults is None:
        for outcome in _cases_to_trace(search, failures):
            search.look_at(outcome)
        found = held_to_a_second_case(search, failures)
        faults = merged(other_weights.as_one_among(found))
        if len(faults) <= 1 and (branch := frozen_branch(trials, [*faults, _UNSEEN][0], outcomes)):
            faults = [branch]
        if trials.options.training:
            faults += dropout.unmatched_dropouts(trials, first, is_all_else_equal=not faults)
    faults = [with_code(fault) for fault in faults or [_UNSEEN]]
    return Diagnosis(faults, search.notes, tree.rows(faults), heat_map(trials, first))


def why_it_raises(trials: Trials, outcomes: list[Outcome]) -> list[Fault]:
    """For a side that raises on every input. Nothing if that may lie in how it is called."""
    search = ValueFaults(trials, LayerTree(trials.pair))
    failures = [each for each in outcomes if each.failed]
    for failure in failures[:1]:
        search.look_at(failure)
    if not (search.has_seen_agreement or any(each.confirmed for each in search.found)):
        return []
    return list(map(with_code, merged(held_to_a_second_case(search, failures))))


def _most_telling_first(outcome: Outcome) -> tuple[object, ...]:
    """The earliest check, then the plainest case, then the size that is nearest the best."""
    case = outcome.case
    worth = case.size if case.size <= BEST_SIZE else BEST_SIZE**2 / case.size
    return (
        outcome.check.value,
        bool(case.earlier),
        not outcome.gap.is_float,
        bool(case.silent),
        case.scale not in (1, None),
        -worth,
    )


def _faults_outside_the_values(trials: Trials, failure: Outcome) -> list[Fault] | None:
    """None if the fault lies in what one forward pass computes."""
    if failure.check is Check.REPEATING:
        return [randomness.unrepeatable(trials, failure)]
    if failure.check is Check.MASKS:
        return [randomness.unmatched_mask(trials)]
    if stale := state.stale_compilation(trials, failure):
        return [stale]
    if failure.check is Check.PADDING:
        return [leaks.leak(trials, failure)]
    if failure.check is Check.STATISTICS:
        return statistics.differing_statistics(trials, failure)
    if failure.check is Check.GRADIENTS:
        return [gradients.differing_gradient(trials, failure)]
    if failure.case.earlier and not trials.run(replace(failure.case, earlier=0)).failed:
        return [state.kept_state(trials, failure)]
    return None


def _fault_of_the_whole(
    trials: Trials, failures: list[Outcome], other_weights: OtherWeights
) -> list[Fault] | None:
    """One that makes nearly all values differ, so that each layer would seem to have its own."""
    if other_weights.are_most:
        return [other_weights.fault()]
    fault = feeding.exchanged_inputs(trials, failures) or feeding.clipped_input(trials, failures[0])
    return [fault] if fault else None


def _cases_to_trace(search: ValueFaults, failures: list[Outcome]) -> Iterator[Outcome]:
    """Each is chosen only once `search` has looked at those before it."""
    trials = search.trials
    if trials.space.drawn:
        yield from _small_failures(search, failures)
    for failure in failures[:MOST_FAILURES_TRIED]:
        if not search.found and failure.check in (Check.OUTPUTS, Check.RAISING):
            yield trials.unpadded_if_it_still_fails(failure)


def _small_failures(search: ValueFaults, failures: list[Outcome]) -> Iterator[Outcome]:
    trials = search.trials
    for case in small_cases(trials.space, failures[0].case.seed):
        is_other_length = case.shape != trials.space.roomy_shape()
        if is_other_length and search.found and not search.has_seen_a_window:
            continue  # Only a sliding window has faults that depend on a length's remainder.
        known = (each for each in failures if replace(each.case, is_thorough=False) == case)
        outcome = next(known, None) or trials.run(case)
        if outcome.failed and outcome.check is Check.OUTPUTS:
            yield outcome
