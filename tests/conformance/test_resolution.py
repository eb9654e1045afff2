"""Every kind of side, in every mode and precision that it has, keeps the promise of its pass.

A sound side must be equal. With its outputs off by three times the resolution that the pass has
stated, it must be different. A compiled side gets the fault in its compiled code alone.
"""

from functools import partial
from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from exports import FORMS, litert, quantised_onnx
from onnxruntime.quantization import QuantType
from support import normal, thorough_if
from torch import nn

from layerparity import Input, check, record

pytestmark = pytest.mark.filterwarnings("ignore")
WIDTH, RATE = 32, 0.1
FRAMES, X = Input(batch=2, time=(4, 6), features=WIDTH), normal(2, 5, WIDTH)
KERNELS = [normal(WIDTH, WIDTH, seed=seed) / WIDTH**0.5 for seed in (1, 2)]
CALIBRATION = [normal(2, 20, WIDTH, seed=seed) for seed in range(20)]
MODES = {
    "inference": {},
    "gradients": {"gradients": True},
    "training": {"training": True},
}
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", *HALVES)
# The coarsest resolution that is of use at each precision.
USEFUL = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.15, "int16": 0.01, "int8": 0.2}
USEFUL["int4"] = 1.0


class Scaled(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def in_torch(factor=1.0, dtype="float32"):
    first, last = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in KERNELS)
    first.weight.data, last.weight.data = (torch.tensor(kernel.T.copy()) for kernel in KERNELS)
    model = nn.Sequential(first, nn.Tanh(), nn.Dropout(RATE), last, Scaled(factor))
    return model.to(getattr(torch, dtype)).eval()


def in_keras(factor=1.0, dtype="float32", library=keras):
    layers = library.layers
    policy = dtype if dtype == "float32" else f"mixed_{dtype}"
    first = layers.Dense(WIDTH, "tanh", use_bias=False, dtype=policy)
    last = layers.Dense(WIDTH, use_bias=False, dtype=policy)
    inner = first, layers.Dropout(RATE, dtype=policy), last, layers.Rescaling(factor, dtype=policy)
    model = library.Sequential([library.Input((None, WIDTH)), *inner])
    model.set_weights(KERNELS)
    return model


def as_function(build):
    def function_of(factor, dtype):
        model = build(factor, dtype)
        return lambda x: model(x)

    return function_of


def in_numpy(factor, dtype):
    first, last = (kernel.astype(dtype) for kernel in KERNELS)
    return lambda x: np.tanh(x.astype(dtype) @ first) @ last * np.asarray(factor, dtype)


def traced(factor, dtype, training=False):
    model, setting = in_keras(dtype=dtype), {"factor": factor}
    function = tf.function(
        lambda x: model(x, training=training) * setting["factor"],
        input_signature=[tf.TensorSpec((None, None, WIDTH))],
        autograph=False,
    )
    function.get_concrete_function()
    setting["factor"] = 1.0
    return function


def compiled(factor, dtype):
    def backend(graph, example):
        return lambda *given: [y * factor for y in graph(*given)]

    torch.compiler.reset()
    return torch.compile(in_torch(dtype=dtype), backend=backend, dynamic=True)


def live(build):
    return lambda factor, dtype, folder: build(factor, dtype)


def written(kind):
    def write(factor, dtype, folder):
        form = FORMS[kind]
        if form.is_torch:
            return form.write(InFloat32(in_torch(factor, dtype)), folder, X)
        return form.write(in_keras(factor, dtype), folder, X)

    return write


