"""What Keras lacks. This is never imported: a translation gets the source of those it uses."""

import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import initializers, layers, ops

INPUTS: list[Any] = []  # Each translation has its own.


def require(condition: Any, message: str) -> None:
    if ops.is_tensor(condition):
        import tensorflow as tf  # Keras has no way to raise from within a graph.

        tf.debugging.Assert(condition, [message])
    elif not condition:
        raise ValueError(message)


def checked_inputs(*given: Any) -> Any:
    """`fit` and `predict` give all inputs as the first: in a tuple, or by their names."""
    if isinstance(given[0], dict):
        given = tuple(given[0][spec.name] for spec in INPUTS)
    elif isinstance(given[0], (list, tuple)):
        given = tuple(given[0])
    for x, spec in zip(given, INPUTS, strict=True):
        message = f"{spec.name} must have the shape {spec.shape}, as it was translated"
        require(x is not None and len(x.shape) == len(spec.shape), message)
        for size, wanted in zip(ops.shape(x), spec.shape, strict=True):
            require(wanted is None or size == wanted, message)
    return given


def refuse_training(training: Any, message: str) -> None:
    if training:
        raise NotImplementedError(message)


def as_int32(x: Any) -> Any:
    narrow = ops.cast(x, "int32")
    require(ops.all(ops.cast(narrow, x.dtype) == x), "an integer does not fit in int32")
    return narrow


def loop(step: Any, count: Any, states: Any = (), axes: Any = ()) -> Any:
    """`step(index, *states)` gives the new states, and then a piece for each of `axes`.

    The loop gives the last states, and then those pieces joined along their axes.
    """
    kept, first = len(states), step(0, *states)
    if ops.is_tensor(count):
        return loop_in_a_graph(step, count, first[:kept], first[kept:], axes)
    rounds = [first]
    for index in range(1, count):
        rounds.append(step(index, *rounds[-1][:kept]))
    pieces = zip(*(each[kept:] for each in rounds), strict=True)
    return (*rounds[-1][:kept], *map(ops.concatenate, map(list, pieces), axes))


def loop_in_a_graph(step: Any, count: Any, states: Any, pieces: Any, axes: Any) -> Any:
    """The rounds after the first. Keras's own loops cannot gather pieces of unequal sizes."""
    import tensorflow as tf

    def with_pieces(arrays: Any, index: Any, new: Any) -> Any:
        moved = zip(arrays, map(ops.moveaxis, new, axes, [0] * len(axes)), strict=True)
        return [array.write(index, piece) for array, piece in moved]

    def body(index: Any, states: Any, arrays: Any) -> Any:
        results = list(step(index, *states))
        kept = len(states)
        return index + 1, results[:kept], with_pieces(arrays, index, results[kept:])

    states = [ops.convert_to_tensor(state) for state in states]
    arrays = [tf.TensorArray(x.dtype, count, infer_shape=False) for x in pieces]
    # A state may grow, as a cache does, along any axis but its last.
    shapes = [tf.TensorShape([None] * (x.ndim - 1) + list(x.shape[-1:])) for x in states]
    _, states, arrays = tf.while_loop(
        lambda index, *_: index < count,
        body,
        (tf.constant(1), states, with_pieces(arrays, 0, pieces)),
        (tf.TensorShape([]), shapes, [tf.TensorShape(None)] * len(arrays)),
    )
    for array, piece, axis in zip(arrays, pieces, axes, strict=True):
        others = piece.shape[:axis] + piece.shape[axis + 1 :]
        whole = tf.ensure_shape(array.concat(), [None, *others])
        states.append(ops.moveaxis(whole, 0, axis))
    return states


def normal(deviation: float) -> Any:
    return initializers.RandomNormal(stddev=deviation)


def fan_in_uniform(shape: Any, dtype: Any = None) -> Any:
    """How torch starts a kernel."""
    return initializers.VarianceScaling(1 / 3, "fan_in", "uniform")(shape, dtype)


def fan_out_normal(shape: Any, dtype: Any = None) -> Any:
    return initializers.VarianceScaling(2, "fan_out", "untruncated_normal")(shape, dtype)


def depthwise_uniform(shape: Any, dtype: Any = None) -> Any:
    """How torch starts a depthwise kernel. Keras counts all channels into its fan."""
    return initializers.VarianceScaling(shape[-2] / 3, "fan_in", "uniform")(shape, dtype)


def depthwise_normal(shape: Any, dtype: Any = None) -> Any:
    return initializers.VarianceScaling(2 * shape[-2], "fan_in", "untruncated_normal")(shape, dtype)


def stored_table(name: str) -> Any:
    """An initializer that gives one of the original's constant tables."""
    with np.load(Path(__file__).with_name("tables.npz")) as tables:
        values = tables[name]
    return lambda shape, dtype=None: ops.reshape(values.astype(dtype), shape)


def set_tables(model: Any) -> None:
    """Those that differ from layer to layer are stored under their paths."""
    with np.load(Path(__file__).with_name("tables.npz")) as tables:
        for path in (name for name in tables if name.startswith("model.")):
            found = model
            for part in path.split(".")[1:]:
                found = found[int(part)] if part.isdigit() else getattr(found, part)
            found.assign(tables[path].astype(found.dtype))


