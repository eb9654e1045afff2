"""From the outcomes of all cases to a verdict. It is "equal" only if a fault could have shown."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from layerparity.coverage import covered_sizes, lost_ranges, resolution_of_each
from layerparity.diagnosis import diagnose
from layerparity.diagnosis.losses import decibels, lossy_layers
from layerparity.report import Fault, Report
from layerparity.search.shrinking import failing_pattern, shrunk
from layerparity.search.tokens import coverage_notes
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Arrays, differences
from parity_core.errors import ModelError, Unsupported, summary_of
from parity_core.gaps import Gap, worst
from parity_core.influence import hidden_layers
from parity_core.operations import Effect
from parity_core.side import Capability, Side

log = logging.getLogger(__name__)
Result = TypeVar("Result")


def report_on(trials: Trials, outcomes: list[Outcome]) -> Report:
    report = _could_not_compare(trials, outcomes)
    if report is None:
        report = (_failure if any(o.failed for o in outcomes) else _pass)(trials, outcomes)
    notes = [*_how_compared(trials), *(note for o in outcomes for note in o.notes), *report.notes]
    unchecked = [*trials.unreadable, *report.unchecked]
    precision = trials.pair.precision.name
    return replace(report, notes=[*dict.fromkeys(notes)], unchecked=unchecked, precision=precision)


def _could_not_run(finding: str, fix: str) -> Report:
    return Report("could not run", finding=finding, cause="unknown", fix=fix)


def _could_not_compare(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    pair, tried = trials.pair, [o for o in outcomes if o.gaps or o.errors]
    broken = [side for side in pair.sides if tried and all(side in o.errors for o in tried)]
    if broken:
        who = "both sides" if len(broken) > 1 else f"the {pair.role_of(broken[0])}"
        errors = "; ".join(f"the {pair.role_of(s)}: {tried[0].errors[s]}" for s in broken)
        calls = "; ".join(_how_it_was_called(trials, side, tried[0]) for side in broken)
        return _could_not_run(
            f"{who} raised on every input ({errors})",
            f"{calls}. Use .keyword() or .port_order() on an Input, "
            "or wrap the model in a function",
        )
    for outcome in (o for o in outcomes if o.unrepeatable):
        arrays = trials.space.arrays(outcome.case)
        graphs = [
            s.trace(arrays, pair.mode()) for s in outcome.unrepeatable if s.can(Capability.TRACE)
        ]
        is_random = any(node.effect is Effect.DRAWS for graph in graphs for node in graph.nodes)
        both_vary = all(side in outcome.unrepeatable or side.changed_layers for side in pair.sides)
        if both_vary and (trials.options.training or not is_random):
            return _could_not_run(
                f"{outcome.gap}, and that can be neither put back nor held fixed",
                "keep state in an attribute of the model, and draw only masks and noise at random",
            )
    failed = [outcome for outcome in outcomes if outcome.failed]
    may_be_rounding = failed and not any(outcome.gap.problem for outcome in failed)
    for side in pair.sides:
        if may_be_rounding and side.unknown_rounding and pair.tolerance is None:
            return _could_not_run(
                f"the {pair.role_of(side)} {side.unknown_rounding}. Its noise is not known, "
                f"so this may or may not be a fault: {failed[0].gap}",
                "check the model before it is quantised, or a file in a known format by its path, "
                "or give a tolerance of your own",
            )
    return None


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


def _how_it_was_called(trials: Trials, side: Side, outcome: Outcome) -> str:
    arrays = side.convention.inputs(trials.space.arrays(outcome.case))
    keywords = side.convention.keywords or [None] * len(arrays)
    given = [
        f"{k}=" * bool(k) + f"{a.dtype}{list(a.shape)}"
        for k, a in zip(keywords, arrays, strict=True)
    ]
    return f"the {trials.pair.role_of(side)} is {side.usage()}, and it got ({', '.join(given)})"


def _failure(trials: Trials, outcomes: list[Outcome]) -> Report:
    is_repeatable = not any(outcome.unrepeatable for outcome in outcomes)
    notes: list[str] = []
    smallest = next(outcome for outcome in reversed(outcomes) if outcome.failed)
    if is_repeatable:
        smallest = _optional(lambda: shrunk(trials, outcomes), "a smaller case", notes) or smallest
    case, gap = smallest.case, smallest.gap
    found = _optional(lambda: diagnose(trials, [smallest, *outcomes]), "the cause", notes)
    if found is None:
        found = Report("different", faults=[Fault("unknown", "the cause was not looked into")])
    remarks = [
        f"at input scale {case.scale:g}" if not case.is_usual else "",
        f"on token id {case.tokens[1][0]}" if case.tokens and len(case.tokens[1]) == 1 else "",
        f"with zeros along {case.silent}" if case.silent else "",
        f"after {case.earlier} earlier calls" if case.earlier else "",
    ]
    pattern = failing_pattern(outcomes, trials.space)
    sizes = ", ".join(f"{name}={size}" for name, size in case.shape.items())
    is_drawn = case.sample is None and case.tokens is None
    first, *rest = found.faults
    if pattern and not rest:
        first = replace(first, evidence=f"{first.evidence}; it fails {pattern}")
    return replace(
        found,
        notes=[*found.notes, *notes],
        error=gap.error,
        allowance=gap.allowance,
        shape=case.shape,
        finding=str(gap) + "".join(f" ({remark})" for remark in remarks if remark),
        faults=[first, *rest],
        layer=first.layer,
        port_layer=first.port_layer,
        cause=first.cause,
        evidence=first.evidence,
        fix=first.fix,
        source=first.source,
        port_source=first.port_source,
        repeat=f"the same call{f' with {sizes}' if is_drawn else ''}, seed={case.seed}",
    )


def _pass(trials: Trials, outcomes: list[Outcome]) -> Report:
    ran = [outcome for outcome in outcomes if outcome.gaps]
    if (nothing_shown := _could_not_show(trials, ran)) is not None:
        return nothing_shown
    notes = list(_what_was_left_out(trials, outcomes))
    resolutions = resolution_of_each(trials, ran)
    arrays = trials.space.arrays(next(outcome.case for outcome in ran if outcome.informative))
    hidden = _optional(lambda: _hidden_layers(trials, arrays, resolutions), "hidden layers", notes)
    if hidden:
        notes.append(
            "The unchecked layers hardly reach the output, as behind a small layer scale or a zero "
            "weight. Check with trained or random weights."
        )
    drowned = [
        name
        for name, gaps in _by_output(ran).items()
        if any(gap.drowned for gap in gaps) and not any(gap.informative for gap in gaps)
    ]
    snr, lossy = None, None
    if trials.pair.precision.is_coarse:
        snr = measured = decibels(trials, arrays)
        lossy = _optional(
            lambda: lossy_layers(trials.pair, arrays, measured), "lossy layers", notes
        )
    closest = worst(gap for outcome in ran for gap in outcome.gaps)
    return Report(
        "equal",
        error=closest.error,
        allowance=closest.allowance,
        unchecked=[*drowned, *(hidden or ())],
        sizes=covered_sizes(ran),
        resolution=max(resolutions.values(), default=0.0),
        snr=snr,
        lossy_layers=lossy or [],
        notes=notes,
    )


def _by_output(outcomes: list[Outcome]) -> dict[str, list[Gap]]:
    found: dict[str, list[Gap]] = {}
    for gap in (gap for outcome in outcomes for gap in outcome.gaps):
        found.setdefault(gap.output, []).append(gap)
    return found


def _could_not_show(trials: Trials, ran: list[Outcome]) -> Report | None:
    """Where all cases agree, but a fault would have agreed too."""
    if not any(_responds(trials, outcome) for outcome in ran if outcome.informative):
        return _could_not_run(
            "every output was NaN, empty, constant, unreadable or within its allowance of "
            "constant, so agreement proves nothing",
            "load or draw real weights, and give inputs that the model is defined on",
        )
    by_output = _by_output(ran)
    if always_nan := [name for name, gaps in by_output.items() if all(g.is_all_nan for g in gaps)]:
        report = _could_not_run(
            f"{always_nan[0]} was NaN on both sides in every case, so it was never compared",
            "give inputs that it is defined on, or wrap both models to leave it out",
        )
        return replace(report, unchecked=always_nan)
    remedy = "check a smaller part, shorter inputs, real samples, or a finer precision"
    usual = [outcome for outcome in ran if outcome.case.is_usual]
    if sum(o.gap.drowned and not o.informative for o in usual) > len(usual) / 2:
        return _could_not_run(
            "in most cases the rounding noise is as large as the output, or values leave a "
            "calibrated range, which would hide any fault",
            remedy,
        )
    if lost := next(lost_ranges(ran), None):
        return _could_not_run(f"{lost}, which would hide any fault there", remedy)
    return None


def _what_was_left_out(trials: Trials, outcomes: list[Outcome]) -> Iterator[str]:
    ran = [outcome for outcome in outcomes if outcome.gaps]
    if raised := sum(bool(outcome.errors) for outcome in outcomes):
        yield f"In {raised} of the cases both sides raised."
    if hollow := sum(not outcome.informative for outcome in ran):
        yield f"In {hollow} of the cases the output was NaN, empty, constant or lost in noise."
    if any(gap.needed_exact_kernels for outcome in ran for gap in outcome.gaps):
        yield (
            "Stock layers or operations of the port round more than the reference's. With those "
            "computed exactly, the two agree."
        )
    if any(outcome.of_compiling for outcome in ran):
        yield (
            "A compiled side draws other masks than its Python, so the two were compared by their "
            "averages. Check it in inference too, which resolves much more."
        )
    yield from coverage_notes(trials.space, [outcome.case for outcome in ran])


def _responds(trials: Trials, outcome: Outcome) -> bool:
    """Whether the output depends on the input. A dead model still returns its last bias."""
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)
    gaps = [gap for gap in outcome.gaps if gap.is_float] or outcome.gaps
    for side in pair.sides:
        try:
            before = side.run(arrays, pair.mode())
            # With no other input to try, each row of an output stands for another input.
            rows = {
                n: np.roll(y, y.shape[-1] if y.ndim > 1 and y.size > y.shape[-1] else 1)
                for n, y in before.items()
            }
            after = (
                rows if pair.exact_inputs else side.run(trials.space.redrawn(arrays), pair.mode())
            )
        except (ModelError, Unsupported):
            continue
        return any(
            before[name].shape != after[name].shape
            or (pair.exact_inputs and before[name].size == 1)
            or differences(before[name], after[name]).max() > gap.allowance
            for gap in gaps
            if gap.informative and (name := gap.output) in before
        )
    return True


def _hidden_layers(trials: Trials, arrays: Arrays, resolutions: dict[str, float]) -> list[str]:
    pair = trials.pair
    watchable = (s for s in pair.sides if s.can(Capability.PATCH) and len(s.layers()) > 1)
    side = next(watchable, None)
    return hidden_layers(pair, side, arrays, resolutions) if side else []


def _how_compared(trials: Trials) -> Iterator[str]:
    pair = trials.pair
    for name, kind in trials.unreadable.items():
        yield f"{name} is a {kind}, which cannot be read as tensors."
    for name, order in pair.port.convention.output_orders.items():
        yield f"The port's {name} is compared with its axes in the order {order}."
    if pair.precision.is_coarse and pair.tolerance is None:
        yield f"The allowance is that of {pair.precision.name}, which a side uses."
    if trials.space.calibrated:
        ranges = " and ".join(
            f"{low:.3g} to {high:.3g}" for low, high in trials.space.calibrated.values()
        )
        yield f"Drawn inputs stayed in the calibrated range, {ranges}."
    if trials.framing and not trials.framing.runs_alone:
        yield "Items could not be run alone, so padding leaks went unchecked."
    if pair.hooks:
        yield "Both sides ran in training mode, with a fixed function in place of each dropout."
    for side in pair.sides:
        yield from _how_it_ran(trials, side)
    if trials.statistics and trials.statistics.needed_bias:
        yield (
            "The running variances agree only up to n / (n - 1): one framework stores the unbiased "
            "estimate, and the other the biased one."
        )


def _how_it_ran(trials: Trials, side: Side) -> Iterator[str]:
    role = trials.pair.role_of(side)
    yield from side.notes
    if others := ", ".join(map(repr, side.signatures[1:])):
        yield (
            f"Of the {role}'s signatures, {side.signatures[0]!r} was checked and not {others}. "
            "Choose another with signature=..."
        )
    for index, (low, high) in side.calibrated.items():
        item = trials.space.inputs[index] if trials.space.drawn else None
        if bounds := getattr(item, "bounds", None):
            yield (
                f"Input {index} ran from {bounds[0]:.3g} to {bounds[1]:.3g}. The {role} is "
                f"calibrated for {low:.3g} to {high:.3g}, and clips what lies outside."
            )
