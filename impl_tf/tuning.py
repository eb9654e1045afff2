"""Memory, and nothing that changes a result.

TensorFlow's convolutions already run at full speed, but the first stage's output for an hour of
audio takes gigabytes. Long inputs therefore go through in pieces. Every piece has one static
shape, which is what XLA and LiteRT need of a loop.
"""

import math
from collections.abc import Callable, Sequence

from functools import cached_property

import tensorflow as tf

from impl_tf.stage import ConvStage, zero_past

Subsample = Callable[[tf.Tensor, tf.Tensor | None], tuple[tf.Tensor, tf.Tensor]]

# Values in the largest intermediate of one piece.
PIECE_VALUES = 6_000_000
# An item's last piece mostly repeats the one before, so there must be several before it.
FEWEST_PIECES = 4


class Pieces:
    def __init__(
        self, subsample: Subsample, stages: Sequence[ConvStage], min_length: int, width: int
    ) -> None:
        self.subsample, self.stages = subsample, tuple(stages)
        self.min_length, self.width = min_length, width
        self.factor, self.field, densest = 1, 1, 1.0
        for built in stages:
            self.field += (built.stage.kernel - 1) * self.factor
            self.factor *= built.stage.stride
            densest = max(densest, built.out_columns * built.stage.channels / self.factor)
        # Output frames that are computed only to be dropped, on either side of a piece.
        self.overlap = math.ceil(max(self.field, min_length) / self.factor)
        self.frames = max(int(PIECE_VALUES / densest) // self.factor, 32 * self.overlap)

    @cached_property
    def _as_graph(self) -> Subsample:
        """Only a graph updates the output in place. Eagerly, each piece would copy all of it."""
        return tf.function(self._in_pieces, reduce_retracing=True, autograph=False)

    def run(self, x: tf.Tensor, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        longest_whole = FEWEST_PIECES * self.frames * self.factor
        if x.shape[1] is not None and x.shape[1] <= longest_whole:
            return self.subsample(x, lengths)
        batch, time = tf.unstack(tf.shape(x))[:2]
        ends = tf.fill([batch], time) if lengths is None else lengths
        if tf.executing_eagerly():
            return self._as_graph(x, ends)
        if x.shape[1] is not None:
            return self._in_pieces(x, ends)
        return tf.cond(
            time > longest_whole, lambda: self._in_pieces(x, ends), lambda: self.subsample(x, lengths)
        )

    def _in_pieces(self, x: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch, time = tf.unstack(tf.shape(x))[:2]
        frames, counts = time, ends
        for stage in self.stages:
            frames, counts = stage.frames(frames), stage.frames(counts)
        per_item = (frames + self.frames - 1) // self.frames
        size = (self.frames + 2 * self.overlap + 1) * self.factor
        rows = tf.reshape(x, (batch * time, x.shape[2]))

        def add_piece(index: tf.Tensor, out: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            item = index // per_item
            first = tf.minimum(index % per_item * self.frames, frames - self.frames)
            dropped = tf.minimum(first, self.overlap)
            start = (first - dropped) * self.factor
            window = tf.gather(rows, item * time + tf.minimum(start + tf.range(size), time - 1))
            # Shortened by whole factors only, so that SAME pads as it would the whole item.
            left = tf.gather(ends, item) - start
            left = tf.minimum(left, size - (size - left) % self.factor)
            outputs, _ = self.subsample(window[None], tf.maximum(left, self.min_length)[None])
            kept = tf.gather(outputs, dropped + tf.range(self.frames), axis=1)
            kept = zero_past(kept, (tf.gather(counts, item) - first)[None])
            places = item * frames + first + tf.range(self.frames)
            return index + 1, tf.tensor_scatter_nd_update(out, places[:, None], kept[0])

        _, out = tf.while_loop(
            lambda index, out: index < batch * per_item,
            add_piece,
            (0, tf.zeros((batch * frames, self.width), x.dtype)),
            parallel_iterations=1,
            maximum_iterations=batch * per_item,
        )
        return tf.reshape(out, (batch, frames, self.width)), counts
