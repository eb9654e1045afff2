"""The encoder of conformer.py, ported to Keras by hand.

layerparity check examples/conformer_port.py:pair
"""

import math

import keras
from keras import layers, ops

from weight_transfer import transfer

from . import conformer


class Subsampling(layers.Layer):
    def __init__(self, channels, width):
        super().__init__(name="subsampling")
        self.first = layers.Conv2D(channels, 3, 2, activation="relu", name="first")
        self.second = layers.Conv2D(channels, 3, 2, activation="relu", name="second")
        self.project = layers.Dense(width, name="project")

    def call(self, x, lengths):
        image = self.second(self.first(ops.expand_dims(x, -1)))
        image = ops.transpose(image, (0, 1, 3, 2))
        batch, time, channels, columns = ops.shape(image)
        frames = ops.reshape(image, (batch, time, channels * columns))
        return self.project(frames), (lengths - 3) // 4


class FeedForward(layers.Layer):
    def __init__(self, width, dropout, name):
        super().__init__(name=name)
        self.norm = layers.LayerNormalization(epsilon=1e-5, name="norm")
        self.up = layers.Dense(4 * width, name="up")
        self.drop = layers.Dropout(dropout, name="drop")
        self.down = layers.Dense(width, name="down")

    def call(self, x):
        hidden = self.up(self.norm(x))
        hidden = ops.silu(hidden)
        return self.down(self.drop(hidden))


class RelativeAttention(layers.Layer):
    def __init__(self, width, heads, dropout):
        super().__init__(name="attention")
        self.heads, self.size = heads, width // heads
        self.norm = layers.LayerNormalization(epsilon=1e-5, name="norm")
        self.query = layers.Dense(width, name="query")
        self.key = layers.Dense(width, name="key")
        self.value = layers.Dense(width, name="value")
        self.position = layers.Dense(width, use_bias=False, name="position")
        self.content_bias = self.add_weight((heads, 1, self.size), name="content_bias")
        self.position_bias = self.add_weight((heads, 1, self.size), name="position_bias")
        self.drop = layers.Dropout(dropout, name="drop")
        self.out = layers.Dense(width, name="out")

    def split(self, x):
        x = ops.reshape(x, (ops.shape(x)[0], -1, self.heads, self.size))
        return ops.transpose(x, (0, 2, 1, 3))

    def call(self, x, table, real):
        batch, time = ops.shape(x)[:2]
        normal = self.norm(x)
        query = self.split(self.query(normal))
        key = self.split(self.key(normal))
        value = self.split(self.value(normal))
        position = self.split(self.position(table[None]))
        by_content = (query + self.content_bias) @ ops.swapaxes(key, 2, 3)
        by_offset = (query + self.position_bias) @ ops.swapaxes(position, 2, 3)
        padded = ops.pad(by_offset, [(0, 0), (0, 0), (0, 0), (1, 0)])
        rows = ops.reshape(padded, (batch, self.heads, 2 * time, time))
        rows = rows[:, :, 1:]
        by_position = ops.reshape(rows, (batch, self.heads, time, 2 * time - 1))[..., :time]
        scores = by_content + by_position
        scores = scores / math.sqrt(self.size)
        scores = ops.where(ops.expand_dims(real, (1, 2)), scores, -1e9)
        weights = ops.softmax(scores, axis=-1)
        context = self.drop(weights) @ value
        context = ops.transpose(context, (0, 2, 1, 3))
        return self.out(ops.reshape(context, (batch, time, self.heads * self.size)))


class Convolution(layers.Layer):
    def __init__(self, width, kernel):
        super().__init__(name="convolution")
        self.norm = layers.LayerNormalization(epsilon=1e-5, name="norm")
        self.expand = layers.Dense(2 * width, name="expand")
        self.depthwise = layers.DepthwiseConv1D(kernel, padding="same", name="depthwise")
        self.batch_norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name="batch_norm")
        self.project = layers.Dense(width, name="project")

    def call(self, x, real):
        values, gates = ops.split(self.expand(self.norm(x)), 2, axis=-1)
        gated = values * ops.sigmoid(gates)
        gated = ops.where(ops.expand_dims(real, 2), gated, 0.0)
        mixed = self.batch_norm(self.depthwise(gated))
        mixed = ops.silu(mixed)
        return self.project(mixed)


class Block(layers.Layer):
    def __init__(self, width, heads, kernel, dropout, name):
        super().__init__(name=name)
        self.before = FeedForward(width, dropout, "before")
        self.attention = RelativeAttention(width, heads, dropout)
        self.convolution = Convolution(width, kernel)
        self.after = FeedForward(width, dropout, "after")
        self.norm = layers.LayerNormalization(epsilon=1e-5, name="norm")

    def call(self, x, table, real):
        x = x + 0.5 * self.before(x)
        x = x + self.attention(x, table, real)
        x = x + self.convolution(x, real)
        x = x + 0.5 * self.after(x)
        return self.norm(x)


class Conformer(keras.Model):
    def __init__(self, width=24, heads=4, kernel=7, depth=2, tokens=11, dropout=0.1):
        super().__init__(name="conformer")
        self.width = width
        self.subsampling = Subsampling(width // 3, width)
        self.blocks = [Block(width, heads, kernel, dropout, f"block_{i}") for i in range(depth)]
        self.head = layers.Dense(tokens, name="head")

    def call(self, x, lengths):
        x, lengths = self.subsampling(x, lengths)
        x = x * math.sqrt(self.width)
        time = ops.shape(x)[1]
        real = ops.arange(time) < ops.cast(lengths, "int32")[:, None]
        offsets = ops.cast(time - 1 - ops.arange(2 * time - 1), "float32")
        steps = ops.arange(0, self.width, 2, dtype="float32")
        rates = ops.exp(steps * (-math.log(1e4) / self.width))
        angles = offsets[:, None] * rates
        table = ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=-1)
        for block in self.blocks:
            x = block(x, table, real)
        return ops.log_softmax(self.head(x), axis=-1), lengths


def pair():
    reference, *inputs = conformer.build()
    port = Conformer()
    transfer(reference, port, example=inputs)
    return reference, port, *inputs
