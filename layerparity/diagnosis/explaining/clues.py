"""What every explanation is given: the two branches of a cut, and what experiments found."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerparity.diagnosis.branches import Branches
from layerparity.diagnosis.experiments import Cure, find_cure
from layerparity.diagnosis.explaining.cures import finding_from
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.knobs import numbers_in
from parity_core.graph.nodes import Node


@dataclass(frozen=True)
class Clues:
    branches: Branches
    # In the reference and in the port, the change that makes the two agree, if any.
    cures: Sequence[Cure | None]
    # What those changes say by themselves. None if neither side has a cure.
    cured: Finding | None

    @property
    def cured_at(self) -> list[Node | None]:
        return [cure.node if cure else None for cure in self.cures]


def clues_in(branches: Branches) -> Clues:
    cures = [
        find_cure(branch, likely=numbers_in(branches.opposite(branch).region))
        for branch in branches
    ]
    return Clues(branches, cures, finding_from(branches, cures))
