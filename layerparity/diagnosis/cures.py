"""What a change that makes the two sides agree says about the fault."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerparity.diagnosis.activations import ACTIVATIONS
from layerparity.diagnosis.edges import padding_fix
from layerparity.diagnosis.experiments import Cure
from layerparity.diagnosis.findings import PORT, REFERENCE, Branch, Branches, Finding
from layerparity.diagnosis.knobs import AXES
from layerparity.diagnosis.listing import described, in_words
from layerparity.diagnosis.operators import INVERTED, LEFT_OUT
from layerparity.report import Cause
from parity_core.graph.nodes import Value
from parity_core.layers import Kind

_MODES = ("training", "is_training", "use_input_stats")


def explained_by(branches: Branches, cures: Sequence[Cure | None]) -> Finding | None:
    """A change to the port is its fix. A change to the reference shows what the port does."""
    sides = [side for side in (PORT, REFERENCE) if cures[side]]
    if not sides:
        return None
    causes = {side: _cause(branches[side], cure) for side in sides if (cure := cures[side])}
    # The named argument of one framework says more than the bare constant of another.
    side = min(sides, key=lambda side: causes[side] in ("constant", "operation", "setting"))
    branch, cure, cause = branches[side], cures[side], causes[side]
    assert cure is not None
    evidence = f"the two agree once the {branch.role}'s {_changed(branch, cure)}"
    fix = _fix(branches, sides[0], cures[sides[0]] or cure)
    if cause == "norm-epsilon":
        wanted, used = (cure.new, cure.old) if side == PORT else (cure.old, cure.new)
        layer = branches[REFERENCE].stock_layer
        stated = layer.settings.get("epsilon") if layer else None
        wanted = stated if stated is not None and np.isclose(stated, wanted, atol=1e-7) else wanted
        evidence = (
            f"the reference uses epsilon {wanted:g} and the port {used:g}; "
            "under one epsilon they agree"
        )
        fix = f"set the port's epsilon to {wanted:g}"
    elif cause == "norm-statistics":
        from_batch, stored = branches if bool(cure.old) == (side == REFERENCE) else branches[::-1]
        evidence = (
            f"the {from_batch.role} normalizes by the batch's statistics and the {stored.role} by "
            "stored ones; in one mode they agree"
        )
        layer = stored.stock_layer
        if layer and layer.weights and not any(weight.is_trainable for weight in layer.weights):
            evidence += (
                f". The {stored.role}'s norm is frozen, which in Keras keeps it out of training"
            )
        fix = (
            "put both in one mode: eval() and track_running_stats=True in torch, "
            "training=False in Keras"
        )
    elif cause == "padding":
        fix = padding_fix(branches[REFERENCE]) or fix
    return Finding(cause, evidence, fix, [each.node if each else None for each in cures])


def _cause(branch: Branch, cure: Cure) -> Cause:
    knob, layer = cure.knob, branch.layer(cure.node.call)
    if knob is None:
        is_biased = cure.new == LEFT_OUT and any(value.made_of for value in cure.node.inputs)
        is_own_bias = layer and layer.kind is Kind.LINEAR and cure.node.outputs[0].varies
        if isinstance(cure.old, Value):
            return "wiring"
        return (
            "weights"
            if is_biased and is_own_bias
            else "activation"
            if cure.new in ACTIVATIONS
            else "operation"
        )
    if knob.is_epsilon or (knob.is_number and layer and layer.kind.is_norm):
        return "norm-epsilon"
    if knob.name in _MODES:
        return "norm-statistics"
    if knob.is_padding:
        return "padding"
    if knob.name in ("stride", "strides") and branch.wanted is None:
        return "shape"
    return (
        "constant" if knob.name in ("the constant", "other", "value", "fill_value") else "setting"
    )


def _operation(branch: Branch, cure: Cure) -> str:
    """What is changed may be a step inside a stock layer, and none of its settings."""
    text, layer = described(branch, cure.node), branch.layer(cure.node.call)
    is_inside = layer and text.startswith(layer.class_name) and cure.what not in layer.written
    return f"{cure.node.name} inside {text}" if is_inside and cure.new != INVERTED else text


def _changed(branch: Branch, cure: Cure) -> str:
    operation = _operation(branch, cure)
    if isinstance(cure.old, Value):
        return f"{operation} takes {_name(cure.old)} and {_name(cure.new)} in each other's places"
    if cure.knob:
        return f"{operation} has {cure.what} {in_words(cure.new)} in place of {in_words(cure.old)}"
    return f"{operation} " + {LEFT_OUT: "is left out", INVERTED: "gets its mask inverted"}.get(
        cure.new, f"becomes {cure.new}"
    )


def _fix(branches: Branches, side: int, cure: Cure) -> str:
    operation = _operation(branches[side], cure)
    if isinstance(cure.old, Value):
        return f"exchange {_name(cure.old)} and {_name(cure.new)} in the port"
    if cure.new == INVERTED:
        return (
            "invert the port's mask: True marks what is kept on one side, "
            "and what is hidden on the other"
        )
    if side == PORT:
        if cure.knob:
            return (
                f"change {cure.what} from {in_words(cure.old)} to {in_words(cure.new)} in the "
                f"port's {operation}"
            )
        return (
            f"leave out the port's {operation}"
            if cure.new == LEFT_OUT
            else f"compute {cure.new} in place of the port's {operation}"
        )
    if cure.knob:
        axis = _axis_in_port(branches[REFERENCE], cure.old) if cure.what in AXES else ""
        return (
            f"make the port use {cure.what} {in_words(cure.old)}{axis}, "
            f"as in the reference's {operation}"
        )
    return f"apply the reference's {operation} in the port too" + (
        f", in place of {cure.new}" if cure.new != LEFT_OUT else ""
    )


def _axis_in_port(reference: Branch, axis: Any) -> str:
    order = reference.order
    if (
        order is None
        or not isinstance(axis, int)
        or not -order.ndim <= axis < order.ndim
        or order.shape[axis] < 2
    ):
        return ""
    ends = np.unravel_index(
        np.moveaxis(order, axis, 0).reshape(order.shape[axis], -1)[:2, 0],
        reference.other_array.shape,
    )
    moved = [index for index, (first, second) in enumerate(ends) if first != second]
    return f" (its own axis {moved[0] - len(ends)})" if len(moved) == 1 else ""


def _name(value: Value) -> str:
    if value.weight:
        return value.weight.name
    call = value.node.call if value.node else None
    return (
        f"the result of {call.path if call and call.is_stock else value.node.name}"
        if value.node
        else "an input"
    )
