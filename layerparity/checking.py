"""`check`, `compare` and `assert_parity`: from two models to a report."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

from layerparity.report import CaseResult, Report
from layerparity.search.planning import planned_cases
from layerparity.search.tokens import token_cases
from layerparity.search.trials import Options, Outcome, Trials
from layerparity.verdicts import report_on
from layerparity.views.progress import case_progress
from parity_core.backends import side_for
from parity_core.backends.loaded import is_tensor
from parity_core.pair import Pair
from parity_core.space import Case, Space

DEFAULT_EXAMPLES = 12
# Enough to see which sizes fail. The search ends there.
MOST_FAILURES = 6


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
    exact_inputs: bool = False,
) -> Report:
    """Search `inputs` for a case where the two differ, and say where and why they do.

    Each input is an `Input`, a `Lengths` or a fixed array. `samples` adds cases of your own, each
    an array or a tuple of arrays. `examples` is the number of random cases after the planned ones.
    `tolerance` replaces the noise rule by an absolute bound. `output_axes` transposes the port's
    outputs of that rank into the reference's order. With `exact_inputs`, the models get no values
    but those of the cases. Both models are left as they were found.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a finite number of at least 0, got {tolerance}")
    if output_axes and sorted(output_axes) != list(range(len(output_axes))):
        raise ValueError(f"output_axes must list each axis once, from 0; got {output_axes}")
    space = Space(inputs)
    with ExitStack() as undo:
        sides = []
        for model, convention in zip((reference, port), space.conventions(), strict=True):
            sides.append(side_for(model, convention, training or None))
            undo.callback(sides[-1].close)
        # Inputs are drawn in the coarser type, so that both sides get exactly the same numbers.
        space.dtype = min((side.dtype for side in sides), key=lambda dtype: dtype.itemsize)
        pair = Pair(sides[0], sides[1], tolerance, exact_inputs)
        trials = Trials(pair, space, Options(gradients, training, tuple(output_axes or ()) or None))
        outcomes = _search(trials, cases_for(space, samples, examples, seed), seed)
        report = report_on(trials, outcomes)
    ran = [outcome for outcome in outcomes if outcome.gaps or outcome.errors]
    return replace(report, cases=len(ran), seed=seed, tried=list(map(_case_result, ran)))


def compare(reference: Any, port: Any, *arrays: Any, **options: Any) -> Report:
    """`check` on exactly these arrays, with no search: for use inside your own `@given`."""
    return check(reference, port, samples=[arrays], exact_inputs=True, **options)


def assert_parity(reference: Any, port: Any, *inputs: Any, **options: Any) -> Report:
    """`check`, failing with the text of the report unless the two are equal."""
    __tracebackhide__ = True  # So that pytest points at the caller.
    report = check(reference, port, *inputs, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def cases_for(space: Space, samples: Any, examples: int, seed: int) -> list[Case]:
    own = [samples] if is_tensor(samples) else list(samples)
    own += [tuple(space.inputs)] if space.inputs and not space.drawn else []
    cases = list(planned_cases(space, examples, seed)) if space.drawn else []
    cases += [space.sample_case(index, sample) for index, sample in enumerate(own)]
    if not cases:
        raise ValueError("there is nothing to run; pass an Input, an array or samples=[...]")
    return cases


def _search(trials: Trials, cases: list[Case], seed: int) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with case_progress(len(cases)) as show:
        for case in chain(cases, token_cases(trials.pair.sides, trials.space, seed)):
            # A side that raises may do so on every case, which only all of them can show.
            failures = sum(o.failed and (bool(trials.settled_on) or not o.errors) for o in outcomes)
            if failures >= (1 if case.tokens else MOST_FAILURES) or any(
                o.unrepeatable for o in outcomes
            ):
                break
            outcomes.append(trials.run(case))
            show(len(outcomes))
    return outcomes


def _case_result(outcome: Outcome) -> CaseResult:
    passed = (
        "both raised" if outcome.errors else "equal" if outcome.informative else "uninformative"
    )
    case, gap = outcome.case, outcome.gap
    word = "different" if outcome.failed else passed
    return CaseResult(case.shape, case.scale, word, gap.error, gap.allowance)
