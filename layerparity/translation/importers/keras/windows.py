"""Keras's windows in the vocabulary's terms: the channels first, and padding that is spelled out.

The layout pass takes out each pair of transpositions that this leaves between two layers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from layerparity.translation.importers.keras.steps import Steps, resized
from layerparity.translation.ir.program import StockLayer, Value
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.vocabulary import Op

Widths = list[tuple[int, int]]


@dataclass(frozen=True)
class Window:
    """`padding` is "valid", "same", "causal", or the widths."""

    size: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: str | Widths
    channels_last: bool

    @property
    def reaches(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.size, self.dilations, strict=True)]

    def settings(self, padding: Widths) -> dict[str, Any]:
        given = {"strides": [*self.strides], "dilations": [*self.dilations]}
        return given | {"padding": padding, "channels_last": False}


def with_channels_first(
    steps: Steps, x: Value, like: Value, axis: int, through: Callable[[Value, Value], Value]
) -> Value:
    """`through` gets `x` with this axis second, and what its result is like in that order."""
    order = [0, axis % x.rank, *(each for each in range(1, x.rank) if each != axis % x.rank)]
    result = through(steps.permuted(x, order), rearranged(like, order))
    return steps.permuted(result, [order.index(each) for each in range(x.rank)])


def convolved(
    steps: Steps,
    x: Value,
    like: Value,
    window: Window,
    layer: StockLayer | None = None,
    **weights: Any,
) -> Value:
    x, window = _with_its_padding_taken_in(steps, x, window)

    def through(x: Value, like: Value) -> Value:
        x, padding = _padded(steps, x, window, 0.0)
        step = steps.step(
            Op.CONV, [like], x=x, **weights, **window.settings(padding), padding_mode="constant"
        )
        step.layer = layer
        return step.outputs[0]

    return with_channels_first(steps, x, like, -1 if window.channels_last else 1, through)


def pooled(
    steps: Steps, op: Op, x: Value, like: Value, window: Window, layer: StockLayer | None = None
) -> Value:
    """TensorFlow leaves the padding out of an average."""

    def pool(x: Value, like: Value) -> tuple[Value, bool]:
        padded, padding = _padded(steps, x, window, -math.inf if op is Op.MAX_POOL else 0.0)
        counting = {"counts_padding": False} if op is Op.AVG_POOL else {}
        settings = window.settings(padding) | counting
        step = steps.step(op, [like], x=padded, size=[*window.size], ceil_mode=False, **settings)
        step.layer = layer
        return step.outputs[0], padded is not x

    def through(x: Value, like: Value) -> Value:
        result, has_counted_padding = pool(x, like)
        if op is Op.MAX_POOL or not has_counted_padding:
            return result
        real, _ = pool(steps.add(Op.FULL_LIKE, x, x=x, value=1), like)
        return steps.add(Op.DIV, like, x=result, y=real)

    return with_channels_first(steps, x, like, -1 if window.channels_last else 1, through)


def _with_its_padding_taken_in(steps: Steps, x: Value, window: Window) -> tuple[Value, Window]:
    """Keras has no `padding=1`, so its users put a `ZeroPadding2D` before the convolution."""
    pad = x.step
    if window.padding != "valid" or not pad or pad.op is not Op.PAD or pad.scope is not steps.scope:
        return x, window
    batch, *widths = pad.arguments["widths"]
    channels = widths.pop(-1 if window.channels_last else 0)
    is_even = all(type(before) is int and before == after for before, after in widths)
    is_of_zeros = (pad.arguments["mode"], pad.arguments["value"]) == ("constant", 0)
    if not (is_even and is_of_zeros and batch == channels == (0, 0)):
        return x, window
    return pad.arguments["x"], Window(
        window.size, window.strides, window.dilations, widths, window.channels_last
    )


def _padded(steps: Steps, x: Value, window: Window, value: float) -> tuple[Value, Widths]:
    """And the padding that is left to the layer, which is the same at both ends."""
    widths, none = _widths(x, window), [(0, 0)] * len(window.size)
    if widths is None:
        sizes = {"size": window.reaches, "strides": [*window.strides]}
        return steps.add(Op.SAME_PAD, x, x=x, **sizes, value=value, channels_last=False), none
    if all(before == after for before, after in widths):
        return x, widths
    like = x
    for axis, ends in enumerate(widths, 2):
        like = resized(like, axis, (x.shape or ())[axis] + sum(ends), axis in x.free)
    return steps.add(
        Op.PAD, like, x=x, widths=[(0, 0), (0, 0), *widths], mode="constant", value=value
    ), none


def _widths(x: Value, window: Window) -> Widths | None:
    """None if they depend on a size that is free."""
    if not isinstance(window.padding, str):
        return window.padding
    if window.padding != "same":
        return [((reach - 1) * (window.padding == "causal"), 0) for reach in window.reaches]
    widths = []
    for axis, (reach, stride) in enumerate(zip(window.reaches, window.strides, strict=True), 2):
        if axis in x.free and min(reach, stride) > 1:
            return None
        total = max(reach - 1 - ((x.shape or ())[axis] - 1) % stride, 0)
        widths.append((total // 2, total - total // 2))
    return widths
