"""Two faults in neighbouring layers, of which one is a norm's epsilon.

Past the first layer no patch works while the second is wrong too, so the cut takes in both, and no
one change cures it. But a stock norm states its epsilon. If the two state different ones, that is a
fault by itself. It is mended, and the search then finds the other.
"""

from layerparity.diagnosis.branches import Branch, Branches, stock_call
from layerparity.diagnosis.experiments import Cure
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.knobs import Knob, knobs_of


def stated_epsilons(branches: Branches) -> Finding | None:
    """If each branch has just one norm among other layers."""
    knobs = [_epsilon_of_the_one_norm(branch) for branch in branches]
    in_reference, in_port = knobs
    if not (in_reference and in_port) or in_reference.value == in_port.value:
        return None
    cures = [
        Cure(own.node, own.name, own.value, other.value, own)
        for own, other in ((in_reference, in_port), (in_port, in_reference))
    ]
    return Finding(
        "norm-epsilon",
        f"the reference uses epsilon {in_reference.value:g} and the port {in_port.value:g}",
        f"set the port's epsilon to {in_reference.value:g}",
        [in_reference.node, in_port.node],
        cures=cures,
    )


def _epsilon_of_the_one_norm(branch: Branch) -> Knob | None:
    region = branch.region
    layers = ((node, branch.layer(stock_call(node))) for node in region.nodes)
    in_norms = [node for node, layer in layers if layer and layer.kind.is_norm]
    knobs = (knob for node in in_norms for knob in knobs_of(node, region.operands(node)))
    epsilons = [knob for knob in knobs if knob.is_number and knob.is_epsilon]
    return epsilons[0] if len(epsilons) == 1 else None
