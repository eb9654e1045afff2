"""The port's values are the reference's, scaled or shifted.

One factor and one offset for the whole value make a fault of scale. One offset for each index along
an axis, in a branch that takes weights, is what a wrong bias makes.
"""

from layerparity.diagnosis.branches import Branch
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.fitting import LinearFit, linear_fit
from parity_core.arrays import is_float
from parity_core.graph.likeness import numbers

# A fitted factor this near to 1, or an offset this near to 0, is the fit's own rounding.
NO_FACTOR_WITHIN, NO_OFFSET_WITHIN = 1e-6, 1e-9


def other_scale(clues: Clues) -> Finding | None:
    reference, cured = clues.branches.reference, clues.cured
    fit = linear_fit(reference, with_offset=False) or linear_fit(reference, with_offset=True)
    if fit is None:
        return None
    if cured:
        # `b - a` for `a - b`, or a count that is off by one, is better told as the change itself.
        is_a_flipped_sign = cured.cause == "operation" and fit.factor < 0
        if is_a_flipped_sign or not is_float(reference.region.array):
            return cured
    remedies = []
    if abs(fit.offset) > NO_OFFSET_WITHIN:
        remedies.append(f"{'subtract' if fit.offset > 0 else 'add'} {abs(fit.offset):.6g}")
    if _scales(fit):
        remedies.append(f"scale by {1 / fit.factor:.6g}")
    if not remedies:  # They differ only in what a mask hides, which a fit leaves out.
        return None
    fix = f"{' and '.join(remedies)} in the port"
    if cured and cured.fix:
        fix += f": {cured.fix}"
    return Finding("scale", f"the port's values are {formula(fit)}", fix)


def other_bias(clues: Clues) -> Finding | None:
    """For where weights cannot be compared one by one, as when a norm is folded in."""
    reference = clues.branches.reference
    own, in_port = reference.region.array, reference.wanted
    if in_port is None or in_port.ndim < 2 or not all(map(_has_weights, clues.branches)):
        return None
    apart = numbers(in_port) - numbers(own)
    for axis in range(apart.ndim):
        other_axes = tuple(each for each in range(apart.ndim) if each != axis)
        offsets = apart.mean(other_axes, keepdims=True)
        if offsets.size < apart.size and reference.agrees(own + offsets):
            evidence = (
                f"the two differ by one constant for each index along axis {axis}, "
                "as a wrong bias makes them"
            )
            return Finding("weights", evidence, "load this layer's bias again")
    return None


def formula(fit: LinearFit) -> str:
    """The port's values in terms of the reference's."""
    words = f"{fit.factor:.6g} times the reference's" if _scales(fit) else "the reference's"
    if abs(fit.offset) > NO_OFFSET_WITHIN:
        words += f" {'plus' if fit.offset > 0 else 'minus'} {abs(fit.offset):.6g}"
    return words


def _scales(fit: LinearFit) -> bool:
    return abs(fit.factor - 1) > NO_FACTOR_WITHIN


def _has_weights(branch: Branch) -> bool:
    return any(value.made_of for value in branch.region.entering())
