"""A model on TensorFlow 2.15 and Keras 2, recorded there and checked here."""

import os

import numpy as np
import torch
from torch import nn

from layerparity import assert_parity, check
from layerparity.cli import main

SOURCE = """
import numpy as np, tensorflow as tf
from layerparity import Input

def build():
    assert tf.__version__ == "2.15.1"
    layers = tf.keras.layers
    model = tf.keras.Sequential([
        tf.keras.Input((None, 4)),
        layers.Conv1D(6, 3, activation="relu", name="conv"),
        layers.LayerNormalization(name="norm"),
        layers.LSTM(5, return_sequences=True, name="lstm"),
    ])
    np.savez("weights.npz", *model.get_weights())
    return model, Input(batch=(1, 3), time=(3, 20), features=4)
"""


class Port(nn.Module):
    def __init__(self, weights, epsilon):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(4, 6, 3), nn.LayerNorm(6, epsilon)
        self.lstm = nn.LSTM(6, 5, batch_first=True)
        for own, stored in zip(self.parameters(), [*weights, 0 * weights[-1]], strict=True):
            own.data = torch.tensor(stored.T.copy())

    def forward(self, x):
        return self.lstm(self.norm(self.conv(x.mT).relu().mT))[0]


def test_it_is_recorded_there_and_checked_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.py").write_text(SOURCE)
    old = os.environ["OLD_PYTHON"]
    assert main(["record", "old.py:build", "golden.safetensors", "--python", old]) == 0
    with np.load("weights.npz") as stored:
        weights = list(stored.values())
    assert_parity("golden.safetensors", Port(weights, 1e-3))
    report = check("golden.safetensors", Port(weights, 1e-5))
    assert (report.layer, report.port_layer, report.cause) == ("norm", "norm", "norm-epsilon")
