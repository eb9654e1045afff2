"""Hints on operations that torch defines in another way than TensorFlow does.

Each is a fact of their manuals. It is added to the fix of any cut that has such an operation of
torch's in it, whatever the cause.
"""

from layerparity.diagnosis.branches import REFERENCE, Branch, Branches
from parity_core.graph.nodes import Node
from parity_core.vocabulary import Op, op_of

# In a larger cut, one operation is too unlikely to be the reason.
MOST_NODES = 60

_HINTS: dict[Op | None, str] = {
    Op.RESIZE: (
        "tf.image.resize and Keras use half-pixel centres, as torch does with align_corners=False "
        "or 'nearest-exact'; for align_corners=True or torch's 'nearest', use "
        "tf.compat.v1.image.resize_bilinear or resize_nearest_neighbor"
    ),
    Op.PIXEL_SHUFFLE: (
        "torch reads the channels as (channel, row, column) and depth_to_space as (row, column, "
        "channel), so reorder the channels first"
    ),
    Op.STFT: (
        "with center=True torch reflect-pads the signal by n_fft / 2, and it always centres the "
        "window within n_fft; tf.signal.stft does neither"
    ),
    Op.WEIGHT_NORM: "under weight norm the kernel is g * v / |v|, not the stored direction v",
    Op.AVG_POOL: (
        "torch counts padding in an average unless count_include_pad=False, and SAME never does"
    ),
    Op.MAX_POOL: (
        "torch pads a maximum with -inf, and ceil_mode=True keeps a last, partial window, as "
        "padding='same' does where the window is as long as the stride"
    ),
}
# For torch's functions that have no `Op` to themselves.
_HINTS_BY_FUNCTION = {
    "pixel_unshuffle": (
        "torch writes the channels as (channel, row, column) and space_to_depth as (row, column, "
        "channel), so reorder the channels afterwards"
    ),
    "local_response_norm": "torch divides alpha by the window's size, and TensorFlow does not",
}
_HINTS_IN_THE_REFERENCE = {
    "flip": "the reference reverses an axis here, as from RGB to BGR colour channels",
}


def hints_for(branches: Branches) -> list[str]:
    if sum(len(branch.region.nodes) for branch in branches) > MOST_NODES:
        return []
    hints = (_hint(branch, node) for branch in branches for node in branch.region.nodes)
    return list(dict.fromkeys(hint for hint in hints if hint))


def _hint(branch: Branch, node: Node) -> str | None:
    if not node.name.islower():  # Only torch spells its operations in lower case.
        return None
    if branch.side == REFERENCE and node.name in _HINTS_IN_THE_REFERENCE:
        return _HINTS_IN_THE_REFERENCE[node.name]
    return _HINTS_BY_FUNCTION.get(node.name) or _HINTS.get(op_of(node.name))