class InFloat32(nn.Module):
    """As half-precision files usually take and give their data."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x.to(self.inner[0].weight.dtype)).float()


def in_litert(factor, dtype, folder, **settings):
    return litert(in_keras(factor), folder, X, **settings)


def in_onnx(factor, dtype, folder, **settings):
    return quantised_onnx(in_torch(factor), folder, X, **settings)


def recorded(factor, dtype, folder):
    return record(in_torch(factor, dtype), FRAMES, to=folder / "golden.safetensors", examples=0)


def calibrated():
    return ([x] for x in CALIBRATION)


INT16 = {"activation_type": QuantType.QInt16, "weight_type": QuantType.QInt16}
# Name -> ((factor, precision, folder) -> side, its modes, its precisions)
SIDES = {
    "torch module": (live(in_torch), MODES, FLOATS),
    "Keras 3 model": (live(in_keras), MODES, FLOATS),
    "tf_keras model": (live(partial(in_keras, library=tf_keras)), MODES, FLOATS),
    "torch function": (live(as_function(in_torch)), MODES, FLOATS),
    "TensorFlow function": (live(as_function(in_keras)), MODES, FLOATS),
    "NumPy function": (live(in_numpy), ["inference"], ["float32", "float16"]),
    "tf.function": (live(traced), ["inference", "gradients"], FLOATS),
    "tf.function that trains": (live(partial(traced, training=True)), ["training"], FLOATS),
    "torch.compile": (live(compiled), MODES, FLOATS),
    ".keras": (written(".keras"), MODES, FLOATS),
    "TorchScript": (written("TorchScript"), ["inference", "gradients"], FLOATS),
    "SavedModel": (written("SavedModel"), ["inference"], FLOATS),
    ".pt2": (written(".pt2"), ["inference"], FLOATS),
    "ONNX": (written("ONNX"), ["inference"], ["float32", "float16"]),
    "ONNX, dynamic": (in_onnx, ["inference"], ["int8"]),
    "ONNX, static": (partial(in_onnx, calibration=CALIBRATION), ["inference"], ["int8"]),
    "ONNX, wide": (partial(in_onnx, calibration=CALIBRATION, **INT16), ["inference"], ["int16"]),
    "ONNX, narrow": (
        partial(in_onnx, calibration=CALIBRATION, weight_type=QuantType.QInt4),
        ["inference"],
        ["int4"],
    ),
    "LiteRT": (in_litert, ["inference"], ["float32"]),
    "LiteRT, half": (partial(in_litert, types=[tf.float16]), ["inference"], ["float16"]),
    "LiteRT, dynamic": (partial(in_litert, types=[]), ["inference"], ["int8"]),
    "LiteRT, full": (
        partial(in_litert, representative_dataset=calibrated),
        ["inference"],
        ["int8"],
    ),
    "recording": (recorded, ["inference"], FLOATS),
}


def crossed(is_the_port):
    """Each side gets one half precision in the default run, in inference and as the port."""
    for place, (name, (_, modes, precisions)) in enumerate(SIDES.items()):
        for mode, precision in product(modes, precisions):
            is_its_turn = is_the_port and mode == "inference" and precision == HALVES[place % 2]
            is_a_repeat = precisions == FLOATS and precision in HALVES and not is_its_turn
            yield thorough_if(is_a_repeat, name, mode, precision)


AS_PORTS = list(crossed(is_the_port=True))
AS_REFERENCES = [case for case in crossed(is_the_port=False) if "inference" in case.values]


def assert_it_resolves(checked, build, precision, tmp_path):
    """`checked` takes a side to a report."""
    folders = [tmp_path / "sound", tmp_path / "faulty"]
    for folder in folders:
        folder.mkdir()
    report = checked(build(1.0, precision, folders[0]))
    assert (report.verdict, report.precision) == ("equal", precision), str(report)
    assert 0 < report.resolution < USEFUL[precision]
    report = checked(build(1 + 3 * report.resolution, precision, folders[1]))
    assert report.verdict == "different", str(report)


@pytest.mark.parametrize(("name", "mode", "precision"), AS_PORTS)
def test_as_the_port(name, mode, precision, tmp_path):
    checked = partial(check, in_torch(), examples=0, **MODES[mode])
    assert_it_resolves(lambda side: checked(side, FRAMES), SIDES[name][0], precision, tmp_path)


@pytest.mark.parametrize(("name", "mode", "precision"), AS_REFERENCES)
def test_as_the_reference(name, mode, precision, tmp_path):
    assert_it_resolves(
        lambda side: check(side, in_torch(), FRAMES, examples=0, **MODES[mode]),
        SIDES[name][0],
        precision,
        tmp_path,
    )


@pytest.mark.parametrize("reference", ["ONNX", "recording", "NumPy function"])
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("ONNX, static", "int8"),
        ("LiteRT, dynamic", "int8"),
        ("ONNX", "float16"),
        ("torch module", "bfloat16"),
    ],
)
def test_against_a_reference_that_shows_no_inside(reference, name, precision, tmp_path):
    blind = SIDES[reference][0](1.0, "float32", tmp_path)
    assert_it_resolves(
        lambda side: check(blind, side, FRAMES, examples=0), SIDES[name][0], precision, tmp_path
    )


def test_a_pass_leads_with_its_sizes_and_its_resolution():
    report = check(np.tanh, np.tanh, Input(batch=(1, 3), time=(2, 20)), tolerance=0.01)
    assert report.sizes == {"batch": (1, 3), "time": (2, 20)} and 0.01 < report.resolution < 0.1
    covered = f"EQUAL in {report.cases} cases (batch 1 to 3, time 2 to 20): outputs off by "
    assert str(report).startswith(covered)
    assert "any change" in str(check(np.argmax, np.argmax, Input(time=9)))
