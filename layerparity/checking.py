"""`check`, `compare` and `assert_parity`: from two models to a report."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from layerparity.budget import Budget
from layerparity.opening import Opened, opened, opened_side
from layerparity.own_inputs.samples import files_among
from layerparity.recording import reading
from layerparity.recording.reading import RecordedSpace, is_recording
from layerparity.report import Report
from layerparity.results import CaseResult
from layerparity.search.planning import DEFAULT_EXAMPLES, cases_for
from layerparity.search.tokens import token_cases
from layerparity.search.trials import Options, Outcome, Trials
from layerparity.verdicts import report_on
from layerparity.views import github
from layerparity.views.progress import case_progress
from parity_core.backends.generators import generators_kept
from parity_core.pair import Pair
from parity_core.side import Side
from parity_core.space import Case, Space
from parity_core.undoing import exclusive

# Enough to see which sizes fail. The search ends there.
MOST_FAILURES = 6


@exclusive
def check(
    reference: Any,
    port: Any,
    *inputs: Any,
    samples: Any = (),
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    seconds: float = 0,
    more_cases: int = 0,
    tolerance: float | None = None,
    gradients: bool = False,
    training: bool = False,
    output_axes: Sequence[int] | None = None,
    exact_inputs: bool = False,
    signature: str | None = None,
) -> Report:
    """Search `inputs` for a case where the two differ, and say where and why they do.

    A side is a module, a layer, a function, an exported model or its path, a hub name, a `Stream`,
    or a recording's path. Each input is an `Input`, a `Lengths`, a fixed array, or a list, tuple or
    dict of them. With none, they are taken from the models. `samples` adds cases of your own, each
    an array or a tuple with an item for each input, or is the path of an .npz file.
    `examples` is the number of random cases after the planned ones. Further sizes and cases are
    then tried until `seconds` have passed, or `more_cases` of them, which repeats such a run.
    `tolerance` replaces the noise rule by an absolute bound. `output_axes` transposes the port's
    outputs of that rank into the reference's order. With `exact_inputs`, the models get no values
    but those of the cases. `signature` names the one to check of a SavedModel or a LiteRT file.
    Both models are left as they were found.

    >>> import numpy as np
    >>> from layerparity import Input, check
    >>> x = Input(batch=(1, 4), time=(2, 50))
    >>> check(np.tanh, lambda x: np.sinh(x) / np.cosh(x), x.within(-3, 3)).verdict
    'equal'
    >>> report = check(np.tanh, lambda x: np.tanh(x[:, :32]), x)
    >>> report.verdict, report.shape
    ('different', {'batch': 1, 'time': 33})
    """
    _require_sound(tolerance, output_axes, seconds, more_cases)
    with ExitStack() as undo:
        undo.enter_context(generators_kept())
        open_sides = (
            _beside_a_recording if is_recording(reference) or is_recording(port) else opened
        )
        given = open_sides(undo, (reference, port), inputs, samples, training, signature)
        _require_signature(given.sides, signature)
        sides, space, budget = given.sides, given.space, Budget(seconds, more_cases)
        # Inputs are drawn in the coarser type, so that both sides get exactly the same numbers.
        space.dtype = min((side.dtype for side in sides), key=lambda dtype: dtype.itemsize)
        plan = partial(_planned, space, given.samples, examples, seed)
        space.introduce(sides, plan()[0])
        pair = Pair(sides[0], sides[1], tolerance, exact_inputs)
        trials = Trials(pair, space, Options(gradients, training, tuple(output_axes or ()) or None))
        cases = trials.chunkings.planned(plan(), seed)
        more = () if space.is_recorded else trials.chunkings.more(token_cases(sides, space, seed))
        outcomes = searched(trials, cases, more)
        if pair.precision.is_coarse:  # The figures for logits are of the samples, whatever failed.
            outcomes += [trials.run(x) for x in cases[len(outcomes) :] if x.sample is not None]
        outcomes += budget.spent(trials, outcomes, seed)
        report = budget.told_in(concluded(trials, outcomes, seed), trials.space, outcomes)
        return replace(report, inputs=given.own_inputs)


def compare(reference: Any, port: Any, *arrays: Any, **options: Any) -> Report:
    """`check` on exactly these arrays, with no search: for use inside your own `@given`.

    >>> import numpy as np
    >>> from layerparity import compare
    >>> compare(np.abs, np.positive, np.float32([1, 2, 3])).verdict
    'equal'
    >>> compare(np.abs, np.positive, np.float32([1, -2, 3])).verdict
    'different'
    """
    return check(reference, port, samples=[arrays], exact_inputs=True, **options)


def assert_parity(reference: Any, port: Any, *inputs: Any, **options: Any) -> Report:
    """`check`, failing with the text of the report unless the two are equal.

    >>> import numpy as np
    >>> from layerparity import Input, assert_parity
    >>> report = assert_parity(np.square, lambda x: x * x, Input(time=(2, 9)))
    >>> assert_parity(np.square, np.abs, Input(time=(2, 9)))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: DIFFERENT in ...
    """
    __tracebackhide__ = True  # So that pytest points at the caller.
    report = check(reference, port, *inputs, **options)
    github.tell(report)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _require_signature(sides: Sequence[Side], signature: str | None) -> None:
    if signature is not None and not any(side.signatures[:1] == [signature] for side in sides):
        raise ValueError(
            f"neither side is a SavedModel or LiteRT file with the signature {signature!r}; "
            "leave it out"
        )


def _beside_a_recording(
    undo: ExitStack,
    models: Sequence[Any],
    inputs: Sequence[Any],
    samples: Any,
    training: bool,
    signature: str | None,
) -> Opened:
    if training:
        raise ValueError("a recording has no training mode; leave training=True out")
    if files_among(samples) or len(samples):
        raise ValueError("a recording answers only its own cases; give the samples to record")
    recordings = {i: reading.opened(x, inputs) for i, x in enumerate(models) if is_recording(x)}
    _, space = next(iter(recordings.values()))
    sides: list[Side] = []
    for index, (model, convention) in enumerate(zip(models, space.conventions(), strict=True)):
        convention.signature = signature
        is_live = index not in recordings
        sides.append(
            opened_side(undo, model, convention, False) if is_live else recordings[index][0]
        )
    for recording, _ in recordings.values():
        recording.impose_on(sides)
    return Opened(sides, inputs, (), space)


def _require_sound(
    tolerance: float | None, output_axes: Sequence[int] | None, seconds: float, more_cases: int
) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a finite number of at least 0, got {tolerance}")
    if output_axes and sorted(output_axes) != list(range(len(output_axes))):
        raise ValueError(f"output_axes must list each axis once, from 0; got {output_axes}")
    if not 0 <= seconds < math.inf:
        raise ValueError(f"seconds must be a finite number of at least 0, got {seconds}")
    if more_cases < 0:
        raise ValueError(f"more_cases must be at least 0, got {more_cases}")


def _planned(space: Space, samples: Any, examples: int, seed: int) -> list[Case]:
    if not isinstance(space, RecordedSpace):
        return cases_for(space, samples, examples, seed)
    if not (cases := list(filter(space.suits_calibration, space.cases))):
        raise ValueError(
            "the recorded inputs lie outside the range that the file is calibrated for; record "
            "again with .within() or with real samples"
        )
    return cases


def searched(trials: Trials, cases: Sequence[Case], more: Iterable[Case] = ()) -> list[Outcome]:
    """`more` are planned only once `cases` have run."""
    outcomes: list[Outcome] = []
    with case_progress(len(cases)) as show:
        for case in chain(cases, more):
            if _has_seen_enough(trials, outcomes, case):
                break
            outcomes.append(trials.run(case))
            show(len(outcomes))
    return outcomes


def concluded(trials: Trials, outcomes: list[Outcome], seed: int) -> Report:
    for side in trials.pair.sides if any(outcome.failed for outcome in outcomes) else ():
        side.memory = None  # Diagnosis asks what a run did, and not only what it gave.
        if side.doubt:
            raise ValueError(side.doubt)
    report = report_on(trials, outcomes)
    ran = [outcome for outcome in outcomes if outcome.gaps or outcome.errors]
    return replace(report, cases=len(ran), seed=seed, tried=list(map(_case_result, ran)))


def _has_seen_enough(trials: Trials, outcomes: list[Outcome], following: Case) -> bool:
    if any(outcome.unrepeatable for outcome in outcomes):
        return True
    failures = [outcome for outcome in outcomes if outcome.failed]
    if trials.settled_on is None:  # A side may raise on every case, which only all can show.
        failures = [outcome for outcome in failures if not outcome.errors]
    if following.tokens:  # Those cases are large, and say nothing of which sizes fail.
        return bool(failures)
    return len(failures) >= MOST_FAILURES


def _case_result(outcome: Outcome) -> CaseResult:
    if outcome.failed:
        word = "different"
    elif outcome.errors:
        word = "both raised"
    else:
        word = "equal" if outcome.informative else "uninformative"
    case, gap = outcome.case, outcome.gap
    return CaseResult(case.shape, case.scale, word, gap.error, gap.allowance)
