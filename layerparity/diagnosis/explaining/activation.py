"""The two sides apply different activations.

Each side's activation is told from values alone, so it does not matter how it is written. It may
be applied to what enters the branch, be the gate that multiplies it, or be fused into a layer so
that only its result is seen. The finding needs both sides' functions, or one of them and a cure on
the other side.
"""

from layerparity.diagnosis.activations import NO_ACTIVATION, activation_between, gated_activation
from layerparity.diagnosis.branches import Branch, Branches, reference_first
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding

# An activation has one input, so it is among the first few that enter either branch.
MOST_INPUTS_TRIED = 4
# The reference's and the port's, each None if it is not known.
Names = tuple[str | None, str | None]


def other_activation(clues: Clues) -> Finding | None:
    branches = clues.branches
    names = _applied(branches) or _gated(branches) or _fused(branches)
    if names is None:
        return None
    wanted, used = names
    if wanted == used or {wanted, used} == {None, NO_ACTIVATION}:
        return None
    if None in names and not (clues.cured_at[names.index(None)] and _is_elementwise(branches)):
        return None
    return Finding(
        "activation",
        f"on the same values the reference applies {wanted or 'another function'} "
        f"and the port {used or 'another function'}",
        f"use {wanted or 'the same function'} in the port",
    )


def _applied(branches: Branches) -> Names | None:
    reference, port = branches
    names = _applied_by(reference, port), _applied_by(port, reference)
    return names if any(names) else None


def _applied_by(branch: Branch, other: Branch) -> str | None:
    for given in [*branch.varying_inputs, *other.varying_inputs][:MOST_INPUTS_TRIED]:
        if given is None:
            continue
        if name := activation_between(given, branch.region.array, branch.tolerance):
            return name
    return None


def _gated(branches: Branches) -> Names | None:
    names = _gated_by(branches.reference), _gated_by(branches.port)
    return names if all(names) else None


def _gated_by(branch: Branch) -> str | None:
    inputs = branch.varying_inputs
    if len(inputs) != 1 or inputs[0] is None:
        return None
    return gated_activation(inputs[0], branch.region.array, branch.tolerance)


def _fused(branches: Branches) -> Names | None:
    """Where one side's value is an activation of the other's."""
    for branch in branches:
        if branch.is_shared:
            continue
        added = activation_between(branch.region.array, branch.other_array, branch.tolerance)
        if added not in (None, NO_ACTIVATION):
            return reference_first(branch.side, NO_ACTIVATION, added)
    return None


def _is_elementwise(branches: Branches) -> bool:
    sizes = (1, branches.reference.region.array.size)
    entering = (value for branch in branches for value in branch.region.entering())
    return all(value.array.size in sizes for value in entering)
