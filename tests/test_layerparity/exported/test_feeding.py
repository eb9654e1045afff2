"""A file that takes its inputs wrongly is one fault, and other faults are not put down to that."""

import exports
import keras
import numpy as np
import pytest
import torch
from keras import layers

from layerparity import Input, check

pytestmark = pytest.mark.filterwarnings("ignore")


class Mix(torch.nn.Module):
    def __init__(self, order, factor=2.0):
        super().__init__()
        self.order, self.factor = order, factor

    def forward(self, speech, noise):
        a, b = (speech, noise)[:: self.order]
        return a.tanh() + self.factor * b.sin()


@pytest.mark.parametrize(("port", "is_exchanged"), [(Mix(-1), True), (Mix(1, 3.0), False)])
def test_exchanged_inputs_are_named(port, is_exchanged, tmp_path):
    file = exports.onnx_file(port, tmp_path, *np.ones((2, 2, 5, 3), "f"))
    x = Input(batch=(1, 2), time=(2, 9), features=3)
    (fault,) = check(Mix(1), file, x, x, examples=0).faults
    assert ("gets speech and noise in each other's places" in fault.evidence) == is_exchanged


def test_a_file_that_clips_the_samples_needs_calibrating_and_its_figures_are_of_them(tmp_path):
    model = keras.Sequential([keras.Input((8,)), layers.Dense(16, "relu"), layers.Dense(5)])
    rng = np.random.default_rng(0)
    calibration = [[each] for each in rng.random((50, 20, 8), "f")]
    file = exports.litert(
        model, tmp_path, calibration[0][0], representative_dataset=calibration.copy
    )
    np.savez(tmp_path / "real.npz", 255 * rng.random((30, 8)))
    report = check(model, file, samples=tmp_path / "real.npz", examples=0)
    assert report.fix == "calibrate the file on inputs like these", str(report)

    model.layers[0].activation = keras.activations.tanh
    report = check(model, file, samples=tmp_path / "real.npz", examples=0)
    assert "calibrate" not in (report.fix or "") and not report.ok
    assert (report.logits.is_of_samples, report.logits.rows) == (True, 30)
