"""The two sides differ in their stock layers.

Where each branch lies in one layer and the two are of a kind, their settings are compared in
neutral terms. Where one side goes on from a value that the other first puts through layers with
weights, it skips those layers.
"""

from typing import Any

from layerparity.diagnosis.branches import REFERENCE, Branch, stock_call
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding
from layerparity.results import Cause
from parity_core.graph.nodes import Node
from parity_core.layers import Layer

# The settings that have a cause of their own.
_CAUSES: dict[str, Cause] = {
    "epsilon": "norm-epsilon",
    "activation": "activation",
    "recurrent_activation": "activation",
    "strides": "shape",
}
# These change no value of a traced run, and have checks of their own.
_OF_TRAINING = ("momentum", "rate")


def other_settings(clues: Clues) -> Finding | None:
    in_reference, in_port = (branch.stock_layer for branch in clues.branches)
    if not (in_reference and in_port and in_reference.kind is in_port.kind):
        return None
    differing = _differing_settings(in_reference, in_port)
    if not differing or (clues.cured and clues.cured.cause == "padding"):
        return None
    wanted, used = (_in_words(layer, differing) for layer in (in_reference, in_port))
    return Finding(
        _CAUSES.get(differing[0], "setting"),
        f"the reference's {in_reference.class_name} has {wanted} "
        f"and the port's {in_port.class_name} {used}",
        f"set {wanted} in the port",
        [_first_in_its_stock_layer(branch) for branch in clues.branches],
    )


def skipped_layers(clues: Clues) -> Finding | None:
    for branch in clues.branches:
        other = clues.branches.opposite(branch)
        paths = _whole_layers_with_weights(branch)
        if paths and other.is_shared and not branch.is_shared and _is_bypassed(branch):
            first, last = paths[0], paths[-1]
            names = repr(first) if first == last else f"{first!r} to {last!r}"
            verb = "port" if branch.side == REFERENCE else "leave out"
            return Finding(
                "operation",
                f"the {branch.role} applies {names} here, and the {other.role} does not",
                f"{verb} the {branch.role}'s {names}",
            )
    return None


def _differing_settings(a: Layer, b: Layer) -> list[str]:
    names = (name for name in a.settings if name in b.settings and name not in _OF_TRAINING)
    return [
        name for name in names if _comparable(a.settings[name]) != _comparable(b.settings[name])
    ]


def _comparable(setting: Any) -> set[Any]:
    """The sides may order their axes differently, or have one of size 1 more."""
    parts = setting if isinstance(setting, tuple) else [setting]
    return set(parts) - {1}


def _in_words(layer: Layer, names: list[str]) -> str:
    return ", ".join(f"{name}={layer.settings[name]!r}" for name in names)


def _first_in_its_stock_layer(branch: Branch) -> Node:
    return next(node for node in branch.computing if branch.layer(node.call) is branch.stock_layer)


def _whole_layers_with_weights(branch: Branch) -> list[str]:
    """Their paths. A layer that makes what enters the branch lies in it only in part."""
    begun = [value.node.call for value in branch.region.entering() if value.varies and value.node]
    calls = (stock_call(node) for node in branch.computing if node.weights)
    return [call.path for call in calls if call and call not in begun]


def _is_bypassed(branch: Branch) -> bool:
    """Whether the other side's value is one that enters this branch."""
    inputs = (array for array in branch.varying_inputs if array is not None)
    return any(map(branch.is_like_the_other, inputs))
