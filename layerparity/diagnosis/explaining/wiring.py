"""The two sides feed different values to one operation.

Both runs compute both values of the cut, so nothing is computed wrongly. The culprits are the
operations that take them, and each value is named by where it comes from.
"""

from layerparity.diagnosis.branches import Branch
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.listing import described, result_in_words
from parity_core.graph.nodes import Node


def other_wiring(clues: Clues) -> Finding | None:
    reference, port = clues.branches
    reference_user, port_user = reference.region.user, port.region.user
    if not (reference.is_shared and port.is_shared and reference_user and port_user):
        return None
    wanted, fed = _origin(reference, reference_user), _origin(port, port_user)
    return Finding(
        "wiring",
        f"both sides compute both values, but the reference feeds {wanted} to this operation and "
        f"the port {fed}; fed alike, they agree",
        f"feed the port's {described(port, port_user)} {wanted}, as the reference does",
        [reference_user, port_user],
    )


def _origin(branch: Branch, user: Node) -> str:
    """As the code of the user's own layer around `user` sees it."""
    value = branch.region.entering()[0]
    if value.node is None:
        inputs = branch.graph.inputs
        if value not in inputs:
            return "a constant"
        return "the input" if len(inputs) == 1 else f"input {inputs.index(value)}"
    made_in = value.node.call.lineage() if value.node.call else []
    used_in = user.call.lineage() if user.call else []
    own_layers = [call for call in used_in if not call.is_stock]
    if own_layers and own_layers[-1] not in made_in:
        return f"the input of {own_layers[-1].path}"
    return result_in_words(value.node)
