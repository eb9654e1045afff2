"""Which cut to take next.

Cuts come in run order, and the first is taken. But one that recovers only in part, between values
that differ by a mere factor, may only show that the sides apply that factor at different steps. It
is put off, and taken after all if the next cut has no confirmed cause and does not apply the factor
on both sides. Where there is no cut, a failing output stands for one.

The cut is then explained, unless it lies in operations that an earlier fault has blamed.
"""

import logging
from typing import NamedTuple

from layerparity.diagnosis.branches import PORT, Branch, Branches, branches_of
from layerparity.diagnosis.explaining import explain
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.fitting import linear_fit
from layerparity.diagnosis.knobs import numbers_in
from parity_core.divergence import Divergence
from parity_core.graph.cuts import Cut, first_cuts, output_cut
from parity_core.graph.nodes import Node
from parity_core.graph.patching import Recovery

log = logging.getLogger(__name__)

# A fitted factor is a constant of the code if it is this near to it, in proportion.
SAME_FACTOR_WITHIN = 1e-4


class Examined(NamedTuple):
    cut: Cut
    branches: Branches
    # None if the cut is a known fault, met again.
    finding: Finding | None


class Blame:
    """The operations that the faults so far lie in, in a form that holds from run to run."""

    def __init__(self) -> None:
        self._blamed: set[object] = set()

    def add(self, branches: Branches, finding: Finding) -> None:
        for branch, culprit in zip(branches, finding.culprits, strict=True):
            nodes = [culprit] if culprit else branch.computing or branch.region.own
            self._blamed.update(_identity(branch, node) for node in nodes)

    def covers(self, branches: Branches) -> bool:
        # If neither side computes anything of its own, the fault is in what an operation is fed.
        is_misfed = not any(branch.region.own for branch in branches)
        for branch in branches:
            region = branch.region
            nodes = region.own or region.nodes
            if is_misfed and region.user:
                nodes = [*nodes, region.user]
            if any(_identity(branch, node) in self._blamed for node in nodes):
                return True
        return False


def next_cut(divergence: Divergence, is_past_a_skip: bool, blame: Blame) -> Examined | None:
    chosen = None
    put_off: list[tuple[Cut, float]] = []
    for cut in first_cuts(divergence.alignment, is_past_a_skip):
        factor = _mere_factor(divergence, cut)
        if factor is None:
            chosen = cut
            break
        log.info("Putting off two values that differ only by a factor of %.6g", factor)
        put_off.append((cut, factor))
    chosen = chosen or output_cut(divergence.alignment)
    if chosen is None:
        return None
    examined = _examined(divergence, chosen, blame)
    if put_off and examined.finding and not examined.finding.confirmed:
        earlier, factor = put_off[0]
        if not _is_applied_twice(factor, examined.branches):
            log.info("Going back to the factor of %.6g, since no better cause was found", factor)
            return _examined(divergence, earlier, blame)
    return examined


def _examined(divergence: Divergence, cut: Cut, blame: Blame) -> Examined:
    branches = branches_of(divergence, cut)
    if blame.covers(branches):
        log.info("Passed over a difference in operations that are blamed already")
        return Examined(cut, branches, None)
    return Examined(cut, branches, explain(branches))


def _mere_factor(divergence: Divergence, cut: Cut) -> float | None:
    """The port's value over the reference's, if that is one number and the run recovers in part."""
    if cut.recovery is not Recovery.PARTIAL:
        return None
    fit = linear_fit(Branch(divergence, cut, PORT), with_offset=False)
    return None if fit is None else 1 / fit.factor


def _is_applied_twice(factor: float, branches: Branches) -> bool:
    """Once for each side, which may multiply by it or divide by it."""
    constants = [abs(x) for branch in branches for x in numbers_in(branch.region)]
    uses = [
        constant
        for constant in constants
        if min(abs(constant * factor - 1), abs(constant / factor - 1)) < SAME_FACTOR_WITHIN
    ]
    return len(uses) >= len(branches)


def _identity(branch: Branch, node: Node) -> object:
    return branch.side, node.call.path if node.call else None, node.name, node.lines
