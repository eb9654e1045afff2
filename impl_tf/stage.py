"""One stage, on (batch, time, columns, channels). There is one column unless it is an image."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from conformer_spec import Spec, Stage
from impl_tf.norms import CentredLayerNorm, MaskedBatchNorm


def _glu(x: tf.Tensor) -> tf.Tensor:
    values, gates = tf.split(x, 2, axis=-1)
    return values * tf.sigmoid(gates)


_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    # tf.nn.elu subtracts 1 from exp(x), which loses the digits of a small x.
    "elu": lambda x: tf.where(x > 0, x, tf.math.expm1(tf.minimum(x, 0))),
    # tf.nn.gelu and tf.nn.leaky_relu round their constants to float32, even in float64.
    "gelu": lambda x: x * 0.5 * (1 + tf.math.erf(x * math.sqrt(0.5))),
    "swish": lambda x: x * tf.sigmoid(x),
    # As a sigmoid: the gradient of tanh never quite reaches 0, and here x ** 3 would multiply it.
    "gelu_tanh": lambda x: x * tf.sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)),
    "hard_swish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
    "glu": _glu,
    "none": lambda x: x,
}


def _orthogonal(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
    """TensorFlow has no QR decomposition in bfloat16."""
    return tf.cast(keras.initializers.Orthogonal()(shape, "float32"), dtype)


def batch_and_time(x: tf.Tensor) -> list[Any]:
    """Ints where they are known, since eager arithmetic on tensors is slow."""
    return [tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis] for axis in (0, 1)]


def zero_past(x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Zero each item from its length on. Selected, not multiplied: 0 * NaN is NaN."""
    return tf.where(_real_frames(x, lengths), x, tf.zeros((), x.dtype))


