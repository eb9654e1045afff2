"""Faults in what a step leaves or teaches: running statistics and gradients."""

import numpy as np

from layerparity.checks.counterparts import same_values
from layerparity.checks.gradients import random_cotangent
from layerparity.report import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.pair import ROLES

_ABSENT = "not found by its values: it is folded into another, a constant, or differs"


def statistics(trials: Trials, outcome: Outcome) -> list[Fault]:
    assert trials.statistics is not None
    failed = {gap.output for gap in outcome.gaps if not gap.ok}
    faults: dict[object, Fault] = {}
    for match in (match for match in trials.statistics.matches if match.name in failed):
        ours, theirs = match.sides
        paths = [stored.layer.path if stored else None for stored in match.sides]
        if not (ours and theirs):
            evidence = f"only the {ROLES[ours is None]} keeps running statistics here"
            fix = "track running statistics on both sides, or on neither"
        elif not same_values(ours.in_order, theirs.in_order):
            evidence = f"the stored {ours.role} differs before any step"
            fix = "copy running_mean and running_var (moving_mean, moving_variance) too"
        else:
            evidence = "the outputs agree, but a step leaves different running statistics"
            fix = "make sure that both update their statistics, from the same frames"
        kept = [stored.layer.settings.get("momentum", np.nan) for stored in match.sides if stored]
        if ours and theirs and abs(kept[0] - kept[1]) > 1e-6:
            is_own = theirs.layer.written["momentum"] == kept[1] != 0.5
            momentum = (
                f"a step keeps {kept[0]:g} of the old statistics in the reference and "
                f"{kept[1]:g} in the port"
            )
            is_alone = same_values(ours.in_order, theirs.in_order)
            evidence = (
                f"{evidence}, and " * (not is_alone)
                + f"{momentum}; torch's momentum is 1 minus Keras's"
            )
            fix = (
                f"{fix}, and " * (not is_alone)
                + f"set the port's momentum to {kept[0] if is_own else 1 - kept[0]:g}"
            )
        faults.setdefault(tuple(paths), Fault("norm-statistics", evidence, fix, *paths))
    return list(faults.values())


def gradients(trials: Trials, outcome: Outcome) -> list[Fault]:
    pair, check = trials.pair, trials.gradients
    assert check is not None
    failed = {gap.output: gap for gap in outcome.gaps if not gap.ok}
    groups = [group for group in check.groups if group.name in failed]
    if not groups:
        evidence = "the weights' gradients agree, but the input's does not"
        return [Fault("unknown", evidence, "look for a detached input")]
    arrays = trials.space.arrays(outcome.case)
    found = [side.gradients(arrays, random_cotangent({}), pair.mode()) for side in pair.sides]
    # Gradients flow backward, so the last layer is the first to go wrong.
    last = next((group.name for group in reversed(groups) if group.sides[0]), groups[-1].name)
    groups = [group for group in groups if group.name == last]
    paths = [
        next((g.sides[side][0].layer.path for g in groups if g.sides[side]), None)
        for side in (0, 1)
    ]
    for group in groups:
        both = [group.gradient(side, found[side]) for side in (0, 1)]
        differing = np.abs(both[0] - both[1]) > 8 * failed[last].allowance
        for role, own, stored in zip(ROLES, both, group.sides, strict=True):
            if differing.any() and not own[differing].any():
                is_frozen = not all(s.weight.is_trainable for each in stored for s in each.slots)
                why = "frozen" if is_frozen else "detached from the output" if stored else _ABSENT
                why = "frozen in part, as by padding_idx" if own.any() else why
                name = next(each.role for side in group.sides for each in side)
                evidence = f"its {name} gets no gradient in the {role}, where it is {why}"
                fix = "make it a trainable weight on both sides, with no detach or stop_gradient"
                return [Fault("weights", evidence, fix, *paths)]
    evidence = "the outputs agree, but this is the last layer whose gradient does not"
    fix = "look for a detach, a stop_gradient or a custom gradient at or just after this layer"
    return [Fault("unknown", evidence, fix, *paths)]
