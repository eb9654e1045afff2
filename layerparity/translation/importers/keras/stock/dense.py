"""Dense layers, tables, norms and dropout."""

import math
from typing import Any

import numpy as np

from layerparity.translation.importers.keras.calls import NotDescribed
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.importers.keras.stock.table import Stock, reads
from layerparity.translation.importers.keras.windows import (
    with_channels_first,
)
from layerparity.translation.ir.program import Value
from parity_core.backends.tensorflow_keras.libraries import classes
from parity_core.vocabulary import Op


@reads("Dense")
def _dense(stock: Stock, inputs: Any, **_: Any) -> Value:
    part, call = stock.part(), stock.call
    weights = stock.weights(part, "kernel", "bias")
    return stock.add(Op.LINEAR, call.result, part, x=call.tensor(inputs), **weights)


@reads("EinsumDense")
def _einsum_dense(stock: Stock, inputs: Any, **_: Any) -> Value:
    """Mostly it is a dense layer whose inputs or outputs have several axes, as in attention."""
    layer, call, steps = stock.layer, stock.call, stock.call.steps
    given, of_kernel, made = layer.equation.replace(" ", "").replace("->", ",").split(",")
    summed = "".join(letter for letter in of_kernel if letter not in made)
    new = "".join(letter for letter in of_kernel if letter in made)
    is_dense = (
        summed and new and given.endswith(summed) and made == given.removesuffix(summed) + new
    )
    if not is_dense or sorted(layer.bias_axes or new) != sorted(new):
        raise NotDescribed
    x, part, last = call.tensor(inputs), stock.part(), call.result.rank - len(new)
    call.result.free &= frozenset(range(last))
    x, sizes = steps.flattened(x, last, x.rank), (call.result.shape or ())[last:]
    like = resized(x, last, math.prod(sizes), is_free=False)
    y = stock.add(Op.LINEAR, like, part, x=x, **stock.weights(part, "kernel", "bias"))
    return y if len(new) == 1 else call.gives(Op.UNFLATTEN, x=y, axis=last, sizes=list(sizes))


@reads("Embedding")
def _embedding(stock: Stock, inputs: Any, **_: Any) -> Value:
    part, call = stock.part(), stock.call
    table = stock.weights(part, "table")
    return stock.add(
        Op.EMBEDDING, call.result, part, x=call.tensor(inputs), **table, padding_id=None
    )


def _axes_of(layer: Any, rank: int) -> list[int]:
    return sorted(axis % rank for axis in np.ravel(layer.axis).tolist())


@reads("LayerNormalization", "RMSNormalization")
def _layer_norm(stock: Stock, inputs: Any, **_: Any) -> Value:
    layer, steps, x = stock.layer, stock.call.steps, stock.call.tensor(inputs)
    axes, is_rms = _axes_of(layer, x.rank), isinstance(layer, classes("RMSNormalization"))
    if getattr(layer, "rms_scaling", False) or not x.free.isdisjoint(axes) or (is_rms and axes[1:]):
        raise NotDescribed
    order, part = [*(each for each in range(x.rank) if each not in axes), *axes], stock.part()
    settings = stock.weights(part, "scale", "offset") | {"epsilon": float(layer.epsilon)}
    x = steps.permuted(x, order)
    y = stock.add(
        Op.RMS_NORM if is_rms else Op.LAYER_NORM, x, part, x=x, rank=len(axes), **settings
    )
    return steps.permuted(y, [order.index(each) for each in range(x.rank)])


def _norm_of_channels(
    stock: Stock, op: Op, inputs: Any, roles: list[str], **settings: Any
) -> Value:
    x = stock.call.tensor(inputs)
    axes, part = _axes_of(stock.layer, x.rank), stock.part()
    if len(axes) > 1 or axes == [0] or x.rank > 5:
        raise NotDescribed
    settings |= stock.weights(part, *roles) | {"epsilon": float(stock.layer.epsilon)}

    def through(x: Value, like: Value) -> Value:
        return stock.add(op, like, part, x=x, **settings, channels_last=False)

    # Not as the graph has its result, which may have lost the number of channels.
    return with_channels_first(stock.call.steps, x, x, axes[0], through)


@reads("BatchNormalization")
def _batch_norm(stock: Stock, inputs: Any, mask: Any = None, **_: Any) -> Value:
    """A frozen one keeps to its stored statistics."""
    layer = stock.layer
    momentum = stock.in_training_only(float(layer.momentum), None) if layer.trainable else None
    is_masked = mask is not None and not getattr(layer, "fused", False)
    if stock.trains and layer.trainable and (is_masked or getattr(layer, "renorm", False)):
        stock.call.steps.refuse("has a batch norm with a mask or with renorm")
    roles = ["mean", "variance", "scale", "offset"]
    return _norm_of_channels(stock, Op.BATCH_NORM, inputs, roles, momentum=momentum)


@reads("GroupNormalization")
def _group_norm(stock: Stock, inputs: Any, mask: Any = None, **_: Any) -> Value:
    if mask is not None:
        raise NotDescribed
    return _norm_of_channels(
        stock, Op.GROUP_NORM, inputs, ["scale", "offset"], groups=stock.layer.groups
    )


@reads("SpatialDropout{}D")
def _channel_dropout(stock: Stock, inputs: Any, **_: Any) -> Value:
    layer, x, part = stock.layer, stock.call.tensor(inputs), stock.part()
    rate = stock.in_training_only(float(layer.rate), 0.0)
    axis = 1 if getattr(layer, "data_format", "") == "channels_first" else -1

    def through(x: Value, like: Value) -> Value:
        return stock.add(Op.CHANNEL_DROPOUT, like, part, x=x, rate=rate, channels_last=False)

    return with_channels_first(stock.call.steps, x, x, axis, through)


@reads("Dropout")
def _dropout(stock: Stock, inputs: Any, **_: Any) -> Value:
    layer, x = stock.layer, stock.call.tensor(inputs)
    rate, sizes = stock.in_training_only(float(layer.rate), 0.0), layer.noise_shape
    if not isinstance(sizes, list | tuple) or (1 not in sizes and len(sizes) == x.rank):
        return stock.add(Op.DROPOUT, x, stock.part(), x=x, rate=rate)
    axes = [x.rank - len(sizes) + axis for axis, size in enumerate(sizes) if size != 1]
    return stock.add(Op.SHARED_DROPOUT, x, stock.part(), x=x, axes=axes, rate=rate)
