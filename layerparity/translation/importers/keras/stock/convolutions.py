"""Convolutions, pooling and upsampling."""

from typing import Any

import numpy as np

from layerparity.translation.importers.keras.calls import NotDescribed
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.importers.keras.stock.table import Stock, reads
from layerparity.translation.importers.keras.windows import (
    Window,
    convolved,
    pooled,
    with_channels_first,
)
from layerparity.translation.ir.program import Value
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.backends.tensorflow_keras.libraries import classes
from parity_core.vocabulary import Op


def _window(layer: Any, size: Any) -> Window:
    """A setting may be one number for all axes."""
    size, strides = np.ravel(size).tolist(), np.ravel(layer.strides).tolist()
    dilations = np.ravel(getattr(layer, "dilation_rate", 1)).tolist()
    strides, dilations = ((each * len(size))[: len(size)] for each in (strides, dilations))
    return Window(size, strides, dilations, layer.padding, layer.data_format == "channels_last")


def _channels(x: Value, window: Window) -> int:
    return (x.shape or ())[-1 if window.channels_last else 1]


@reads("Conv{}DTranspose")
def _conv_transpose(stock: Stock, inputs: Any, **_: Any) -> Value:
    """The result is as long as torch's with no padding, less a number that never varies."""
    steps, part, x = stock.call.steps, stock.part(), stock.call.tensor(inputs)
    window = _window(stock.layer, stock.layer.kernel_size)

    def through(x: Value, like: Value) -> Value:
        sizes = zip(
            (x.shape or ())[2:], (like.shape or ())[2:], window.strides, window.reaches, strict=True
        )
        cuts = [(given - 1) * stride + reach - made for given, made, stride, reach in sizes]
        starts = [max(cut, 0) // 2 if window.padding == "same" else 0 for cut in cuts]
        # torch cuts as much at the end as at the start.
        spare = [cut - 2 * start for cut, start in zip(cuts, starts, strict=True)]
        settings = window.settings([(start, start) for start in starts]) | stock.weights(
            part, "kernel", "bias"
        )
        longer = [max(-each, 0) for each in spare]
        y = stock.add(
            Op.CONV_TRANSPOSE, like, part, x=x, **settings, groups=1, output_padding=longer
        )
        indices = [slice(None, -each if each > 0 else None) for each in [0, 0, *spare]]
        return steps.add(Op.INDEX, like, x=y, indices=indices) if max(spare) > 0 else y

    return with_channels_first(
        steps, x, stock.call.result, -1 if window.channels_last else 1, through
    )


@reads("SeparableConv{}D")
def _separable(stock: Stock, inputs: Any, **_: Any) -> Value:
    steps, x, like = stock.call.steps, stock.call.tensor(inputs), stock.call.result
    window = _window(stock.layer, stock.layer.kernel_size)
    groups, ones = _channels(x, window), [1] * len(window.size)
    first, second = stock.part("depthwise", slice(1)), stock.part("pointwise", slice(1, 2))
    axis = like.rank - 1 if window.channels_last else 1
    between = resized(like, axis, groups * stock.layer.depth_multiplier, is_free=False)
    x = convolved(
        steps, x, between, window, first, groups=groups, **stock.weights(first, "kernel", "bias")
    )
    pointwise = Window(ones, ones, ones, "valid", window.channels_last)
    return convolved(
        steps, x, like, pointwise, second, groups=1, **stock.weights(second, "kernel", "bias")
    )


@reads("DepthwiseConv{}D", "Conv{}D")
def _conv(stock: Stock, inputs: Any, **_: Any) -> Value:
    """Keras 2 takes any number of axes before the window as the batch."""
    layer, steps, x, like = (
        stock.layer,
        stock.call.steps,
        stock.call.tensor(inputs),
        stock.call.result,
    )
    window, part = _window(layer, layer.kernel_size), stock.part()
    leading = x.rank - len(window.size) - 1
    batch = [steps.size(x, axis) for axis in range(leading)]
    x = steps.flattened(x, 0, leading)
    like = resized(
        rearranged(like, range(leading - 1, like.rank)), 0, (x.shape or ())[0], 0 in x.free
    )
    is_depthwise = isinstance(layer, classes("DepthwiseConv1D", "DepthwiseConv2D"))
    groups = _channels(x, window) if is_depthwise else layer.groups
    y = convolved(
        steps, x, like, window, part, groups=groups, **stock.weights(part, "kernel", "bias")
    )
    return y if leading == 1 else stock.call.gives(Op.UNFLATTEN, x=y, axis=0, sizes=batch)


@reads("MaxPooling{}D", "AveragePooling{}D")
def _pool(stock: Stock, inputs: Any, **_: Any) -> Value:
    layer, call = stock.layer, stock.call
    is_max = isinstance(layer, classes("MaxPooling1D", "MaxPooling2D", "MaxPooling3D"))
    op, window = Op.MAX_POOL if is_max else Op.AVG_POOL, _window(layer, layer.pool_size)
    return pooled(call.steps, op, call.tensor(inputs), call.result, window, stock.part())


@reads("UpSampling{}D")
def _upsampling(stock: Stock, inputs: Any, **_: Any) -> Value:
    layer, x = stock.layer, stock.call.tensor(inputs)
    modes = {"nearest": "nearest", "bilinear": "linear"}
    if (mode := modes.get(getattr(layer, "interpolation", "nearest"))) is None:
        raise NotDescribed
    first = 2 if getattr(layer, "data_format", "") == "channels_first" else 1
    return stock.call.gives(
        Op.RESIZE,
        x=x,
        axes=list(range(first, first + x.rank - 2)),
        sizes=[],
        factors=np.ravel(layer.size).tolist(),
        mode=mode,
        align_corners=False,
        exact_factors=False,
    )
