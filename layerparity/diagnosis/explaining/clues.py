"""What every explanation is given: the two branches of a cut, and what experiments found."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerparity.diagnosis.branches import Branches
from layerparity.diagnosis.experiments import find_cure
from layerparity.diagnosis.explaining.cures import finding_from
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.knobs import numbers_in
from parity_core.graph.nodes import Node


@dataclass(frozen=True)
class Clues:
    branches: Branches
    # In the reference and in the port, the operation whose change makes the two agree, if any.
    cured_at: Sequence[Node | None]
    # What those changes say by themselves. None if neither side has a cure.
    cured: Finding | None


def clues_in(branches: Branches) -> Clues:
    cures = [
        find_cure(branch, likely=numbers_in(branches.opposite(branch).region))
        for branch in branches
    ]
    cured_at = [cure.node if cure else None for cure in cures]
    return Clues(branches, cured_at, finding_from(branches, cures))
