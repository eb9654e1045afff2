"""`check`, `compare` and `assert_parity`: from two callables to a report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from layerparity.diagnosis import diagnose
from layerparity.pairs.pair import Options, Outcome, Pair
from layerparity.pairs.search import failing_pattern, planned_cases, shrunk
from layerparity.pairs.tokens import coverage_notes, token_cases
from layerparity.report import CaseResult, Report
from weight_transfer.running.frameworks import is_tensor
from weight_transfer.running.noise_rule import worst

DEFAULT_EXAMPLES = 12


def check(
    reference: Any,
    port: Any,
    *inputs: Any,
    samples: Sequence[Any] = (),
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    tolerance: float | None = None,
    gradients: bool = False,
    training: bool = False,
    output_axes: Sequence[int] | None = None,
) -> Report:
    """Search `inputs` for a case where the two differ, and say where and why they do.

    Each input is an `Input`, a `Lengths` or a fixed array. `samples` adds cases of your own, each
    an array or a tuple of arrays. `examples` is the number of random cases after the planned ones.
    `tolerance` replaces the noise rule by an absolute bound. `output_axes` transposes the port's
    outputs of that rank into the reference's order. Both models are left as they were found.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a finite number of at least 0, got {tolerance}")
    if output_axes and sorted(output_axes) != list(range(len(output_axes))):
        raise ValueError(f"output_axes must list each axis once, from 0; got {output_axes}")
    options = Options(tolerance, gradients, training, tuple(output_axes or ()) or None)
    pair = Pair(reference, port, inputs, options)
    own = [samples] if is_tensor(samples) else list(samples)
    own += [tuple(inputs)] if inputs and not pair.space.is_drawn else []
    cases = list(planned_cases(pair.space, examples, seed)) if pair.space.is_drawn else []
    cases += [pair.space.sample_case(index, sample) for index, sample in enumerate(own)]
    if not cases:
        raise ValueError("there is nothing to run; pass an Input, an array or samples=[...]")

    with pair.left_as_found():
        outcomes = [pair.run(case) for case in cases]
        if not any(outcome.failed for outcome in outcomes):
            outcomes += map(pair.run, token_cases(pair, seed))
        report = (
            _failure(pair, outcomes) if any(o.failed for o in outcomes) else _pass(pair, outcomes)
        )
    return replace(
        report,
        cases=len(outcomes),
        seed=seed,
        notes=[*dict.fromkeys(pair.notes), *report.notes],
        tried=[_case_result(outcome) for outcome in outcomes],
    )


def compare(reference: Any, port: Any, *arrays: Any, **options: Any) -> Report:
    """`check` on exactly these arrays, with no search: for use inside your own `@given`."""
    return check(reference, port, samples=[arrays], **options)


def assert_parity(reference: Any, port: Any, *inputs: Any, **options: Any) -> Report:
    """`check`, failing with the text of the report unless the two are equal."""
    __tracebackhide__ = True  # So that pytest points at the caller.
    report = check(reference, port, *inputs, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _failure(pair: Pair, outcomes: list[Outcome]) -> Report:
    smallest = shrunk(pair, outcomes)
    case, gap = smallest.case, smallest.gap
    found = diagnose(pair, outcomes)
    pattern = failing_pattern(outcomes, pair.space)
    is_scaled = pair.space.is_scaled and case.scale not in (1, None)
    remark = f" (at input scale {case.scale:g})" if is_scaled else ""
    if case.tokens and len(ids := case.tokens[1]) == 1:
        remark = f" (on token id {ids[0]})"
    sizes = ", ".join(f"{name}={size}" for name, size in case.shape.items())
    is_drawn = case.sample is None and case.tokens is None
    return replace(
        found,
        error=gap.error,
        allowance=gap.allowance,
        shape=case.shape,
        finding=f"{gap}{remark}",
        evidence=f"{found.evidence}{'; it fails ' + pattern if pattern else ''}",
        repeat=f"the same call{f' with {sizes}' if is_drawn else ''}, seed={case.seed}",
    )


def _pass(pair: Pair, outcomes: list[Outcome]) -> Report:
    """Nothing failed. That is a pass only if some case could have failed."""
    ran = [outcome for outcome in outcomes if not outcome.errors]
    if not ran:
        errors = "; ".join(f"the {role}: {error}" for role, error in outcomes[0].errors.items())
        return Report(
            "could not run",
            finding=f"both sides raised on every input ({errors})",
            cause="unknown",
            fix="make the inputs' axes, order and types those that the models take",
        )
    if not any(pair.responds(outcome) for outcome in ran if outcome.telling):
        return Report(
            "could not run",
            finding="every output was NaN, empty, constant or within its allowance of constant, "
            "so agreement proves nothing",
            cause="unknown",
            fix="load or draw real weights, and give inputs that the model is defined on",
        )
    closest = worst(gap for outcome in ran for gap in outcome.gaps)
    skipped = {
        "both sides raised": len(outcomes) - len(ran),
        "the output was NaN, empty or constant": sum(not outcome.telling for outcome in ran),
    }
    notes = [f"In {count} of the cases {why}." for why, count in skipped.items() if count]
    notes += coverage_notes(pair.space, [outcome.case for outcome in ran])
    return Report("equal", error=closest.error, allowance=closest.allowance, notes=notes)


def _case_result(outcome: Outcome) -> CaseResult:
    passed = "both raised" if outcome.errors else "equal" if outcome.telling else "uninformative"
    case, gap = outcome.case, outcome.gap
    word = "different" if outcome.failed else passed
    return CaseResult(case.shape, case.scale, word, gap.error, gap.allowance)
