"""Keras's stock layers in neutral terms."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.backends.describing import Parts, fill_in, slots
from parity_core.backends.tensorflow_keras.libraries import classes, is_libraries_own
from parity_core.layers import Kind, Layer


def _as_grouped(kernel: Array) -> Array:
    return kernel.reshape(*kernel.shape[:-2], 1, -1)


def _linear(layer: Layer) -> Parts:
    return {"": slots(layer, kernel="kernel", bias="bias")}


def _depthwise(layer: Layer) -> Parts:
    kernel = slots(layer, _as_grouped, kernel="kernel") or slots(
        layer, _as_grouped, kernel="depthwise_kernel"
    )
    return {"": kernel + slots(layer, bias="bias")}


def _separable(layer: Layer) -> Parts:
    return {
        "depthwise": slots(layer, _as_grouped, kernel="depthwise_kernel"),
        "pointwise": slots(layer, kernel="pointwise_kernel", bias="bias"),
    }


def _as_matrix(summed: list[int], kernel: Array) -> Array:
    moved = np.moveaxis(kernel, summed, range(len(summed)))
    return moved.reshape(math.prod(moved.shape[: len(summed)]), -1)


def _einsum(layer: Layer) -> Parts:
    """Attention's projections are such layers."""
    operands, _, output = layer.native.equation.partition("->")
    summed = [axis for axis, letter in enumerate(operands.split(",")[1]) if letter not in output]
    kernel = slots(layer, partial(_as_matrix, summed), kernel="kernel")
    return {"": kernel + slots(layer, np.ravel, bias="bias")}


def _norm(layer: Layer) -> Parts:
    found = slots(layer, scale="gamma", offset="beta") + slots(layer, scale="scale")
    return {"": found + slots(layer, mean="moving_mean", variance="moving_variance")}


def _cell(layer: Layer) -> Parts:
    found = slots(layer, kernel="kernel", recurrent_kernel="recurrent_kernel")
    if layer.kind is Kind.GRU and layer.native.reset_after:
        found += slots(layer, itemgetter(0), bias="bias")
        return {"": found + slots(layer, itemgetter(1), recurrent_bias="bias")}
    return {"": found + slots(layer, bias="bias")}


def _of_each_rank(*names: str) -> tuple[str, ...]:
    return tuple(name.format(rank) for name in names for rank in (1, 2, 3))


# The first class that a layer is an instance of decides.
KINDS: list[tuple[tuple[str, ...], Kind, Callable[[Layer], Parts] | None]] = [
    (_of_each_rank("Conv{}DTranspose"), Kind.TRANSPOSED, _linear),
    (_of_each_rank("DepthwiseConv{}D"), Kind.LINEAR, _depthwise),
    (_of_each_rank("SeparableConv{}D"), Kind.LINEAR, _separable),
    (("Dense", *_of_each_rank("Conv{}D")), Kind.LINEAR, _linear),
    (("EinsumDense",), Kind.LINEAR, _einsum),
    (("BatchNormalization",), Kind.BATCH_NORM, _norm),
    (("GroupNormalization",), Kind.GROUP_NORM, _norm),
    (("LayerNormalization", "RMSNormalization"), Kind.LAYER_NORM, _norm),
    (("Embedding",), Kind.EMBEDDING, lambda layer: {"": slots(layer, table="embeddings")}),
    (("MultiHeadAttention", "GroupQueryAttention"), Kind.ATTENTION, None),
    (("LSTM", "LSTMCell"), Kind.LSTM, _cell),
    (("GRU", "GRUCell"), Kind.GRU, _cell),
    (("SimpleRNN", "SimpleRNNCell"), Kind.RNN, _cell),
    (_of_each_rank("MaxPooling{}D", "AveragePooling{}D"), Kind.POOLING, None),
    (("Dropout",), Kind.DROPOUT, None),
]
_NEUTRAL = (
    "epsilon",
    "momentum",
    "strides",
    "kernel_size",
    "dilation_rate",
    "num_heads",
    "rate",
    "reset_after",
    "recurrent_activation",
)
# Settings that play no part in what a built layer computes.
_IDLE = ("name", "trainable", "dtype", "seed", "data_format")
_IDLE_ENDINGS = ("_initializer", "_regularizer", "_constraint", "_config")


def describe(layer: Layer) -> None:
    native: Any = layer.native
    if isinstance(native, classes("Bidirectional")):
        layer.native = native.forward_layer
        describe(layer)
        layer.native = native
        return
    fill_in(layer, [(classes(*names), kind, parts) for names, kind, parts in KINDS])
    if not layer.is_stock:
        return
    stock = next(base for base in type(native).__mro__ if is_libraries_own(base))
    names = inspect.signature(vars(stock).get("__init__", stock)).parameters
    written: dict[str, Any] = {}
    for name in (n for n in names if n not in _IDLE and not n.endswith(_IDLE_ENDINGS)):
        value = getattr(native, name, getattr(native, f"_{name}", None))
        value = getattr(value, "__name__", value)
        value = tuple(value) if isinstance(value, list) else value
        if isinstance(value, bool | int | float | str | tuple):
            written[name] = value
    layer.written = written
    settings = {name: written[name] for name in _NEUTRAL if name in written}
    if layer.kind.is_recurrent:
        settings["activation"] = written.get("activation")
    if layer.kind is Kind.GROUP_NORM:
        settings["groups"] = written.get("groups")
    if layer.kind is Kind.POOLING:
        settings["kernel_size"] = written.get("pool_size")
    layer.settings = settings
    layer.stores_unbiased_variance = bool(getattr(native, "fused", False))
