"""Why the gradients differ where the outputs agree.

Gradients flow backward, so the last layer whose gradient differs is the first to go wrong. If one
side's gradient is zero wherever the two differ, its weight is frozen, detached or absent there.
Otherwise only the layer is named.
"""

from collections.abc import Sequence

import numpy as np

from layerparity.checks.gradients import Group, random_cotangent
from layerparity.diagnosis.branches import PORT, REFERENCE
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Array
from parity_core.pair import ROLES
from parity_core.side import Gradients

# An element differs beyond doubt if it is this many allowances off.
CLEARLY = 8


def differing_gradient(trials: Trials, outcome: Outcome) -> Fault:
    pair = trials.pair
    assert trials.gradients is not None
    failed = {gap.output: gap for gap in outcome.gaps if not gap.ok}
    groups = [group for group in trials.gradients.groups if group.name in failed]
    if not groups:
        evidence = "the weights' gradients agree, but the input's does not"
        return Fault("unknown", evidence, "look for a detached input")
    in_reference = [group for group in groups if group.sides[REFERENCE]]
    last = (in_reference or groups)[-1].name
    groups = [group for group in groups if group.name == last]
    layer, port_layer = _layer_of(groups, REFERENCE), _layer_of(groups, PORT)
    arrays = trials.set_up(outcome.case)
    gradients = [side.gradients(arrays, random_cotangent({}), pair.mode()) for side in pair.sides]
    for group in groups:
        if evidence := _missing_gradient(group, gradients, failed[last].allowance):
            fix = "make it a trainable weight on both sides, with no detach or stop_gradient"
            return Fault("weights", evidence, fix, layer, port_layer)
    evidence = "the outputs agree, but this is the last layer whose gradient does not"
    fix = "look for a detach, a stop_gradient or a custom gradient at or just after this layer"
    return Fault("unknown", evidence, fix, layer, port_layer)


def _layer_of(groups: Sequence[Group], side: int) -> str | None:
    return next((stored.layer.path for group in groups for stored in group.sides[side]), None)


def _missing_gradient(group: Group, gradients: Sequence[Gradients], allowance: float) -> str:
    """The evidence, or nothing if both sides have a gradient."""
    both = [group.gradient(side, gradients[side]) for side in (REFERENCE, PORT)]
    differs = np.abs(both[REFERENCE] - both[PORT]) > CLEARLY * allowance
    for side, gradient in enumerate(both):
        if differs.any() and not gradient[differs].any():
            name = next(stored.role for weights in group.sides for stored in weights)
            why = _why(group, side, gradient)
            return f"its {name} gets no gradient in the {ROLES[side]}, where it is {why}"
    return ""


def _why(group: Group, side: int, gradient: Array) -> str:
    weights = [slot.weight for stored in group.sides[side] for slot in stored.slots]
    if gradient.any():
        return "frozen in part, as by padding_idx"
    if not weights:
        return "not found by its values: it is folded into another, a constant, or differs"
    return "detached from the output" if all(each.is_trainable for each in weights) else "frozen"
