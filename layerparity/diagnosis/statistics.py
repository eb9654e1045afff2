"""Why a training step leaves different running statistics.

For each norm that failed, it is asked whether both sides keep statistics there, whether those were
equal before the step, and whether the two momenta are.
"""

import numpy as np

from layerparity.checks.statistics import Match
from layerparity.diagnosis.findings import COPY_THE_STATISTICS
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.layers import Layer
from parity_core.layers.matching import same_values

# One momentum is 1 minus the other framework's, which rounds.
SAME_MOMENTUM_WITHIN = 1e-6


def differing_statistics(trials: Trials, outcome: Outcome) -> list[Fault]:
    """One fault for each norm."""
    assert trials.statistics is not None
    failed = {gap.output for gap in outcome.gaps if not gap.ok}
    faults: dict[object, Fault] = {}
    for match in trials.statistics.matches:
        if match.name in failed:
            layer, port_layer = (stored.layer.path if stored else None for stored in match.sides)
            evidence, fix = _evidence_and_fix(match)
            fault = Fault("norm-statistics", evidence, fix, layer, port_layer)
            faults.setdefault((layer, port_layer), fault)
    return list(faults.values())


def _evidence_and_fix(match: Match) -> tuple[str, str]:
    in_reference, in_port = match.sides
    if not (in_reference and in_port):
        return (
            f"only the {'reference' if in_reference else 'port'} keeps running statistics here",
            "track running statistics on both sides, or on neither",
        )
    reasons = []
    if not same_values(in_reference.in_order, in_port.in_order):
        evidence = f"the stored {in_reference.role} differs before any step"
        reasons.append((evidence, COPY_THE_STATISTICS))
    if of_momentum := _other_momentum(in_reference.layer, in_port.layer):
        reasons.append(of_momentum)
    if not reasons:
        return (
            "the outputs agree, but a step leaves different running statistics",
            "make sure that both update their statistics, from the same frames",
        )
    evidences, fixes = zip(*reasons, strict=True)
    return ", and ".join(evidences), ", and ".join(fixes)


def _other_momentum(in_reference: Layer, in_port: Layer) -> tuple[str, str] | None:
    """The neutral momentum is the share of the old statistics that a step keeps."""
    wanted, used = (layer.settings.get("momentum", np.nan) for layer in (in_reference, in_port))
    if not abs(wanted - used) > SAME_MOMENTUM_WITHIN:
        return None
    # At one half, the two ways of writing it cannot be told apart.
    is_written_as_kept = in_port.written["momentum"] == used and used != 1 - used
    return (
        f"a step keeps {wanted:g} of the old statistics in the reference and {used:g} in the port; "
        "torch's momentum is 1 minus Keras's",
        f"set the port's momentum to {wanted if is_written_as_kept else 1 - wanted:g}",
    )
