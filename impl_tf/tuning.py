"""Memory, and nothing that changes a result.

TensorFlow's convolutions already run at full speed, but the first stage's output for an hour of
audio takes gigabytes. Long inputs therefore go through in pieces. Every piece has one static
shape, which is what XLA and LiteRT need of a loop.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from impl_tf.stage import ConvStage, batch_and_time

Subsample = Callable[[tf.Tensor, tf.Tensor | None], tuple[tf.Tensor, tf.Tensor]]

# Values in the largest intermediate of one piece.
PIECE_VALUES = 6_000_000
# Each item computes up to one piece more than it needs, so it must have several.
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

    def run(self, x: tf.Tensor, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        longest_whole = FEWEST_PIECES * self.frames * self.factor
        in_pieces, whole = (partial(way, x, lengths) for way in (self._in_pieces, self.subsample))
        if x.shape[1] is not None:
            return in_pieces() if x.shape[1] > longest_whole else whole()
        if (
            tf.__internal__.get_enclosing_xla_context()
        ):  # It has no gradient for a loop in a branch.
            return whole()
        return tf.cond(tf.shape(x)[1] > longest_whole, in_pieces, whole)

    def _in_pieces(self, x: tf.Tensor, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Pieces tile the output's rows across items, so that joining them is the only copy."""
        batch, time = batch_and_time(x)
        ends = tf.fill([batch], time) if lengths is None else lengths
        frames, counts = time, ends
        for stage in self.stages:
            frames, counts = stage.frames(frames), stage.frames(counts)
        rows, shape = batch * frames, (self.frames, self.width)
        inputs = tf.reshape(x, (batch * time, x.shape[2]))

        def add_piece(row: tf.Tensor, previous: tf.Tensor, done: tf.TensorArray) -> tuple[Any, ...]:
            item, index = row // frames, row // self.frames
            first = index * self.frames - item * frames  # Below 0 if it starts in the item before.
            piece = self._piece(inputs, item * time, tf.gather(ends, item), first)
            places = tf.reshape(first + tf.range(self.frames), (-1, 1))
            piece = tf.where(places < tf.gather(counts, item), piece, tf.zeros((), x.dtype))
            piece = tf.reshape(tf.where(places < 0, previous, piece), shape)
            following = tf.minimum((index + 1) * self.frames, (item + 1) * frames)
            return following, piece, done.write(index, piece)

        count = (rows + self.frames - 1) // self.frames
        *_, pieces = tf.while_loop(
            lambda row, *_: row < rows,
            add_piece,
            (0, tf.zeros(shape, x.dtype), tf.TensorArray(x.dtype, count, element_shape=shape)),
            parallel_iterations=1,
            maximum_iterations=count + batch,
        )
        joined = tf.slice(tf.reshape(pieces.stack(), (-1, self.width)), (0, 0), (rows, self.width))
        return tf.reshape(joined, (batch, frames, self.width)), counts

    def _piece(
        self, inputs: tf.Tensor, offset: tf.Tensor, length: tf.Tensor, first: tf.Tensor
    ) -> tf.Tensor:
        """Outputs from frame `first` on, of the item that starts at row `offset` of `inputs`."""
        size = (self.frames + 2 * self.overlap + 1) * self.factor
        skipped = tf.maximum(first - self.overlap, 0)
        start = skipped * self.factor
        window = tf.gather(inputs, offset + tf.minimum(start + tf.range(size), length - 1))
        # Shortened by whole factors only, so that SAME pads as it would the whole item.
        left = tf.minimum(length - start, size - (size - length + start) % self.factor)
        outputs, _ = self.subsample(window[None], tf.maximum(left, self.min_length)[None])
        wanted = tf.maximum(first - skipped + tf.range(self.frames), 0)
        return tf.gather(tf.reshape(outputs, (-1, self.width)), wanted)
