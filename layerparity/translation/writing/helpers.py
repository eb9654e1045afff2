"""What Keras lacks. This is never imported: a translation gets the source of those it uses."""

import math
from typing import Any

from keras import layers, ops


def require(condition: Any, message: str) -> None:
    """Under tf.function, a size that is not known cannot be checked."""
    if condition is False:
        raise ValueError(message)


def flatten(x: Any, start: int, stop: int | None = None) -> Any:
    """Merge the axes from `start` up to `stop`."""
    shape = ops.shape(x)
    rest = shape[stop:] if stop else ()
    return ops.reshape(x, (*shape[:start], math.prod(shape[start:stop]), *rest))


def tile(x: Any, counts: Any) -> Any:
    """As ops.tile, which forgets the sizes that are known."""
    shape = [size * count for size, count in zip(ops.shape(x), counts, strict=True)]
    return ops.reshape(ops.tile(x, counts), shape)


def triangle(x: Any, diagonal: Any = 0) -> Any:
    """True on and below a diagonal of the last two axes."""
    rows, columns = ops.shape(x)[-2:]
    return ops.arange(columns) <= ops.expand_dims(ops.arange(rows), 1) + diagonal


def assigned(x: Any, index: Any, value: Any) -> Any:
    """A copy of `x` after `x[index] = value`."""
    shape = ops.shape(x)
    places = ops.reshape(ops.arange(math.prod(shape)), shape)[index]
    values = ops.broadcast_to(ops.cast(value, x.dtype), ops.shape(places))
    flat = [ops.reshape(each, (-1,)) for each in (x, places, values)]
    return ops.reshape(ops.scatter_update(flat[0], ops.expand_dims(flat[1], 1), flat[2]), shape)


def windows(x: Any, size: Any, step: Any, axis: int) -> Any:
    """Sliding windows along `axis`, which becomes two axes."""
    starts = ops.arange((ops.shape(x)[axis] - size) // step + 1) * step
    return ops.take(x, ops.expand_dims(starts, 1) + ops.arange(size), axis=axis)


def attention_weights(
    query: Any, key: Any, mask: Any = None, scale: Any = None, causal: bool = False
) -> Any:
    """A mask is True where a key is seen, or holds what to add to the scores."""
    scores = query @ ops.swapaxes(key, -1, -2) * (scale or query.shape[-1] ** -0.5)
    mask = triangle(scores) if causal else mask
    if mask is None:
        return ops.softmax(scores)
    if mask.dtype == "bool":
        return ops.where(mask, ops.softmax(ops.where(mask, scores, -1e30)), 0.0)
    return ops.softmax(scores + mask)


def resized(x: Any, size: Any, axis: int, linear: bool = False, corners: bool = False) -> Any:
    """Along one axis, by torch's rules for the nearest value and for a linear blend."""
    old, steps = ops.shape(x)[axis], ops.arange(size)
    if not linear:
        return ops.take(x, steps * old // size, axis=axis)
    old, new, steps = (ops.cast(each, "float32") for each in (old, size, steps))
    if corners:
        places = steps * ((old - 1) / ops.maximum(new - 1, 1))
    else:
        places = ops.maximum((steps + 0.5) * (old / new) - 0.5, 0)
    below = ops.floor(places)
    ends = (below, ops.minimum(below + 1, old - 1))
    low, high = (ops.take(x, ops.cast(end, "int32"), axis=axis) for end in ends)
    share = ops.reshape(places - below, (-1,) + (1,) * (len(x.shape) - axis - 1))
    return low * (1 - share) + high * share


def binned_mean(x: Any, count: int, axis: int) -> Any:
    """The means of `count` bins along one axis, as torch's adaptive pooling takes them."""
    size, bins = ops.shape(x)[axis], ops.expand_dims(ops.arange(count), 0)
    places = ops.expand_dims(ops.arange(size), 1)
    inside = (places >= bins * size // count) & (places * count < (bins + 1) * size)
    shares = ops.cast(inside, "float32")
    return ops.swapaxes(ops.swapaxes(x, axis, -1) @ (shares / ops.sum(shares, 0)), axis, -1)


class PaddedEmbedding(layers.Embedding):
    """The row of `padding_id` does not train."""

    def __init__(self, input_dim: int, output_dim: int, padding_id: int, **kwargs: Any) -> None:
        super().__init__(input_dim, output_dim, **kwargs)
        self.padding_id = padding_id

    def call(self, ids: Any) -> Any:
        rows = super().call(ids)
        is_padding = ops.expand_dims(ids == self.padding_id, -1)
        return ops.where(is_padding, ops.stop_gradient(rows), rows)
