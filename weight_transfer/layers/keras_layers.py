"""Where the layers of Keras 3 and tf_keras keep their weights."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from einops import rearrange

from weight_transfer.layers.unit import Parts, slots
from weight_transfer.running.frameworks import Array, library_classes


def _as_grouped(kernel: Array) -> Array:
    return rearrange(kernel, "... channels multiplier -> ... 1 (channels multiplier)")


def _linear(layer: Any, kind: str = "linear") -> Parts:
    return [("", kind, slots(layer, kernel="kernel", bias="bias"))]


def _depthwise(layer: Any) -> Parts:
    name = "depthwise_kernel" if hasattr(layer, "depthwise_kernel") else "kernel"
    return [("", "linear", slots(layer, _as_grouped, kernel=name) + slots(layer, bias="bias"))]


def _separable(layer: Any) -> Parts:
    return [
        ("depthwise", "linear", slots(layer, _as_grouped, kernel="depthwise_kernel")),
        ("pointwise", "linear", slots(layer, kernel="pointwise_kernel", bias="bias")),
    ]


def _norm(layer: Any, kind: str) -> Parts:
    found = slots(layer, scale="gamma", offset="beta") + slots(layer, scale="scale")
    return [("", kind, found + slots(layer, mean="moving_mean", variance="moving_variance"))]


def _cell(cell: Any, kind: str) -> Parts:
    found = slots(cell, kernel="kernel", recurrent_kernel="recurrent_kernel")
    if kind == "GRU" and cell.reset_after:
        found += slots(cell, itemgetter(0), bias="bias")
        return [("", kind, found + slots(cell, itemgetter(1), recurrent_bias="bias"))]
    return [("", kind, found + slots(cell, bias="bias"))]


def _recurrent(layer: Any) -> Parts:
    cells = getattr(layer.cell, "cells", [layer.cell])
    return [
        (f"l{index}" if len(cells) > 1 else "", kind, found)
        for index, cell in enumerate(cells)
        for name in library_classes(cell)[:1]
        if name in KERAS_LAYERS
        for _, kind, found in KERAS_LAYERS[name](cell)
    ]


def _attention(layer: Any) -> Parts:
    parts: Parts = []
    for name in ("query", "key", "value", "output"):
        dense = getattr(layer, f"_{name}_dense")
        merged = "heads size out -> (heads size) out" if name == "output" else "i h s -> i (h s)"
        found = slots(dense, partial(rearrange, pattern=merged), kernel="kernel")
        parts.append((name, "linear", found + slots(dense, np.ravel, bias="bias")))
    return parts


# By class name. The first class in a layer's ancestry that is listed here decides.
KERAS_LAYERS: dict[str, Callable[[Any], Parts]] = {
    "Dense": _linear,
    "BatchNormalization": partial(_norm, kind="batch norm"),
    "GroupNormalization": partial(_norm, kind="group norm"),
    "LayerNormalization": partial(_norm, kind="layer norm"),
    "RMSNormalization": partial(_norm, kind="layer norm"),
    "Embedding": lambda layer: [("", "embedding", slots(layer, table="embeddings"))],
    "MultiHeadAttention": _attention,
    "RNN": _recurrent,
    "LSTMCell": partial(_cell, kind="LSTM"),
    "GRUCell": partial(_cell, kind="GRU"),
    "SimpleRNNCell": partial(_cell, kind="RNN"),
    **{
        name.format(rank): parts
        for rank in (1, 2, 3)
        for name, parts in (
            ("Conv{}D", _linear),
            ("Conv{}DTranspose", partial(_linear, kind="transposed convolution")),
            ("DepthwiseConv{}D", _depthwise),
            ("SeparableConv{}D", _separable),
        )
    },
}
