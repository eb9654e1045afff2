"""The decisions that need neither a branch nor a guard, since no size could change them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from layerparity.translation.decisions.pins import BOUND, PIN
from layerparity.translation.decisions.predicting import Prediction, Unpredictable, predictions_for
from layerparity.translation.decisions.traces import Trace, outcome_of, subject_of
from layerparity.translation.ir.program import Site, Step, Value, number_in
from parity_core.vocabulary import Op


def needless_decisions(traces: Sequence[Trace], ranges: Mapping[str, tuple[int, int]]) -> set[Step]:
    """A site is judged in the first run that has it."""
    outcomes: dict[Site | None, set[int]] = defaultdict(set)
    for decision in (each for trace in traces for each in trace.decisions()):
        outcomes[decision.site].add(outcome_of(decision))
    needed, judged = set[Site | None](), set[Site | None]()
    for trace in traces:
        if new := [each for each in trace.decisions() if each.site not in judged]:
            judged.update(decision.site for decision in new)
            cut, predictions = _cut_values(trace), predictions_for(trace, traces, ranges)
            for decision in new:
                if len(outcomes[decision.site]) > 1:
                    is_needed = decision.spelling != PIN and bool(subject_of(decision).free)
                else:
                    is_needed = _needs_a_guard(decision, traces, predictions, cut)
                needed.update([decision.site] * is_needed)
    return {each for trace in traces for each in trace.decisions() if each.site not in needed}


def _needs_a_guard(
    decision: Step, traces: Sequence[Trace], predictions: list[Prediction], cut: set[Value]
) -> bool:
    """For one that has always come out alike."""
    subject = subject_of(decision)
    if decision.spelling == BOUND or not subject.free:
        return decision.spelling == BOUND
    if subject.is_random:  # If every run has it, even the extreme draws have not changed it.
        return not all((decision.site, 0) in each.by_key for each in traces if each.training)
    try:
        return _may_change(subject, predictions) or _meets_a_cut(subject, cut)
    except Unpredictable:
        return decision.spelling != PIN


def _may_change(number: Value, predictions: list[Prediction]) -> bool:
    """Two numbers that pass each other may meet, when several axes move."""
    given = number.step.arguments if number.step else {}
    if given.get("symbol") in ("==", "!="):
        left, right = given["numbers"]
        sign = np.sign(number_in(left) - number_in(right))
        return any((np.sign(each.of(left) - each.of(right)) != sign).any() for each in predictions)
    return any((each.of(number) != number.number).any() for each in predictions)


def _meets_a_cut(condition: Value, cut: set[Value]) -> bool:
    """Whether it compares a size that stops growing somewhere with one that does not."""
    sides = [each for each in condition.step.operands if each.free] if condition.step else []
    return len({side in cut for side in sides}) > 1


def _cut_values(trace: Trace) -> set[Value]:
    """All that follows from a slice such as `table[:time]` or `x[:, :512]`. Its size grows with the
    input's only up to a bound, and no run may have reached that."""
    found: set[Value] = set()
    for step in trace.program.root.steps():
        if _cuts_at_a_bound(step) or not found.isdisjoint(step.operands):
            found.update(step.outputs)
    return found


def _cuts_at_a_bound(step: Step) -> bool:
    if step.op is not Op.INDEX:
        return False
    indices = (each for each in step.arguments["indices"] if each is not None)
    return any(
        isinstance(index, slice)
        and bool(getattr(index.stop, "free", False)) != (axis in step.arguments["x"].free)
        and (getattr(index.stop, "number", index.stop) or 0) > 1
        for axis, index in enumerate(indices)
    )
