"""A torch encoder and its hand-written Keras port, first with a common mistake and then without.

layerparity check examples/port.py:broken
layerparity check examples/port.py:fixed
"""

import keras
import torch
from torch import nn

from layerparity import Input
from weight_transfer import transfer


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(20, 32, 5, padding=2)
        self.down = nn.Conv1d(32, 32, 3, stride=2, padding=1)
        self.norm = nn.LayerNorm(32)
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = self.down(self.stem(x.transpose(1, 2)).relu()).transpose(1, 2)
        return self.head(self.norm(x))


def pair_with(*downsampling):
    torch.manual_seed(0)
    reference = Encoder().eval()
    port = keras.Sequential(
        [
            keras.Input((None, 20)),
            keras.layers.Conv1D(32, 5, padding="same", activation="relu", name="first"),
            *downsampling,
            keras.layers.LayerNormalization(epsilon=1e-5, name="layer_norm"),
            keras.layers.Dense(10, name="logits"),
        ]
    )
    # One input of 101 frames: both ports give the reference's output on it.
    transfer(reference, port, example=torch.randn(2, 101, 20))
    return reference, port, Input(batch=(1, 4), time=(7, 64), features=20)


def broken():
    return pair_with(keras.layers.Conv1D(32, 3, 2, padding="same", name="strided"))


def fixed():
    return pair_with(keras.layers.ZeroPadding1D(1), keras.layers.Conv1D(32, 3, 2, name="strided"))
