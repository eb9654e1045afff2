"""A Keras model to translate: `layerparity translate examples/keras_tagger.py:build out`"""

import keras
from keras import layers

from layerparity import Input


class Mixer(layers.Layer):
    """A gated convolution over neighbouring words, with a residual connection."""

    def __init__(self, width, dropout):
        super().__init__()
        self.supports_masking = True
        self.norm = layers.LayerNormalization()
        self.conv = layers.Conv1D(2 * width, 3, padding="same")
        self.drop = layers.Dropout(dropout)

    def call(self, x, mask=None):
        real = self.norm(x) * keras.ops.cast(mask[..., None], x.dtype)
        value, gate = keras.ops.split(self.conv(real), 2, axis=-1)
        return x + self.drop(value * keras.ops.sigmoid(gate))


class Tagger(keras.Model):
    """It gives each word a tag. The id 0 is padding."""

    def __init__(self, words=100, width=16, depth=2, tags=5, dropout=0.1):
        super().__init__()
        self.embedding = layers.Embedding(words, width, mask_zero=True)
        self.mixers = [Mixer(width, dropout) for _ in range(depth)]
        self.rnn = layers.Bidirectional(layers.GRU(width, return_sequences=True))
        self.head = layers.Dense(tags, kernel_regularizer=keras.regularizers.L2(1e-4))

    def call(self, ids):
        x = self.embedding(ids)
        for mixer in self.mixers:
            x = mixer(x)
        return self.head(self.rnn(x))


def build():
    keras.utils.set_random_seed(0)
    return Tagger(), Input(batch=(1, 3), time=(2, 12)).tokens(100)
