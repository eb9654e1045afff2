"""Why the two sides of a cut differ. Only what an experiment or a value shows is stated.

First, rounding is ruled out. Then each branch is searched for a cure: one change to it that makes
the two sides agree. The branches and their cures are the `Clues`. Each function in `EXPLANATIONS`
is given those in turn, and the first that returns a `Finding` names the cause. The cures still
tell which operations are at fault, where the finding does not.

To add a cause, write a function from `Clues` to `Finding | None`, and put it in the list. A new
name for a cause goes in `layerparity.results.Cause`.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from layerparity.diagnosis import precision
from layerparity.diagnosis.branches import Branches
from layerparity.diagnosis.explaining.activation import other_activation
from layerparity.diagnosis.explaining.built_otherwise import later_round, weights_of_the_run
from layerparity.diagnosis.explaining.clues import Clues, clues_in
from layerparity.diagnosis.explaining.conventions import hints_for
from layerparity.diagnosis.explaining.edges import other_padding
from layerparity.diagnosis.explaining.layers import other_settings, skipped_layers
from layerparity.diagnosis.explaining.order import other_order
from layerparity.diagnosis.explaining.scale import other_bias, other_scale
from layerparity.diagnosis.explaining.stored import other_stored_values
from layerparity.diagnosis.explaining.unexplained import maybe_quantisation, what_was_seen
from layerparity.diagnosis.explaining.wiring import other_wiring
from layerparity.diagnosis.findings import Finding

log = logging.getLogger(__name__)

Explanation = Callable[[Clues], Finding | None]


def cured_norm(clues: Clues) -> Finding | None:
    """A wrong epsilon or mode in a norm would otherwise pass for a setting or a factor."""
    cured = clues.cured
    return cured if cured and cured.cause in ("norm-epsilon", "norm-statistics") else None


def any_cure(clues: Clues) -> Finding | None:
    return clues.cured


EXPLANATIONS: list[Explanation] = [
    # Here the operations at the cut may be right, whatever makes them agree.
    later_round,
    # These say more than the change that mends them does.
    other_stored_values,
    cured_norm,
    other_activation,
    other_settings,
    other_order,
    other_wiring,
    other_scale,
    skipped_layers,
    # The change itself.
    any_cure,
    # These are for where no single change mends it.
    other_padding,
    other_bias,
    maybe_quantisation,
    weights_of_the_run,
]


def explain(branches: Branches) -> Finding:
    if rounding := precision.rounding_only(branches):
        log.info("Taken for rounding, since %s", rounding.evidence)
        return rounding
    clues = clues_in(branches)
    finding = _first_finding(clues)
    culprits = [
        named or cured_at for named, cured_at in zip(finding.culprits, clues.cured_at, strict=True)
    ]
    if not finding.has_a_place:
        return finding
    hints = hints_for(branches)
    if finding.fix:
        finding = replace(finding, fix="; ".join([finding.fix, *hints]))
    else:
        finding = replace(finding, evidence="; ".join([finding.evidence, *hints]))
    if finding.cause == "state":  # A change that makes the whole side as wrong is no cure.
        return finding
    return replace(finding, culprits=culprits, cures=clues.cures)


def _first_finding(clues: Clues) -> Finding:
    for explanation in EXPLANATIONS:
        if finding := explanation(clues):
            name = explanation.__name__
            log.info("The cause is %r, by %s: %s", finding.cause, name, finding.evidence)
            return finding
    finding = what_was_seen(clues.branches)
    log.info("No explanation fits: %s", finding.evidence)
    return finding
