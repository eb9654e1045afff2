"""Exported models as either side."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import torch
from ai_edge_litert.interpreter import Interpreter
from corpus.weights import randomized
from exports import FORMS, litert, onnx_file, saved_model
from keras import layers
from support import normal
from torch import nn

from examples import conformer_port
from layerparity import Input, Lengths, assert_parity, check
from weight_transfer import transfer

X, FRAMES = normal(2, 9, 4), Input(batch=(1, 3), time=(1, 12), features=4)
pytestmark = pytest.mark.filterwarnings("ignore")


def in_torch(epsilon=1e-5, activation=nn.Tanh):
    torch.manual_seed(0)
    parts = nn.Linear(4, 8), activation(), nn.Linear(8, 8), nn.LayerNorm(8, epsilon)
    return randomized(nn.Sequential(*parts))


def in_keras(epsilon=1e-5, activation=nn.Tanh, shape=(None, 4)):
    parts = layers.Dense(8), layers.Activation(activation.__name__.lower()), layers.Dense(8)
    port = keras.Sequential(
        [keras.Input(shape), *parts, layers.LayerNormalization(epsilon=epsilon)]
    )
    transfer(in_torch(epsilon, activation), port, example=X)
    return port


def written(kind, folder, **faults):
    form = FORMS[kind]
    return form.write((in_torch if form.is_torch else in_keras)(**faults), folder, X)


@pytest.mark.parametrize("kind", FORMS)
def test_a_right_export_is_equal_on_either_side(kind, tmp_path):
    path = written(kind, tmp_path)
    assert_parity(in_torch(), str(path), FRAMES)
    assert_parity(path, in_torch(), FRAMES)


@pytest.mark.parametrize("kind", FORMS)
def test_two_faults_are_placed_where_the_inside_can_be_read(kind, tmp_path):
    report = check(in_torch(), written(kind, tmp_path, epsilon=1e-3, activation=nn.Sigmoid), FRAMES)
    assert report.verdict == "different"
    if kind == "TorchScript":
        assert (report.layer, report.port_layer) == (None, None)
        return
    assert [(f.layer, f.cause) for f in report.faults] == [
        ("1", "activation"),
        ("3", "norm-epsilon"),
    ]
    assert all(fault.port_layer for fault in report.faults)


LOADERS = {
    "LiteRT": [
        lambda path: path.read_bytes(),
        lambda path: Interpreter(str(path)),
        lambda path: tf.lite.Interpreter(str(path)).get_signature_runner(),
    ],
    "SavedModel": [lambda path: tf.saved_model.load(str(path))],
    "ONNX": [onnx.load, onnxruntime.InferenceSession],
    ".pt2": [torch.export.load],
    "TorchScript": [torch.jit.load],
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_loaded_object_will_do(kind, tmp_path):
    path = written(kind, tmp_path)
    for load in LOADERS[kind]:
        assert_parity(in_torch(), load(path), FRAMES, examples=0)
        assert check(in_torch(1e-3), load(path), FRAMES, examples=0).layer in ("3", None)


def test_a_fixed_size_is_refused_before_anything_runs(tmp_path):
    def never(x):
        raise AssertionError

    port = in_keras(shape=(9, 4))
    port.export(tmp_path / "model", verbose=False)
    keras.Model(port.inputs[0], port.outputs[0]).save(tmp_path / "model.keras")
    torch.export.save(torch.export.export(in_torch(), (torch.tensor(X),)), tmp_path / "model.pt2")
    for name in ("model", "model.keras", "model.pt2"):
        with pytest.raises(ValueError, match=r"fixes axis 1 of \S+ at 9, but time is 1 to 12"):
            check(never, tmp_path / name, Input(batch=2, time=(1, 12), features=4))


def two_inputs(folder, *names):
    module = tf.Module()
    specs = [tf.TensorSpec((None, 4), name=name) for name in names]
    function = tf.function(lambda a, b: {"low": a - b, "high": a + 2 * b}, input_signature=specs)
    tf.saved_model.save(module, str(folder), signatures=function)
    return tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()


def test_names_come_before_order_and_a_doubt_is_refused(tmp_path):
    content, x = two_inputs(tmp_path, "right", "left"), Input(batch=(1, 3), features=4)
    assert_parity(
        lambda right, left: {"low": right - left, "high": right + 2 * left}, content, x, x
    )

    def unnamed(a, b):
        return {"low": a - b, "high": a + 2 * b}

    with pytest.raises(ValueError, match=r"left: float32\[any, 4\], right: .*keyword"):
        check(unnamed, content, x, x)
    assert_parity(unnamed, content, x.keyword(None, "right"), x.keyword(None, "left"))
    with pytest.raises(ValueError, match="in no order"):
        check(lambda right, left: (right - left, right + 2 * left), content, x, x)
    with pytest.raises(ValueError, match="takes 2 inputs and would get 1"):
        check(unnamed, content, x)


def test_integers_are_cast(tmp_path):
    reference, port = nn.Embedding(9, 4), keras.Sequential([layers.Embedding(9, 4)])
    transfer(reference, port, example=(ids := Input(batch=(1, 2), time=5).tokens(9)))
    assert_parity(reference, saved_model(port, tmp_path, np.zeros((2, 5), np.int32)), ids)


@pytest.mark.parametrize("name", ["a.tflite", "a.onnx", "a.pt2", "a.keras", "a.pt"])
def test_what_is_no_model_gets_one_error(name, tmp_path):
    with pytest.raises(FileNotFoundError, match="check the path"):
        check(in_torch(), tmp_path / name, FRAMES)
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match="Git LFS pointer"):
        check(in_torch(), tmp_path / name, FRAMES)


@pytest.mark.thorough
def test_the_example_conformer(tmp_path):
    reference, port, x, _ = conformer_port.pair()
    arrays = normal(2, 40, 20), np.array([40, 31], np.int32)
    for path in (litert(port, tmp_path, *arrays), onnx_file(reference, tmp_path, *arrays)):
        assert assert_parity(reference, path, x, Lengths()).precision == "float32"
    int8 = litert(port, tmp_path, *arrays, types=[])
    assert assert_parity(reference, int8, x, Lengths(), examples=0).precision == "int8"
