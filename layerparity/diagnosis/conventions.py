"""Operations that the two frameworks define differently. Each hint is a fact of their manuals."""

from collections.abc import Iterator

from layerparity.diagnosis.findings import Branches

_HINTS = {
    "interpolate": (
        "tf.image.resize and Keras use half-pixel centres, as torch does with align_corners=False "
        "or 'nearest-exact'; for align_corners=True or torch's 'nearest', use "
        "tf.compat.v1.image.resize_bilinear or resize_nearest_neighbor"
    ),
    "pixel_shuffle": (
        "torch reads the channels as (channel, row, column) and depth_to_space as (row, column, "
        "channel), so reorder the channels first"
    ),
    "pixel_unshuffle": (
        "torch writes the channels as (channel, row, column) and space_to_depth as (row, column, "
        "channel), so reorder the channels afterwards"
    ),
    "local_response_norm": "torch divides alpha by the window's size, and TensorFlow does not",
    "stft": (
        "with center=True torch reflect-pads the signal by n_fft / 2, and it always centres the "
        "window within n_fft; tf.signal.stft does neither"
    ),
    "_weight_norm": "under weight norm the kernel is g * v / |v|, not the stored direction v",
    "flip": "the reference reverses an axis here, as from RGB to BGR colour channels",
    **dict.fromkeys(
        ("avg_pool1d", "avg_pool2d", "avg_pool3d"),
        "torch counts padding in an average unless count_include_pad=False, and SAME never does",
    ),
    **dict.fromkeys(
        ("max_pool1d", "max_pool2d", "max_pool3d"),
        "torch pads a maximum with -inf, and ceil_mode=True keeps a last, partial window, as "
        "padding='same' does where the window is as long as the stride",
    ),
}


def hints_for(branches: Branches) -> Iterator[str]:
    nodes = [node for branch in branches for node in branch.region.nodes]
    if len(nodes) <= 60:
        names = dict.fromkeys(
            node.name for node in nodes if node.name != "flip" or node in branches[0].region.nodes
        )
        yield from (_HINTS[name] for name in names if name in _HINTS)
