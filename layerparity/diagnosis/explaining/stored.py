"""The two sides differ in what does not depend on the input: weights, tables, ids and masks.

If a cure mends how the value is made, that is the finding, under the name of what it makes.
Otherwise the values are compared as they are: the same in another order, the same but for a factor
and an offset, or different from some first element on.
"""

from dataclasses import replace

import numpy as np

from layerparity.diagnosis.branches import Branch
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.explaining.scale import formula
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.fitting import linear_fit
from layerparity.results import Cause
from parity_core.graph.likeness import PEAK, numbers

MOST_WEIGHTS_NAMED = 2
# These say less than that a weight or a constant is wrong.
_VAGUER: tuple[Cause, ...] = ("operation", "scale", "setting")


def other_stored_values(clues: Clues) -> Finding | None:
    reference, port = clues.branches
    if reference.region.result.varies or port.region.result.varies:
        return None
    weights = [*reference.region.result.made_of, *port.region.result.made_of]
    is_computed = bool(reference.computing or port.computing)
    is_table = is_computed and not any(weight.is_trainable for weight in weights)
    cause: Cause = "weights" if weights and not is_table else "constant"
    if cured := clues.cured:
        return replace(cured, cause=cause) if cured.cause in _VAGUER else cured
    if weights and is_computed:  # The fault may be in what is done with them.
        return None
    if port.is_like_the_other(port.region.array):
        return Finding(
            "kernel-layout" if weights else cause,
            f"the port's {_name(port)} holds the reference's values in another order",
            "lay it out as the reference does",
        )
    return Finding(
        cause,
        f"the reference's {_name(reference)} and the port's {_name(port)} differ: "
        f"{_how_they_differ(reference)}; with the same values the two agree",
        "give the port the reference's values here",
    )


def _name(branch: Branch) -> str:
    weights = branch.region.result.made_of[:MOST_WEIGHTS_NAMED]
    return " and ".join(weight.name for weight in weights) or "constant"


def _how_they_differ(reference: Branch) -> str:
    own, in_port = reference.region.array, reference.wanted
    if in_port is None:
        return "their sizes are not the same"
    if fit := linear_fit(reference, with_offset=True):
        return f"the port's is {formula(fit)}"
    allowed = PEAK * reference.tolerance * np.abs(numbers(own))
    differs = np.abs(numbers(own) - numbers(in_port)) > allowed
    first = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
    return (
        f"in {differs.sum()} of {differs.size} values, first at {list(first)}: "
        f"{own[first]:.4g} against {in_port[first]:.4g}"
    )
