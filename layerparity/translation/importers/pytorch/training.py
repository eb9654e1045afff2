"""The runs in training. A module whose training cannot be written is held in inference mode, so
that the rest can be. The port then refuses to train until the user accepts that."""

from typing import Any

from layerparity.translation.decisions.merging import merged
from layerparity.translation.decisions.traces import Trace, outcome_of, subject_of
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers.pytorch.runs import Runs
from layerparity.translation.importers.pytorch.tracing import HIGHEST_DRAW, LOWEST_DRAW, Draws
from layerparity.translation.ir.program import Problem
from layerparity.translation.ir.refusing import refusal


def add_training(runs: Runs) -> None:
    """More modules are held in each round. If that does not help, all are."""
    while found := _obstacles_in_a_round(runs):
        if runs.held.keys() >= set(runs.model.modules()):
            raise refusal(found.values())
        if found.keys() <= runs.held.keys():
            found = dict.fromkeys(runs.model.modules(), next(iter(found.values())))
        runs.held = found | runs.held


def _obstacles_in_a_round(runs: Runs) -> dict[Any, Problem]:
    runs.obstacles = {}
    runs.explorer.in_training()
    _add_random_ways(runs)
    runs.prepare()
    return (
        runs.obstacles
        or _calls_with_no_rule(runs)
        or runs.changing_state(training=True)
        or _unmergeable(runs)
        or _frozen(runs)
    )


def _add_random_ways(runs: Runs) -> None:
    """For a branch on a random number, as in layer drop: each draw at each extreme in turn."""
    usual = next((trace for trace in runs.traces if trace.training and _by_chance(trace)), None)
    if usual is None:
        return

    def other_way(draws: Draws) -> Trace | None:
        trace = runs.traced(usual.shape, True, draws)
        return trace if trace and _by_chance(trace) != _by_chance(usual) else None

    count = sum(step.spelling in ("rand", "randn") for step in usual.by_key.values())
    for extreme in (LOWEST_DRAW, HIGHEST_DRAW):
        if all_extreme := other_way(Draws(extreme)):
            found = [other_way(Draws(extreme, index)) for index in range(count)]
            runs.traces.extend([*filter(None, found)] or [all_extreme])


def _by_chance(trace: Trace) -> list[int]:
    """How its decisions on random numbers came out."""
    return [outcome_of(each) for each in trace.decisions() if subject_of(each).is_random]


def _calls_with_no_rule(runs: Runs) -> dict[Any, Problem]:
    """One that inference makes too is refused, and no fault of training."""
    in_inference = runs.foreign_calls(training=False)
    return {
        runs.model.get_submodule(site.module): problem
        for site, problem in runs.foreign_calls(training=True).items()
        if site not in in_inference
    }


def _frozen(runs: Runs) -> dict[Any, Problem]:
    problems = runs.frozen()
    return {runs.model: problems[0]} if problems else {}


def _unmergeable(runs: Runs) -> dict[Any, Problem]:
    try:
        runs.merged()
    except Unmergeable as error:
        try:
            merged([trace for trace in runs.traces if not trace.training])
        except Unmergeable:  # This will be refused too.
            runs.explorer.forget_training()
            return {}
        return {runs.catalog.originals[error.module]: error.problem}
    return {}
