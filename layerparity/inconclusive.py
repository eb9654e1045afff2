"""The reasons for "could not run": where neither a failure nor a pass would mean anything.

The sides cannot be compared if one raises on every input, if both vary from run to run, or if a
failure may be rounding that nothing measures. A pass shows nothing if the outputs do not depend on
the input, or if they are NaN or lost in noise over a part of the declared range.
"""

from dataclasses import replace

import numpy as np

from layerparity.coverage import gaps_by_output, lost_ranges
from layerparity.report import Report
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Array, Outputs, differences
from parity_core.errors import ModelError, Unsupported
from parity_core.operations import Effect
from parity_core.side import Capability, Side

_LESS_NOISE = "check a smaller part, shorter inputs, real samples, or a finer precision"
_FOR_A_MODEL = "Use .keyword() or .port_order() on an Input, or wrap the model in a function"
_FOR_A_STEP = (
    "It must return (output, state). Its first state is the Stream's state=, which is None by "
    "default, and may be a function of the batch size"
)


def could_not_compare(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    for reason in (_always_raises, _both_vary, _unknown_rounding):
        if (report := reason(trials, outcomes)) is not None:
            return report
    return None


def could_not_show(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    """Where all cases agree, but a fault would have agreed too."""
    ran = [outcome for outcome in outcomes if outcome.gaps]
    if not any(_depends_on_the_input(trials, each) for each in ran if each.informative):
        return _could_not_run(
            "every output was NaN, empty, constant, unreadable or within its allowance of "
            "constant, so agreement proves nothing",
            "load or draw real weights, and give inputs that the model is defined on",
        )
    if trials.chunkings and not any(_takes_several_steps(trials, each) for each in ran):
        return _could_not_run(
            "no input was longer than one chunk, so nothing was ever carried from step to step",
            "give longer inputs, or allow smaller chunks",
        )
    by_output = gaps_by_output(ran)
    if always_nan := [name for name, gaps in by_output.items() if all(g.is_all_nan for g in gaps)]:
        report = _could_not_run(
            f"{always_nan[0]} was NaN on both sides in every case, so it was never compared",
            "give inputs that it is defined on, or wrap both models to leave it out",
        )
        return replace(report, unchecked=always_nan)
    if _are_mostly_below_the_noise(ran):
        return _could_not_run(
            "in most cases the rounding noise is as large as the output, or values leave a "
            "calibrated range, which would hide any fault",
            _LESS_NOISE,
        )
    if lost := next(lost_ranges(ran), None):
        return _could_not_run(f"{lost}, which would hide any fault there", _LESS_NOISE)
    return None


def _takes_several_steps(trials: Trials, outcome: Outcome) -> bool:
    streams = (trials.chunkings.sizes(side, outcome.case) for side, _ in trials.chunkings)
    return outcome.informative and all(len(sizes) > 1 for sizes in streams)


def _could_not_run(finding: str, fix: str) -> Report:
    return Report("could not run", finding=finding, cause="unknown", fix=fix)


def _always_raises(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    pair, tried = trials.pair, [outcome for outcome in outcomes if outcome.gaps or outcome.errors]
    broken = [side for side in pair.sides if all(side in outcome.errors for outcome in tried)]
    if not (tried and broken):
        return None
    who = "both sides" if len(broken) > 1 else f"the {pair.role_of(broken[0])}"
    errors = "; ".join(f"the {pair.role_of(side)}: {tried[0].errors[side]}" for side in broken)
    calls = "; ".join(_how_it_was_called(trials, side, tried[0]) for side in broken)
    remedy = _FOR_A_STEP if all(side.convention.chunking for side in broken) else _FOR_A_MODEL
    return _could_not_run(f"{who} raised on every input ({errors})", f"{calls}. {remedy}")


def _how_it_was_called(trials: Trials, side: Side, outcome: Outcome) -> str:
    if side.convention.chunking:
        return f"the {trials.pair.role_of(side)}'s step is {side.usage()}"
    arrays = side.convention.inputs(trials.set_up(outcome.case))
    keywords = side.convention.keywords or [None for _ in arrays]
    given = []
    for keyword, array in zip(keywords, arrays, strict=True):
        words = f"{array.dtype}{list(array.shape)}"
        given.append(f"{keyword}={words}" if keyword else words)
    return f"the {trials.pair.role_of(side)} is {side.usage()}, and it got ({', '.join(given)})"


def _both_vary(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    """One side that varies alone is a fault, and so is dropout that is left on in inference."""
    for outcome in (each for each in outcomes if each.unrepeatable):
        vary = (side in outcome.unrepeatable or side.changed_layers for side in trials.pair.sides)
        if all(vary) and (trials.options.training or not _draws_at_random(trials, outcome)):
            return _could_not_run(
                f"{outcome.gap}, and that can be neither put back nor held fixed",
                "keep state in an attribute of the model, and draw only masks and noise at random",
            )
    return None


def _draws_at_random(trials: Trials, outcome: Outcome) -> bool:
    arrays = trials.set_up(outcome.case)
    traceable = (side for side in outcome.unrepeatable if side.can(Capability.TRACE))
    nodes = (node for side in traceable for node in side.trace(arrays, trials.pair.mode()).nodes)
    return any(node.effect is Effect.DRAWS for node in nodes)


def _unknown_rounding(trials: Trials, outcomes: list[Outcome]) -> Report | None:
    pair, failed = trials.pair, [outcome for outcome in outcomes if outcome.failed]
    may_be_rounding = failed and not any(outcome.gap.problem for outcome in failed)
    side = next((each for each in pair.sides if each.unknown_rounding), None)
    if side is None or not may_be_rounding or pair.tolerance is not None:
        return None
    return _could_not_run(
        f"the {pair.role_of(side)} {side.unknown_rounding}. Its noise is not known, "
        f"so this may or may not be a fault: {failed[0].gap}",
        "check the model before it is quantised, or a file in a known format by its path, "
        "or give a tolerance of your own",
    )


def _are_mostly_below_the_noise(ran: list[Outcome]) -> bool:
    usual = [outcome for outcome in ran if outcome.case.is_usual]
    lost = [outcome for outcome in usual if outcome.gap.is_below_noise and not outcome.informative]
    return len(lost) > len(usual) / 2


def _depends_on_the_input(trials: Trials, outcome: Outcome) -> bool:
    """A dead model still returns its last bias, which agrees and proves nothing."""
    answers = _answers_to_two_inputs(trials, outcome)
    if answers is None:
        return True
    first, second = answers
    gaps = [gap for gap in outcome.gaps if gap.is_float] or outcome.gaps
    for gap in (gap for gap in gaps if gap.informative and gap.output in first):
        a, b = first[gap.output], second[gap.output]
        has_no_other_row = trials.pair.exact_inputs and a.size == 1
        if has_no_other_row or a.shape != b.shape or differences(a, b).max() > gap.allowance:
            return True
    return False


def _answers_to_two_inputs(trials: Trials, outcome: Outcome) -> tuple[Outputs, Outputs] | None:
    """Of the first side that can give both."""
    pair, arrays = trials.pair, trials.set_up(outcome.case)
    for side in pair.sides:
        try:
            first = side.run(arrays, pair.mode())
            if pair.exact_inputs:  # With no other input to try, another row stands for one.
                return first, {name: _shifted_by_a_row(array) for name, array in first.items()}
            return first, side.run(trials.space.redrawn(arrays), pair.mode())
        except (ModelError, Unsupported):
            continue
    return None


def _shifted_by_a_row(array: Array) -> Array:
    has_rows = array.ndim > 1 and array.size > array.shape[-1]
    return np.roll(array, array.shape[-1] if has_rows else 1)
