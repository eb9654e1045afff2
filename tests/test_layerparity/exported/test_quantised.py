"""A sound conversion is equal at its own precision, and a fault above its noise is caught."""

from functools import partial

import keras
import ml_dtypes
import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch
from ai_edge_litert.interpreter import Interpreter
from corpus.weights import randomized
from exports import litert, quantised_onnx
from keras import layers
from onnx import TensorProto, helper, numpy_helper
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


@pytest.mark.parametrize("kind", KINDS)
def test_the_allowance_is_a_few_times_the_real_noise(kind, tmp_path):
    report = assert_parity(in_torch(), KINDS[kind](in_torch(), tmp_path), FRAMES)
    usual = [case for case in report.tried if case.scale == 1 and case.outcome == "equal"]
    ratios = [case.allowance / case.error for case in usual]
    assert 2.3 < np.median(ratios) < 4 and not report.unchecked


@pytest.mark.parametrize("kind", ["LiteRT full integer", "ONNX static"])
def test_the_users_range_is_not_clipped_to_the_calibration(kind, tmp_path):
    positive = [np.abs(x) % 1 for x in CALIBRATION]
    path = KINDS[kind](in_torch(), tmp_path, calibration=positive)
    assert_parity(in_torch(), path, FRAMES.within(0, 1))
    report = check(in_torch(), path, FRAMES.within(-1, 1))
    assert report.verdict == "different" and "clips what lies outside" in " ".join(report.notes)


def inside_a_branch(model):
    inner = model.graph
    branches = {
        name: helper.make_graph(inner.node, name, [], inner.output, inner.initializer)
        for name in ("then_branch", "else_branch")
    }
    made = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    stored = [numpy_helper.from_array(np.array(True), "holds")]
    node = helper.make_node("If", ["holds"], ["y"], **branches)
    model.graph.CopyFrom(helper.make_graph([node], "outer", inner.input, made, stored))
    return model


def in_external_data(model, path):
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    return path


@pytest.mark.parametrize("calibration", [None, CALIBRATION], ids=["dynamic", "static"])
def test_precision_is_read_wherever_it_lies(calibration, tmp_path):
    path = quantised_onnx(in_torch(), tmp_path, X, calibration)
    moved = in_external_data(onnx.load(path), tmp_path / "external.onnx")
    for side in (inside_a_branch(onnx.load(path)), moved):
        assert assert_parity(in_torch(), side, FRAMES, examples=0).precision == "int8"
        assert check(in_torch(nn.SiLU), side, FRAMES, examples=0).verdict == "different"


def one_node(node, **stored):
    given, made = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    tensors = [numpy_helper.from_array(values, name) for name, values in stored.items()]
    graph = helper.make_graph(node, "graph", [given], [made], tensors)
    sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=sets, ir_version=10)


def test_weights_in_blocks_of_four_bits():
    kernel = normal(16, 32)
    scales = np.abs(kernel).max(1) / 7
    codes = (np.rint(kernel / scales[:, None]) + 8).astype(np.uint8)[:, None]
    sizes = {"K": 32, "N": 16, "bits": 4, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
    model = one_node([node], w=codes[..., ::2] | codes[..., 1::2] << 4, s=scales)
    assert assert_parity(lambda x: x @ kernel.T, model, FRAMES).precision == "int4"
    assert check(lambda x: x @ kernel.T * 0.6, model, FRAMES).verdict == "different"


def test_a_format_that_is_not_known_is_not_different():
    kernel = normal(32, 16)
    nodes = [
        helper.make_node("Cast", ["stored"], ["kernel"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["x", "kernel"], ["y"]),
    ]
    model, data = one_node(nodes), kernel.astype(ml_dtypes.float8_e4m3fn).tobytes()
    stored = helper.make_tensor("stored", TensorProto.FLOAT8E4M3FN, kernel.shape, data, raw=True)
    model.graph.initializer.append(stored)
    report = check(lambda x: x @ kernel, model, FRAMES)
    assert report.verdict == "could not run" and "FLOAT8E4M3FN" in report.finding
    assert check(lambda x: x @ kernel[:, 1:], model, FRAMES).verdict == "different"


def test_layers_that_keras_has_quantised_are_not_different():
    plain = keras.Sequential([keras.Input((None, 32)), layers.Dense(8)])
    quantised = keras.models.clone_model(plain)
    quantised.set_weights(plain.get_weights())
    quantised.quantize("int8")
    assert check(plain, quantised, FRAMES, examples=0).verdict == "could not run"


@pytest.mark.parametrize("is_used", [False, True])
def test_one_float16_tensor_buys_only_its_own_noise(is_used):
    nodes = [
        helper.make_node("Cast", ["half"], ["cast"], to=TensorProto.FLOAT),
        helper.make_node("Add", ["x", "cast" if is_used else "offset"], ["sum"]),
        helper.make_node("Gelu", ["sum"], ["y"], approximate="tanh"),
    ]
    offset = normal(32) / 100
    model = one_node(nodes[not is_used :], half=offset.astype(np.float16), offset=offset)

    def reference(approximate):
        return lambda x: nn.functional.gelu(x + torch.tensor(offset), approximate=approximate)

    assert_parity(reference("tanh"), model, FRAMES)
    assert check(reference("none"), model, FRAMES).verdict == "different"


def test_an_interpreter_that_was_loaded_by_the_user(tmp_path):
    path = as_litert(in_torch(), tmp_path, CALIBRATION)
    with_bytes, with_path = Interpreter(model_content=path.read_bytes()), Interpreter(str(path))
    for interpreter, verdict in ((with_bytes, "different"), (with_path, "could not run")):
        # With its noise unknown, a right file may fail by a little, and is then not judged.
        right = check(in_torch(), interpreter, FRAMES)
        assert right.ok or (interpreter is with_path and right.verdict == verdict), str(right)
        assert check(in_torch(nn.SiLU), interpreter, FRAMES).verdict == verdict


def test_the_classes_of_a_quantised_file(tmp_path):
    class Classes(nn.Sequential):
        def forward(self, x):
            return super().forward(x).argmax(-1)

    path = quantised_onnx(Classes(*in_torch()), tmp_path, X)
    assert_parity(Classes(*in_torch()), path, FRAMES)
    assert check(Classes(*in_torch(nn.Tanh)), path, FRAMES).verdict == "different"
