"""From the outcomes of all cases to a verdict. It is "equal" only if a fault could have shown.

1. If the two sides could not be compared at all, the verdict is "could not run".
2. If any case failed, it is "different". The failure is shrunk, and `diagnosis/` finds its faults.
3. If all passed but a fault would have passed too, it is "could not run" again.
4. Otherwise it is "equal", with the sizes that were covered and how small a fault would have shown.

`inconclusive.py` has the reasons for 1 and 3, and `notes.py` what is said beside any verdict.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from layerparity.checks.decisions import summed
from layerparity.coverage import covered_sizes, gaps_by_output, resolution_of_each
from layerparity.diagnosis import Diagnosis, diagnose, why_it_raises
from layerparity.diagnosis.frames import first_frame
from layerparity.diagnosis.losses import decibels, lossy_layers
from layerparity.inconclusive import could_not_compare, could_not_show
from layerparity.notes import how_compared, what_was_left_out
from layerparity.report import Fault, Report
from layerparity.results import Logits
from layerparity.search.patterns import failing_pattern
from layerparity.search.shrinking import shrunk
from layerparity.search.trials import Outcome, Trials
from layerparity.views.text import listed_chunks
from parity_core.arrays import Arrays
from parity_core.errors import summary_of
from parity_core.gaps import worst
from parity_core.influence import hidden_layers
from parity_core.side import Capability
from parity_core.space import Case

log = logging.getLogger(__name__)
Result = TypeVar("Result")


def report_on(trials: Trials, outcomes: list[Outcome]) -> Report:
    report = _verdict(trials, outcomes)
    of_cases = (note for outcome in outcomes for note in outcome.notes)
    return replace(
        report,
        notes=list(dict.fromkeys([*how_compared(trials), *of_cases, *report.notes])),
        unchecked=[*trials.unreadable, *trials.spare, *report.unchecked],
        precision=trials.pair.precision.name,
        logits=_logits(outcomes),
    )


def _logits(outcomes: list[Outcome]) -> Logits | None:
    """Real samples say more of what will be decided than random inputs do."""
    samples = [each for each in outcomes if each.case.sample is not None and each.decisions]
    if not (total := summed(x.decisions for x in samples or outcomes if x.decisions)):
        return None
    agreement, divergence = total.agreeing / total.rows, total.divergence / total.rows
    return Logits(total.output, agreement, divergence, total.rows, is_of_samples=bool(samples))


def _verdict(trials: Trials, outcomes: list[Outcome]) -> Report:
    if (report := could_not_compare(trials, outcomes)) is not None:
        bugs: list[str] = []
        if trials.settled_on is None and not trials.chunkings:  # A side has raised on every case.
            faults = _optional(lambda: why_it_raises(trials, outcomes), "the cause", bugs)
            report = _with_faults(report, faults) if faults else report
        return replace(report, notes=bugs)
    if any(outcome.failed for outcome in outcomes):
        return _different(trials, outcomes)
    if (report := could_not_show(trials, outcomes)) is not None:
        return report
    return _equal(trials, outcomes)


def _different(trials: Trials, outcomes: list[Outcome]) -> Report:
    bugs: list[str] = []
    smallest = next(outcome for outcome in reversed(outcomes) if outcome.failed)
    if not any(outcome.unrepeatable for outcome in outcomes):
        smallest = _optional(lambda: shrunk(trials, outcomes), "a smaller case", bugs) or smallest
    diagnosis = _optional(lambda: diagnose(trials, [smallest, *outcomes]), "the cause", bugs)
    if diagnosis is None:
        diagnosis = Diagnosis([Fault("unknown", "the cause was not looked into")])
    first, *others = diagnosis.faults
    # With several faults, the sizes that fail may be those of any of them. With a stream, they
    # depend on its chunks.
    if not (others or trials.chunkings) and (pattern := failing_pattern(outcomes, trials.space)):
        first = replace(first, evidence=f"{first.evidence}; it fails {pattern}")
    case, gap = smallest.case, smallest.gap
    chunks, frame = [], None
    if streams := [side for side, _ in trials.chunkings]:
        chunks = trials.chunkings.sizes(streams[-1], case)
        if (theirs := trials.chunkings.sizes(streams[0], case)) != chunks:
            diagnosis.notes.append(
                f"Those are the port's chunks. The reference's are {listed_chunks(theirs)}."
            )
        frame = _optional(lambda: first_frame(trials, smallest), "the first frame", bugs)
    report = Report(
        "different",
        error=gap.error,
        allowance=gap.allowance,
        shape=case.shape,
        finding=str(gap) + "".join(f" ({remark})" for remark in _what_is_unusual(case)),
        chunks=chunks,
        first_chunk=frame.chunk if frame else None,
        first_frame=frame.frame if frame else None,
        repeat=_how_to_repeat(case),
        notes=[*diagnosis.notes, *bugs],
        layers=diagnosis.layers,
        heat_map=diagnosis.heat_map,
    )
    return _with_faults(report, [first, *others])


def _with_faults(report: Report, faults: list[Fault]) -> Report:
    first = faults[0]
    return replace(
        report,
        layer=first.layer,
        port_layer=first.port_layer,
        cause=first.cause,
        evidence=first.evidence,
        fix=first.fix,
        source=first.source,
        port_source=first.port_source,
        faults=faults,
    )


def _what_is_unusual(case: Case) -> list[str]:
    remarks = []
    if not case.is_usual:
        remarks.append(f"at input scale {case.scale:g}")
    if case.tokens:
        _, ids = case.tokens
        if len(ids) == 1:
            remarks.append(f"on token id {ids[0]}")
    if case.silent:
        remarks.append(f"with zeros along {case.silent}")
    if case.earlier:
        remarks.append(f"after {case.earlier} earlier calls")
    return remarks


def _how_to_repeat(case: Case) -> str:
    if case.sample is not None or case.tokens is not None or case.chunks:
        return f"the same call, seed={case.seed}"
    return f"the same call with {case.sizes_in_words}, seed={case.seed}"


def _equal(trials: Trials, outcomes: list[Outcome]) -> Report:
    ran = [outcome for outcome in outcomes if outcome.gaps]
    notes = list(what_was_left_out(trials, outcomes))
    resolutions = resolution_of_each(trials, ran)
    arrays = trials.set_up(next(outcome.case for outcome in ran if outcome.informative))
    hidden = _optional(lambda: _hidden_layers(trials, arrays, resolutions), "hidden layers", notes)
    if hidden and not trials.spare:  # Or else they may well lead to those outputs alone.
        notes.append(
            "A small fault in an unchecked layer would move the output less than rounding does. If "
            "the model is untrained, check it with trained or random weights."
        )
    snr, lossy = None, None
    if trials.pair.precision.is_coarse:
        real = (each.case for each in ran if each.informative and each.case.sample is not None)
        arrays = next(map(trials.set_up, real), arrays)
        snr = at_output = decibels(trials, arrays)
        lossy = _optional(
            lambda: lossy_layers(trials.pair, arrays, at_output), "lossy layers", notes
        )
    closest = worst(gap for outcome in ran for gap in outcome.gaps)
    return Report(
        "equal",
        error=closest.error,
        allowance=closest.allowance,
        unchecked=[*_outputs_below_the_noise(ran), *(hidden or ())],
        sizes=covered_sizes(ran),
        resolution=max(resolutions.values(), default=0.0),
        snr=snr,
        lossy_layers=lossy or [],
        notes=notes,
    )


def _outputs_below_the_noise(ran: list[Outcome]) -> list[str]:
    return [
        name
        for name, gaps in gaps_by_output(ran).items()
        if any(gap.is_below_noise for gap in gaps) and not any(gap.informative for gap in gaps)
    ]


def _hidden_layers(trials: Trials, arrays: Arrays, resolutions: dict[str, float]) -> list[str]:
    """Of the first side whose layers can be watched."""
    for side in trials.pair.sides if trials.options.finds_hidden_layers else ():
        if side.can(Capability.PATCH) and len(side.layers()) > 1:
            return hidden_layers(trials.pair, side, arrays, resolutions)
    return []


def _optional(work: Callable[[], Result], what: str, notes: list[str]) -> Result | None:
    """For what adds to a verdict that is already reached. A bug in it must not take that away."""
    try:
        return work()
    except Exception as error:
        log.exception("layerparity failed while it looked for %s", what)
        notes.append(
            f"A bug in layerparity stopped the search for {what} ({summary_of(error)}). "
            "The verdict stands."
        )
        return None
