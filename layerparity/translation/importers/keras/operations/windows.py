"""Convolution, pooling and resizing on plain weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from layerparity.translation.importers.keras.calls import Call, NotDescribed
from layerparity.translation.importers.keras.operations.table import reads
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.importers.keras.windows import Window, convolved, pooled
from layerparity.translation.ir.program import Value
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.vocabulary import Op


def _window(
    size: Sequence[int], data_format: str, padding: str, strides: list[int], **given: Any
) -> Window:
    """A node has each setting for the batch and the channels too."""
    channels_last = data_format.endswith("C")
    own = slice(1, -1) if channels_last else slice(2, None)
    widths: Any = padding.lower()
    if padding == "EXPLICIT":
        flat = given["explicit_paddings"]
        widths = list(zip(flat[::2], flat[1::2], strict=True))[own]
    dilations = given.get("dilations", [1] * len(strides))
    return Window(
        size if len(size) < len(strides) else size[own],
        strides[own],
        dilations[own],
        widths,
        channels_last,
    )


@reads("Conv2D", "Conv3D")
def _conv(call: Call, given: Any, weights: Any, **settings: Any) -> Value:
    x, kernel = call.tensor(given), call.tensor(weights)
    *size, inputs, _outputs = kernel.shape or ()
    window = _window(size, **settings)
    groups = (x.shape or ())[-1 if window.channels_last else 1] // inputs
    kernel = call.steps.permuted(kernel, [kernel.rank - 1, kernel.rank - 2, *range(len(size))])
    return convolved(call.steps, x, call.result, window, kernel=kernel, bias=None, groups=groups)


@reads("DepthwiseConv2dNative")
def _depthwise(call: Call, x: Any, weights: Any, **settings: Any) -> Value:
    steps, kernel = call.steps, call.tensor(weights)
    *size, groups, _multiplier = kernel.shape or ()
    kernel = steps.unsqueezed(steps.permuted(steps.flattened(kernel, 2, 4), [2, 0, 1]), [1])
    window = _window(size, **settings)
    return convolved(
        steps, call.tensor(x), call.result, window, kernel=kernel, bias=None, groups=groups
    )


@reads("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def _pool(call: Call, x: Any, ksize: list[int], **settings: Any) -> Value:
    window = _window(ksize, **settings)
    if math.prod(ksize) != math.prod(window.size) or math.prod(settings["strides"]) != math.prod(
        window.strides
    ):
        raise NotDescribed("across the batch or the channels")
    op = Op.MAX_POOL if "Max" in call.steps.spelling else Op.AVG_POOL
    return pooled(call.steps, op, call.tensor(x), call.result, window)


@reads("ResizeBilinear", "ResizeNearestNeighbor")
def _resize(
    call: Call, x: Any, size: Any, align_corners: bool, half_pixel_centers: bool, **_: Any
) -> Value:
    is_linear = call.steps.spelling == "ResizeBilinear"
    if (is_linear and not (half_pixel_centers or align_corners)) or (
        align_corners and not is_linear
    ):
        raise NotDescribed("as TensorFlow 1 places its samples")
    image = call.tensor(x)
    if image.dtype != call.result.dtype:
        image = call.steps.add(Op.CAST, replace(image, dtype=call.result.dtype), x=image)
    return call.gives(
        Op.RESIZE,
        x=image,
        axes=[1, 2],
        sizes=call.numbers(size),
        factors=[],
        mode="linear" if is_linear else "nearest-exact" if half_pixel_centers else "nearest",
        align_corners=align_corners,
        exact_factors=False,
    )


@reads("ExtractImagePatches")
def _patches(
    call: Call,
    given: Any,
    ksizes: list[int],
    strides: list[int],
    rates: list[int],
    padding: str,
    **_: Any,
) -> Value:
    if padding != "VALID" or set(rates) != {1}:
        raise NotDescribed("with padding or dilation")
    steps, x = call.steps, call.tensor(given)
    for axis in (1, 2):
        like = resized(rearranged(x, [*range(x.rank), None]), x.rank, ksizes[axis], is_free=False)
        like = resized(like, axis, (call.result.shape or ())[axis], axis in x.free)
        x = steps.add(Op.WINDOWS, like, x=x, axis=axis, size=ksizes[axis], step=strides[axis])
    return steps.flattened(steps.permuted(x, [0, 1, 2, 4, 5, 3]), 3, 6)
