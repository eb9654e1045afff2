"""The front end as a Keras layer."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.utils import is_keras_tensor

from conformer_spec import Spec, refusals
from conformer_spec.stamp import STAMP_KEY, read_stamp, stamp
from impl_tf.stage import ConvStage, batch_and_time, zero_past
from impl_tf.tuning import Pieces


@keras.saving.register_keras_serializable(package="layerparity")
class ConvSubsampling(keras.Model):
    """Maps (batch, time, features) to (batch, frames, width), and lengths to frame counts.

    With `lengths`, each item gives what it would give alone, and frames past its end are zero.
    It is a layer with its weights built, and a `keras.Model` so that it can save and load alone.
    """

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        columns, channels = (spec.features, 1) if spec.layout == "image" else (1, spec.features)
        self.stages = []
        for index, stage in enumerate(spec.stages):
            options = {"dtype": self.dtype_policy, "name": f"stage{index}"}
            self.stages.append(ConvStage(spec, stage, columns, channels, **options))
            columns, channels = self.stages[-1].out_columns, stage.out_channels
        self.flat_width = columns * channels
        self.width = spec.projection or self.flat_width
        self.projection = None
        if spec.projection:
            self.projection = keras.layers.Dense(
                spec.projection, dtype=self.dtype_policy, name="projection"
            )
            self.projection.build((None, None, self.flat_width))
        self.min_length = 1
        for built in reversed(self.stages):
            self.min_length = built.fewest_frames(self.min_length)
        self.pieces = Pieces(self._subsample, self.stages, self.min_length, self.width)
        self.built = True

    def __call__(self, x: Any, lengths: Any = None, **kwargs: Any) -> tuple[tf.Tensor, tf.Tensor]:
        # Keras rewrites whatever `call` raises, so what is known already is checked here.
        if isinstance(x, list | tuple) and len(x) == 2 and lengths is None:
            x, lengths = x  # As `predict` and `fit` pass several inputs.
        if not (lengths is None or keras.ops.is_tensor(lengths) or is_keras_tensor(lengths)):
            lengths = np.asarray(lengths)
        self._check(x, lengths)
        if lengths is not None:
            kwargs["lengths"] = lengths
        return super().__call__(x, **kwargs)

    def call(
        self, x: tf.Tensor, lengths: tf.Tensor | None = None, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        lengths = None if lengths is None else tf.cast(lengths, tf.int32)
        if not tf.executing_eagerly():
            x = self._checked_in_graph(
                tf.ensure_shape(x, (None, None, self.spec.features)), lengths
            )
        if training:  # Batch norm needs every frame at once, and gradients keep them all anyway.
            return self._subsample(x, lengths, training)
        return self.pieces.run(x, lengths)

    def _subsample(
        self, x: tf.Tensor, lengths: tf.Tensor | None, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if lengths is not None:
            x = zero_past(x, lengths)
        x = tf.expand_dims(x, 3 if self.spec.layout == "image" else 2)
        for stage in self.stages:
            x = stage(x, lengths=lengths, training=training)
            lengths = None if lengths is None else stage.frames(lengths)
        if self.spec.flatten == "channel":
            x = tf.transpose(x, (0, 1, 3, 2))
        batch, frames = batch_and_time(x)
        x = tf.reshape(x, (batch, frames, self.flat_width))
        if self.projection is not None:
            x = self.projection(x)
        if lengths is None:
            return x, tf.fill([batch], frames)
        return zero_past(x, lengths), lengths

    def compute_output_spec(self, x: Any, lengths: Any = None, **kwargs: Any) -> tuple[Any, Any]:
        batch, frames, _ = x.shape
        for stage in self.stages:
            frames = None if frames is None else stage.frames(frames)
        shape = (batch, frames, self.width)
        return keras.KerasTensor(shape, self.compute_dtype), keras.KerasTensor((batch,), "int32")

    def _check(self, x: Any, lengths: Any) -> None:
        shape = tuple(x.shape)
        if len(shape) != 3 or shape[2] not in (None, self.spec.features):
            raise ValueError(refusals.wrong_shape(shape, self.spec.features))
        if shape[0] == 0:
            raise ValueError(refusals.EMPTY_BATCH)
        if shape[1] is not None and shape[1] < self.min_length:
            raise ValueError(refusals.too_short(self.min_length))
        if lengths is None:
            return
        dtype = tf.as_dtype(lengths.dtype)
        if not (dtype.is_integer and tf.TensorShape(shape[:1]).is_compatible_with(lengths.shape)):
            raise ValueError(refusals.wrong_lengths(lengths.shape, dtype.name))
        if not (tf.is_symbolic_tensor(lengths) or is_keras_tensor(lengths)):
            values = keras.ops.convert_to_numpy(lengths) if tf.executing_eagerly() else []
            if any(not self.min_length <= value <= (shape[1] or value) for value in values):
                raise ValueError(refusals.length_out_of_range(self.min_length))

    def _checked_in_graph(self, x: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
        """The same checks, on sizes and values that a graph learns only when it runs."""
        batch, time = tf.unstack(tf.shape(x))[:2]
        conditions = {
            refusals.EMPTY_BATCH: batch > 0,
            refusals.too_short(self.min_length): time >= self.min_length,
        }
        if lengths is not None:
            conditions[refusals.ONE_LENGTH_EACH] = tf.equal(tf.size(lengths), batch)
            in_range = tf.reduce_all((lengths >= self.min_length) & (lengths <= time))
            conditions[refusals.length_out_of_range(self.min_length)] = in_range
        passed: list[tf.Operation] = []
        for message, holds in conditions.items():
            # Chained, so that the first fault is the one reported.
            with tf.control_dependencies(passed):
                passed = [tf.raw_ops.Assert(condition=holds, data=[message])]
        with tf.control_dependencies(passed):
            # XLA and LiteRT drop assertions, but they too refuse a range that runs backward.
            spare = tf.size(tf.range(tf.identity(time) - self.min_length))
        return tf.ensure_shape(tf.reshape(x, (batch, spare + self.min_length, x.shape[2])), x.shape)

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), STAMP_KEY: stamp(self.spec)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ConvSubsampling":
        config = dict(config)
        return cls(read_stamp(config.pop(STAMP_KEY)), **config)
