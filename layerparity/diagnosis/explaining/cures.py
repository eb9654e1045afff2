"""What a cure says about the fault.

What was changed gives the cause: an epsilon, a padding, a constant, the operation itself. A change
to the port is its fix as it stands. A change to the reference shows what the port does, so the fix
is its reverse. Where both sides have a cure, the evidence is that of the more exact cause.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from layerparity.diagnosis.activations import ACTIVATIONS
from layerparity.diagnosis.branches import PORT, REFERENCE, Branch, Branches, stock_call
from layerparity.diagnosis.experiments import Cure
from layerparity.diagnosis.explaining.padding_fixes import padding_fix
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.knobs import THE_CONSTANT, Knob
from layerparity.diagnosis.listing import described, in_words, name_of, result_in_words
from layerparity.diagnosis.operators import INVERTED, LEFT_OUT
from layerparity.results import Cause
from parity_core.graph.nodes import Node, Value
from parity_core.layers import Kind
from parity_core.vocabulary import argument_of, op_of

# The named argument of one framework says more than the bare constant of another.
_VAGUE: tuple[Cause, ...] = ("constant", "operation", "setting")
# A fitted epsilon this near to the one in the layer's settings is that one.
SAME_EPSILON_WITHIN = 1e-7


def finding_from(branches: Branches, cures: Sequence[Cure | None]) -> Finding | None:
    """`cures` are the reference's and the port's."""
    cured = [(branches[side], cure) for side in (PORT, REFERENCE) if (cure := cures[side])]
    if not cured:
        return None
    if not cures[PORT] and (idle := _idle_in_the_port(branches, cures[REFERENCE])):
        return idle
    branch, cure = min(cured, key=lambda each: _cause(*each) in _VAGUE)
    cause = _cause(branch, cure)
    if cause == "norm-epsilon":
        finding = _other_epsilon(branches, branch, cure)
    elif cause == "norm-statistics":
        finding = _other_mode(branches, branch, cure)
    else:
        evidence = f"the two agree once the {branch.role}'s {_change_in_words(branch, cure)}"
        by_hand = padding_fix(branches.reference) if cause == "padding" else None
        finding = Finding(cause, evidence, by_hand or _fix(*cured[0]))
    return replace(finding, culprits=[each.node if each else None for each in cures])


def _idle_in_the_port(branches: Branches, cure: Cure | None) -> Finding | None:
    """The port seems to lack a step that it has, but there it changes nothing."""
    node = branches.port.region.result.before_moves().node
    if branches.port.computing or not (cure and node and op_of(node.name) is op_of(cure.node.name)):
        return None
    operands, result = [value for _, value in node.data], node.outputs[0].array
    others = [value for value in operands if not np.array_equal(value.array, result)]
    # A mask of lengths hides nothing where nothing is padded, so a padded case must tell.
    if len(others) == len(operands) or any(x.varies and not x.is_signal for x in others):
        return None
    in_reference = [value for _, value in cure.node.data if not value.is_signal]
    culprits = [_maker_of(in_reference) or cure.node, _maker_of(others) or node]
    evidence = (
        f"the port has {described(branches.port, node)} here too, but with what it is given that "
        "changes nothing, and in the reference it does"
    )
    return Finding("operation", evidence, None, culprits)


def _maker_of(values: Sequence[Value]) -> Node | None:
    """Of the first that was computed in the run."""
    return next(filter(None, (value.before_moves().node for value in values)), None)


def _cause(branch: Branch, cure: Cure) -> Cause:
    if cure.knob:
        return _cause_in_an_argument(branch, cure.knob)
    if cure.is_exchange:
        return "wiring"
    if cure.new == LEFT_OUT and _adds_a_bias(branch, cure):
        return "weights"
    return "activation" if cure.new in ACTIVATIONS else "operation"


def _cause_in_an_argument(branch: Branch, knob: Knob) -> Cause:
    layer = branch.layer(knob.node.call)
    if knob.is_epsilon or (knob.is_number and layer and layer.kind.is_norm):
        return "norm-epsilon"
    if knob.is_training_mode:
        return "norm-statistics"
    if knob.is_padding:
        return "padding"
    if knob.is_stride and branch.wanted is None:
        return "shape"
    return "constant" if knob.is_constant else "setting"


def _adds_a_bias(branch: Branch, cure: Cure) -> bool:
    layer = branch.layer(cure.node.call)
    is_in_linear_layer = layer is not None and layer.kind is Kind.LINEAR
    return is_in_linear_layer and bool(cure.node.weights) and cure.node.outputs[0].varies


def _other_epsilon(branches: Branches, branch: Branch, cure: Cure) -> Finding:
    wanted, used = (cure.new, cure.old) if branch.side == PORT else (cure.old, cure.new)
    stated, stated_in_port = map(_stated_epsilon, branches)
    if stated is not None and np.isclose(stated, wanted, atol=SAME_EPSILON_WITHIN):
        wanted = stated
    # A fit cannot tell one small epsilon from another, or from none.
    if stated_in_port is not None and stated_in_port != wanted and branch.side == REFERENCE:
        used = stated_in_port
    return Finding(
        "norm-epsilon",
        f"the reference uses epsilon {wanted:g} and the port {used:g}; "
        "under one epsilon they agree",
        f"set the port's epsilon to {wanted:g}",
    )


def _stated_epsilon(branch: Branch) -> float | None:
    return branch.stock_layer.settings.get("epsilon") if branch.stock_layer else None


def _other_mode(branches: Branches, branch: Branch, cure: Cure) -> Finding:
    was_training = bool(cure.old)
    training = branch if was_training else branches.opposite(branch)
    inferring = branches.opposite(training)
    evidence = (
        f"the {training.role} normalizes by the batch's statistics and the {inferring.role} by "
        "stored ones; in one mode they agree"
    )
    layer = inferring.stock_layer
    if layer and layer.weights and not any(weight.is_trainable for weight in layer.weights):
        evidence += (
            f". The {inferring.role}'s norm is frozen, which in Keras keeps it out of training"
        )
    fix = (
        "put both in one mode: eval() and track_running_stats=True in torch, "
        "training=False in Keras"
    )
    return Finding("norm-statistics", evidence, fix)


def _what(cure: Cure) -> str:
    """TensorFlow's operations have other names for their arguments than its functions do."""
    if cure.knob and cure.knob.is_constant:
        return THE_CONSTANT
    return cure.what if cure.node.name.islower() else argument_of(cure.what)