def _real_frames(x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    # The axes are added before comparing, because LiteRT cannot add one to booleans this way.
    rest = [1] * (x.shape.rank - 2)
    positions = tf.reshape(tf.range(batch_and_time(x)[1]), (1, -1, *rest))
    return positions < tf.reshape(lengths, (-1, 1, *rest))


def _outputs(stage: Stage, size: Any) -> Any:
    """Along an axis of `size`: an int or a tensor."""
    shortfall = 0 if stage.padding == "same" else stage.kernel - 1 - sum(stage.padding)
    return (size - shortfall + stage.stride - 1) // stage.stride


def _span(stage: Stage, outputs: Any) -> Any:
    """The padded positions that this many outputs read."""
    return outputs * stage.stride + stage.kernel - stage.stride


def _margins(stage: Stage, size: Any) -> tuple[Any, Any]:
    if stage.padding != "same":
        return stage.padding
    missing = _span(stage, _outputs(stage, size)) - size
    missing = max(missing, 0) if isinstance(missing, int) else tf.maximum(missing, 0)
    return missing // 2, (missing + 1) // 2


class ConvStage(keras.Layer):
    def __init__(
        self, spec: Spec, stage: Stage, columns: int, channels: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.stage, self.layout = stage, spec.layout
        self.out_columns = _outputs(stage.along_features, columns) if spec.layout == "image" else 1
        self.conv = self._make_conv(spec, channels)
        self.norm = None
        common = {"dtype": self.dtype_policy, "name": f"{self.name}_norm"}
        if stage.norm and stage.norm.kind == "batch":
            self.norm = MaskedBatchNorm(stage.norm, **common)
        elif stage.norm:
            axes = [2, 3] if stage.norm.kind == "frame" else [3]
            self.norm = CentredLayerNorm(axes, stage.norm.epsilon, **common)
        if self.norm is not None:
            self.norm.build((None, None, self.out_columns, stage.channels))
        self.dropout = None
        if stage.dropout:
            self.dropout = keras.layers.Dropout(stage.dropout, dtype=self.dtype_policy)
        self.built = True

    def _make_conv(self, spec: Spec, channels: int) -> keras.Layer:
        stage, layers, flat = self.stage, keras.layers, spec.layout == "sequence"
        penalty = keras.regularizers.L2(spec.l2) if spec.l2 else None
        initializer = _orthogonal if spec.init == "orthogonal" else "glorot_uniform"
        kernel = "depthwise" if stage.depthwise else "kernel"
        options = {
            "kernel_size": stage.kernel,
            "strides": (stage.stride, stage.along_features.stride)
            if spec.layout == "image"
            else stage.stride,
            "data_format": "channels_last",
            f"{kernel}_initializer": initializer,
            f"{kernel}_regularizer": penalty,
            "bias_regularizer": penalty,
            "dtype": self.dtype_policy,
            "name": f"{self.name}_conv",
        }
        if stage.depthwise:
            conv = (layers.DepthwiseConv1D if flat else layers.DepthwiseConv2D)(**options)
        else:
            conv = (layers.Conv1D if flat else layers.Conv2D)(stage.channels, **options)
        conv.build((None, None, channels) if flat else (None, None, None, channels))
        return conv

    def frames(self, size: Any) -> Any:
        return _outputs(self.stage, size)

    def fewest_frames(self, outputs: int) -> int:
        stage = self.stage
        if stage.padding == "same":
            return _span(self.stage, outputs) - stage.kernel + 1
        floor = max(stage.padding) + 1 if stage.pad_mode == "reflect" else 1
        return max(_span(self.stage, outputs) - sum(stage.padding), floor)

    def call(
        self, x: tf.Tensor, lengths: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        x = self._pad(x, lengths)
        if self.layout == "sequence":
            x = tf.expand_dims(self.conv(tf.squeeze(x, 2)), 2)
        elif self.layout == "row":
            x = tf.transpose(self.conv(tf.transpose(x, (0, 2, 1, 3))), (0, 2, 1, 3))
        else:
            x = self.conv(x)
        if isinstance(self.norm, MaskedBatchNorm):
            real = (
                _real_frames(x, self.frames(lengths)) if training and lengths is not None else None
            )
            x = self.norm(x, real=real, training=training)
        elif self.norm is not None:
            x = self.norm(x)
        if self.stage.activation == "leaky_relu":
            x = tf.where(x > 0, x, x * self.stage.slope)
        else:
            x = _ACTIVATIONS[self.stage.activation](x)
        return x if self.dropout is None else self.dropout(x, training=training)

    def _pad(self, x: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
        """Give each item the padding that it would get alone."""
        if self.stage.padding == self.stage.along_features.padding == (0, 0):
            return x
        mirrored = self.stage.pad_mode == "reflect"
        columns, channels = x.shape[2:]
        in_time = _margins(self.stage, batch_and_time(x)[1])
        if lengths is not None and (mirrored or self.stage.padding == "same"):
            x, in_time = self._pad_each_item(x, lengths), (0, 0)
        elif lengths is not None and in_time[1]:
            x = zero_past(x, lengths)
        across = (
            (0, 0) if self.layout == "sequence" else _margins(self.stage.along_features, columns)
        )
        x = tf.pad(x, [(0, 0), in_time, across, (0, 0)], "REFLECT" if mirrored else "CONSTANT")
        if tf.is_tensor(in_time[0]):  # Such padding hides every size from LiteRT.
            x = tf.reshape(x, (tf.shape(x)[0], -1, columns + sum(across), channels))
        return x

    def _pad_each_item(self, x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Where SAME padding starts, and what a mirror shows, depend on the item's own length."""
        ends = lengths[:, None]
        positions = (
            tf.range(_span(self.stage, self.frames(batch_and_time(x)[1])))
            - _margins(self.stage, ends)[0]
        )
        if self.stage.pad_mode == "reflect":
            positions = tf.maximum(positions, -positions)
            positions = tf.minimum(positions, 2 * (ends - 1) - positions)
        inside = tf.maximum(tf.minimum(positions, ends - 1), 0)
        picked = tf.gather(x, inside, batch_dims=1)
        moved = tf.expand_dims(tf.expand_dims(inside - positions, 2), 3)
        return tf.where(tf.equal(moved, 0), picked, tf.zeros((), x.dtype))
