"""A sound conversion is equal at its own precision, and a fault above its noise is caught."""

from functools import partial

import keras
import pytest
import tensorflow as tf
import torch
from corpus.weights import randomized
from exports import litert, quantised_onnx
from keras import layers
from support import normal
from torch import nn

from layerparity import Input, assert_parity, check
from weight_transfer import transfer

X, FRAMES = normal(2, 9, 32), Input(batch=(1, 3), time=(1, 30), features=32)
CALIBRATION = [normal(2, 20, 32, seed=seed) for seed in range(20)]
pytestmark = pytest.mark.filterwarnings("ignore")


def in_torch(activation=nn.ReLU):
    torch.manual_seed(0)
    parts = nn.Linear(32, 48), nn.ReLU(), nn.Linear(48, 48), activation(), nn.Linear(48, 24)
    return randomized(nn.Sequential(*parts))


def as_litert(model, folder, calibration=None, **settings):
    second = layers.Dense(48, type(model[3]).__name__.lower())
    port = keras.Sequential([layers.Dense(48, "relu"), second, layers.Dense(24)])
    transfer(model, port, example=X)
    if calibration:
        settings["representative_dataset"] = lambda: ([x] for x in calibration)
    return litert(port, folder, X, **settings)


WHOLE = {"inference_input_type": tf.int8, "inference_output_type": tf.int8}
KINDS = {
    "LiteRT float16": partial(as_litert, types=[tf.float16]),
    "LiteRT dynamic range": partial(as_litert, types=[]),
    "LiteRT full integer": partial(as_litert, calibration=CALIBRATION),
    "LiteRT integer ends": partial(as_litert, calibration=CALIBRATION, **WHOLE),
    "ONNX dynamic": partial(quantised_onnx, x=X),
    "ONNX static": partial(quantised_onnx, x=X, calibration=CALIBRATION),
}


@pytest.mark.parametrize("kind", KINDS)
def test_sound_and_faulty(kind, tmp_path):
    path = KINDS[kind](in_torch(), tmp_path)
    report = assert_parity(in_torch(), path, FRAMES)
    assert str(report).startswith("EQUAL at " + ("float16" if "16" in kind else "int8"))
    assert (60 if "16" in kind else 25) < report.snr < (90 if "16" in kind else 55)
    assert {layer for layer, _ in report.lossy_layers} & {"0", "1", "2", "3", "4"}
    report = check(in_torch(nn.SiLU), path, FRAMES)
    assert (report.verdict, report.layer in ("2", "3", None)) == ("different", True), str(report)


def test_a_narrow_calibrated_range_is_kept(tmp_path):
    path = as_litert(in_torch(), tmp_path, [x / 10 + 0.5 for x in CALIBRATION])
    assert "calibrated range" in str(assert_parity(in_torch(), path, FRAMES))


def test_noise_that_would_hide_anything_is_no_pass(tmp_path):
    model = in_torch()
    model[2].bias.data[0] = 3000  # One channel takes the whole range, and the next layer drops it.
    model[4].weight.data[:, 0] = 0
    assert check(model, as_litert(model, tmp_path, CALIBRATION), FRAMES).verdict == "could not run"