class WeightsByName:
    """Keras stores a layer's own weights by their order, which freezing one would change."""

    def own_weights(self) -> Any:
        return {n: x for n, x in vars(self).items() if isinstance(x, keras.Variable)}

    def save_own_variables(self, store: Any) -> None:
        for name, weight in self.own_weights().items():
            store[name] = weight

    def load_own_variables(self, store: Any) -> None:
        for name, weight in self.own_weights().items():
            weight.assign(store[name])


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


def root(x: Any) -> Any:
    """A square root whose gradient at 0 is 0, as that of torch's norms is."""
    return ops.where(x == 0, 0.0, ops.sqrt(ops.where(x == 0, 1.0, x)))


def weight_norm(direction: Any, length: Any, axes: Any) -> Any:
    return direction * (length * ops.rsqrt(ops.sum(ops.square(direction), axes, keepdims=True)))


def flat_places(x: Any) -> Any:
    """For each element, its place in the flattened tensor."""
    return ops.reshape(ops.arange(math.prod(ops.shape(x))), ops.shape(x))


def put(x: Any, places: Any, value: Any, add: bool = False) -> Any:
    """A copy of `x` with `value` at these flat places, or added there."""
    values = ops.broadcast_to(ops.cast(value, x.dtype), ops.shape(places))
    flat, updates = (
        ops.reshape(x, (-1,)),
        (ops.reshape(places, (-1, 1)), ops.reshape(values, (-1,))),
    )
    flat = (
        flat + ops.scatter(*updates, ops.shape(flat)) if add else ops.scatter_update(flat, *updates)
    )
    return ops.reshape(flat, ops.shape(x))


def assigned(x: Any, index: Any, value: Any) -> Any:
    """A copy of `x` after `x[index] = value`."""
    return put(x, flat_places(x)[index], value)


def scattered(x: Any, index: Any, value: Any, axis: int, add: bool = False) -> Any:
    """The reverse of ops.take_along_axis."""
    return put(x, ops.take_along_axis(flat_places(x), index, axis), value, add)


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
    sees_any = ops.any(mask != -math.inf, axis=-1, keepdims=True)
    return ops.where(sees_any, ops.softmax(ops.where(sees_any, scores + mask, 0.0)), 0.0)


def nearest(x: Any, size: Any, axis: int, factor: Any = None, exact: bool = False) -> Any:
    """Resize one axis, by torch's rule for the nearest value."""
    old, steps = ops.shape(x)[axis], ops.arange(size) * 2 + exact
    if factor is None:
        return ops.take(x, steps * old // (2 * size), axis=axis)
    return ops.take(x, ops.cast(ops.cast(steps, "float32") * (0.5 / factor), "int32"), axis=axis)


def resized(
    x: Any, size: Any, axis: int, factor: Any = None, corners: bool = False, cubic: bool = False
) -> Any:
    """Along one axis, by torch's rules for a linear or a cubic blend."""
    old, new, steps = (ops.cast(n, "float32") for n in (ops.shape(x)[axis], size, ops.arange(size)))
    if corners:
        places = steps * ((old - 1) / ops.maximum(new - 1, 1))
    else:
        places = (steps + 0.5) * (1 / factor if factor else old / new) - 0.5
    total = 0
    for offset in (-1, 0, 1, 2) if cubic else (0, 1):
        source = ops.floor(places) + offset
        far = ops.reshape(ops.abs(places - source), (-1,) + (1,) * (len(x.shape) - axis - 1))
        share = 1 - far
        if cubic and offset in (0, 1):
            share = (1.25 * far - 2.25) * far * far + 1
        elif cubic:
            share = ((-0.75 * far + 3.75) * far - 6) * far + 3
        total += share * ops.take(x, ops.cast(ops.clip(source, 0, old - 1), "int32"), axis=axis)
    return total


def sampled(
    x: Any, grid: Any, corners: bool = False, border: bool = False, snap: bool = False
) -> Any:
    """Images at the points of a grid, from -1 to 1, as torch's grid_sample blends them."""
    batch, height, width, depth = ops.shape(x)
    neighbours = []
    for places, size in ((grid[..., 1], height), (grid[..., 0], width)):
        last = ops.cast(size - 1, "float32")
        places = (places + 1) / 2 * last if corners else ((places + 1) * (last + 1) - 1) / 2
        places = ops.clip(places, 0, last) if border else places
        places = ops.round(places) if snap else places
        low = ops.floor(places)
        neighbours.append(
            [
                (
                    ops.cast(ops.clip(at, 0, last), "int32"),
                    ops.where((at >= 0) & (at <= last), share, 0),
                )
                for at, share in ((low, low + 1 - places), (low + 1, places - low))
            ]
        )
    pixels, starts = (
        ops.reshape(x, (-1, depth)),
        ops.reshape(ops.arange(batch), (-1, 1, 1)) * height,
    )
    return sum(
        ops.take(pixels, (starts + row) * width + column, axis=0)
        * ops.expand_dims(down * across, -1)
        for row, down in neighbours[0]
        for column, across in neighbours[1]
    )


def grouped_matmul(x: Any, matrices: Any, ends: Any) -> Any:
    """Each group of rows times its own matrix. A group ends where the next begins."""
    bounds = [0, *ops.unstack(ends, matrices.shape[0])]
    groups = zip(bounds, bounds[1:], ops.unstack(matrices), strict=False)
    return ops.concatenate([x[start:end] @ matrix for start, end, matrix in groups])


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
