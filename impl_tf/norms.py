"""Keras's norms, on (batch, time, columns, channels) with a mask of real frames."""

from typing import Any

import keras
import tensorflow as tf

from conformer_spec import Norm


def _widened(x: tf.Tensor) -> tf.Tensor:
    """Sums of squares overflow half precision."""
    return tf.cast(x, tf.float64 if x.dtype == tf.float64 else tf.float32)


def _normalized(norm: keras.Layer, x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """Centring first keeps the digits that Keras's x * gain - mean * gain would cancel."""
    gain = tf.cast(norm.gamma, x.dtype) * tf.math.rsqrt(variance + norm.epsilon)
    return tf.cast((x - mean) * gain + tf.cast(norm.beta, x.dtype), norm.compute_dtype)


class CentredLayerNorm(keras.layers.LayerNormalization):
    """Over the last axis, or the last two."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = _widened(x)
        mean = tf.reduce_mean(x, self.axis, keepdims=True)
        variance = tf.reduce_mean(tf.square(x - mean), self.axis, keepdims=True)
        return _normalized(self, x, mean, variance)


class MaskedBatchNorm(keras.layers.BatchNormalization):
    """Batch norm whose statistics use real frames only, in the spec's variance convention."""

    def __init__(self, norm: Norm, **kwargs: Any) -> None:
        super().__init__(epsilon=norm.epsilon, momentum=norm.momentum, **kwargs)
        self.unbiased = norm.unbiased

    def call(
        self, x: tf.Tensor, real: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        x = _widened(x)
        wide = x.dtype
        mean, variance = tf.cast(self.moving_mean, wide), tf.cast(self.moving_variance, wide)
        if training and self.trainable:
            share = tf.ones_like(x[:, :, :1, :1]) if real is None else tf.cast(real, wide)
            count = tf.reduce_sum(share) * x.shape[2]
            mean = tf.reduce_sum(x * share, (0, 1, 2)) / count
            variance = tf.reduce_sum(tf.square((x - mean) * share), (0, 1, 2)) / count
            stored = variance * count / tf.maximum(count - 1, 1) if self.unbiased else variance
            for moving, seen in ((self.moving_mean, mean), (self.moving_variance, stored)):
                updated = tf.cast(moving, wide) * self.momentum + seen * (1 - self.momentum)
                moving.assign(tf.cast(updated, moving.dtype))
        return _normalized(self, x, mean, variance)
