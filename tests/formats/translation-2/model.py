"""Net in Keras 3, from PyTorch. `load()` gives it with its weights."""

from pathlib import Path

import keras
import numpy as np
from keras import layers, ops


@keras.saving.register_keras_serializable()
class Net(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = layers.Dense(3)
        self.norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-05)
        self.drop = layers.Dropout(0.1)

    def call(self, x, training=None):
        return self.drop(ops.tanh(self.norm(self.dense(x))))

    def build_from_config(self, config=None):
        """Keras makes the weights in a first call."""
        self(np.ones((5, 4), "float32"))


def load():
    model = Net()
    model.build_from_config()
    model.load_weights(Path(__file__).with_name("model.weights.h5"))
    return model
