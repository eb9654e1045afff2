"""`check`, `compare` and `assert_parity`: from two models to a report."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from layerparity.recording.reading import RecordedSpace, is_recording, opened
from layerparity.report import Report
from layerparity.results import CaseResult
from layerparity.search.planning import DEFAULT_EXAMPLES, cases_for
from layerparity.search.tokens import token_cases
from layerparity.search.trials import Options, Outcome, Trials
from layerparity.verdicts import report_on
from layerparity.views.progress import case_progress
from parity_core.backends import side_for
from parity_core.backends.generators import generators_kept
from parity_core.pair import Pair
from parity_core.side import Side
from parity_core.space import Case, Space
from parity_core.streams import Stream
from parity_core.undoing import exclusive, undone_by

# Enough to see which sizes fail. The search ends there.
MOST_FAILURES = 6


@exclusive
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
    signature: str | None = None,
) -> Report:
    """Search `inputs` for a case where the two differ, and say where and why they do.

    A side is a module, a layer, a function, an exported model or its path, a `Stream`, or a
    recording's path. Each input is an `Input`, a `Lengths`, a fixed array, or a list, tuple or dict
    of them. `samples` adds cases of your own, each an array or a tuple with an item for each input.
    `examples` is the number of random cases after the planned ones.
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
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a finite number of at least 0, got {tolerance}")
    if output_axes and sorted(output_axes) != list(range(len(output_axes))):
        raise ValueError(f"output_axes must list each axis once, from 0; got {output_axes}")
    with ExitStack() as undo:
        undo.enter_context(generators_kept())
        sides, space = _opened(undo, (reference, port), inputs, samples, training, signature)
        # Inputs are drawn in the coarser type, so that both sides get exactly the same numbers.
        space.dtype = min((side.dtype for side in sides), key=lambda dtype: dtype.itemsize)
        plan = partial(_planned, space, samples, examples, seed)
        space.introduce(sides, plan()[0])
        pair = Pair(sides[0], sides[1], tolerance, exact_inputs)
        trials = Trials(pair, space, Options(gradients, training, tuple(output_axes or ()) or None))
        cases = trials.chunkings.planned(plan(), seed)
        more = () if space.is_recorded else trials.chunkings.more(token_cases(sides, space, seed))
        return concluded(trials, searched(trials, cases, more), seed)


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
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _opened(
    undo: ExitStack,
    models: Sequence[Any],
    inputs: Sequence[Any],
    samples: Sequence[Any],
    training: bool,
    signature: str | None,
) -> tuple[list[Side], Space]:
    recordings = {i: opened(model, inputs) for i, model in enumerate(models) if is_recording(model)}
    if recordings and training:
        raise ValueError("a recording has no training mode; leave training=True out")
    space = next(iter(recordings.values()))[1] if recordings else Space(inputs, samples=samples)
    sides: list[Side] = []
    for index, (model, convention) in enumerate(zip(models, space.conventions(), strict=True)):
        file = model.step if isinstance(model, Stream) else model
        if isinstance(file, str | Path) and Path(file).suffix.lower() == ".keras":
            import impl_tf  # noqa: F401  Registers our own layer with Keras.
        convention.signature = signature
        is_live = index not in recordings
        sides.append(
            side_for(model, convention, training or None) if is_live else recordings[index][0]
        )
        undo.enter_context(undone_by(sides[-1].close))
    for recording, _ in recordings.values():
        recording.impose_on(sides)
    if signature is not None and not any(side.signatures[:1] == [signature] for side in sides):
        raise ValueError(
            f"neither side is a SavedModel or LiteRT file with the signature {signature!r}; "
            "leave it out"
        )
    return sides, space


def _planned(space: Space, samples: Any, examples: int, seed: int) -> list[Case]:
    if not isinstance(space, RecordedSpace):
        return cases_for(space, samples, examples, seed)
    if len(samples):
        raise ValueError("a recording answers only its own cases; give the samples to record")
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