def _operation(branch: Branch, cure: Cure) -> str:
    """What is changed may be a step inside a stock layer, and none of its settings."""
    text, layer = described(branch, cure.node), branch.layer(cure.node.call)
    is_inside = layer and text.startswith(layer.class_name) and cure.what not in layer.written
    return f"{name_of(cure.node)} inside {text}" if is_inside and cure.new != INVERTED else text


def _change_in_words(branch: Branch, cure: Cure) -> str:
    operation = _operation(branch, cure)
    if cure.is_exchange:
        return f"{operation} takes {_name(cure.old)} and {_name(cure.new)} in each other's places"
    if cure.knob:
        return (
            f"{operation} has {_what(cure)} {in_words(cure.new)} in place of {in_words(cure.old)}"
        )
    if cure.new == LEFT_OUT:
        return f"{operation} is left out"
    if cure.new == INVERTED:
        return f"{operation} gets its mask inverted"
    return f"{operation} becomes {cure.new}"


def _fix(branch: Branch, cure: Cure) -> str:
    if cure.is_exchange:
        return f"exchange {_name(cure.old)} and {_name(cure.new)} in the port"
    if cure.new == INVERTED:
        return (
            "invert the port's mask: True marks what is kept on one side, "
            "and what is hidden on the other"
        )
    if branch.side == PORT:
        return _change_to_the_port(branch, cure)
    return _reverse_of_a_change_to_the_reference(branch, cure)


def _change_to_the_port(port: Branch, cure: Cure) -> str:
    operation = _operation(port, cure)
    if cure.knob:
        return (
            f"change {_what(cure)} from {in_words(cure.old)} to {in_words(cure.new)} in the "
            f"port's {operation}"
        )
    layer = port.layer(stock_call(cure.node))
    if layer and cure.new in ACTIVATIONS and "activation" in layer.written:
        return f"give the port's {layer.class_name} the activation {cure.new}"
    if cure.new == LEFT_OUT:
        return f"leave out the port's {operation}"
    return f"compute {cure.new} in place of the port's {operation}"


def _reverse_of_a_change_to_the_reference(reference: Branch, cure: Cure) -> str:
    operation = _operation(reference, cure)
    if cure.knob:
        setting = f"{_what(cure)} {in_words(cure.old)}"
        if cure.knob.is_axis and (axis := _axis_in_the_port(reference, cure.old)) is not None:
            setting += f" (its own axis {axis})"
        return f"make the port use {setting}, as in the reference's {operation}"
    # Another operation may well give the port's values by chance, so it is not named.
    return f"apply the reference's {operation} in the port too"


def _axis_in_the_port(reference: Branch, axis: Any) -> int | None:
    """From the end. It is the one index that changes in the port with a step along `axis`."""
    order = reference.order
    if order is None or not isinstance(axis, int):
        return None
    if not -order.ndim <= axis < order.ndim or order.shape[axis] < 2:
        return None
    neighbours = np.moveaxis(order, axis, 0).reshape(order.shape[axis], -1)[:2, 0]
    indices = np.unravel_index(neighbours, reference.other_array.shape)
    changed = [index for index, (first, second) in enumerate(indices) if first != second]
    return changed[0] - len(indices) if len(changed) == 1 else None


def _name(value: Value) -> str:
    if value.weight:
        return value.weight.name
    return result_in_words(value.node) if value.node else "an input"
