"""Signatures, state, sequences and damage."""

import shutil

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
import torch
from ai_edge_litert.interpreter import Interpreter
from exports import FORMS, onnx_file
from support import normal
from torch import nn

from layerparity import Input, assert_parity, check, record

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS, X = Input(batch=(1, 3), features=4), normal(2, 5, 4)
FRAMES = Input(batch=(1, 2), time=(2, 5), features=4)


def saved(folder, module=None, shape=(None, 4), **functions):
    module = module or tf.Module()
    signatures = {
        name: tf.function(function, [tf.TensorSpec(shape, name="x")], autograph=False)
        for name, function in functions.items()
    }
    if "serve" in signatures:
        module.serve = signatures["serve"]
    tf.saved_model.save(module, str(folder / "model"), signatures=signatures)
    return folder / "model"


def converted(path):
    return tf.lite.TFLiteConverter.from_saved_model(str(path)).convert()


@pytest.mark.parametrize(("form", "other"), [(str, "serve"), (converted, "sine")])
def test_the_signature_that_would_be_served_is_checked(form, other, tmp_path):
    functions = {other: lambda x: tf.sin(x), "serving_default": lambda x: tf.tanh(x)}
    model = form(saved(tmp_path, **functions))
    (note,) = assert_parity(np.tanh, model, ROWS).notes
    assert f"'serving_default' was checked and not {other!r}" in note
    assert check(np.sin, model, ROWS).verdict == "different"
    assert_parity(np.sin, model, ROWS, signature=other)
    with pytest.raises(ValueError, match="no signature 'third'; choose one of"):
        check(np.sin, model, ROWS, signature="third")


def test_a_signature_is_never_guessed(tmp_path):
    model = saved(tmp_path, serve=lambda x: tf.sin(x), other=lambda x: tf.tanh(x))
    with pytest.raises(ValueError, match="signature="):
        check(np.sin, model, ROWS)
    with pytest.raises(ValueError, match="neither side"):
        check(np.sin, np.sin, ROWS, signature="serve")


def test_a_keras_export_keeps_the_order_of_its_inputs(tmp_path):
    given = [keras.Input((4,), name=name) for name in ("second", "first")]
    keras.Model(given, given[0] - 2 * given[1]).export(tmp_path / "model", verbose=False)
    assert_parity(lambda a, b: a - 2 * b, tmp_path / "model", ROWS, ROWS)


class Leaky(nn.Module):
    def __init__(self, decay=0.5):
        super().__init__()
        self.decay = decay
        self.register_buffer("level", torch.zeros(1, 4))

    def forward(self, x):
        return self.level.mul_(self.decay).add_(x) + 0


@pytest.mark.parametrize("kind", ["SavedModel", "LiteRT", "program"])
def test_state_in_a_file_is_carried_and_put_back(kind, tmp_path):
    module = tf.Module()
    module.level = level = tf.Variable(tf.zeros([1, 4]))
    path = saved(tmp_path, module, (1, 4), step=lambda x: level.assign(0.5 * level + x) + 0)
    loaded, exported = tf.saved_model.load(str(path)), Leaky()
    program = torch.export.export(exported, (torch.ones(1, 4),))
    side = {"SavedModel": loaded, "LiteRT": converted(path), "program": program}[kind]
    assert_parity(Leaky(), side, row := Input(batch=1, features=4))
    assert check(Leaky(0.4), side, row).cause == "state"
    assert not (loaded.level.numpy().any() or exported.level.any())


def test_a_fused_lstm_starts_afresh(tmp_path):
    lstm = tf_keras.layers.LSTM(8, return_sequences=True)
    model = tf_keras.Sequential([tf_keras.Input((5, 4), batch_size=1), lstm])
    model.save(tmp_path / "model")
    (path := tmp_path / "model.tflite").write_bytes(converted(tmp_path / "model"))
    x = Input(batch=1, time=5, features=4)
    assert "reset_all_variables" in assert_parity(model, path, x, examples=0).notes[0]
    assert_parity(model, Interpreter(str(path)), x, examples=0)


@pytest.mark.parametrize("factor", [1, 2])
def test_an_output_may_be_a_sequence(factor):
    make = onnx.helper
    nodes = [
        make.make_node("Tanh", ["x"], ["t"]),
        make.make_node("SequenceConstruct", ["x", "t"], ["y"]),
    ]
    given = make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 4])
    made = make.make_tensor_sequence_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = make.make_graph(nodes, "graph", [given], [made])
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 20)], ir_version=10)
    report = check(lambda x: [x, torch.tanh(x) * factor], model, ROWS)
    assert report.verdict == ("equal" if factor == 1 else "different")


DAMAGE = {
    "is empty": lambda data: b"",
    "Git LFS pointer": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "is damaged": lambda data: data[: len(data) // 2],
}


def assert_each_damage_is_named(model, path, file):
    whole = file.read_bytes()
    for words, damaged in DAMAGE.items():
        file.write_bytes(damaged(whole))
        with pytest.raises(ValueError, match=words):
            check(model, path, FRAMES)
    file.write_bytes(whole)


@pytest.mark.parametrize("kind", [*FORMS, "recording"])
def test_damage_is_named_and_the_case_of_a_suffix_does_not_matter(kind, tmp_path):
    is_torch = kind == "recording" or FORMS[kind].is_torch
    model = nn.Linear(4, 300) if is_torch else keras.Sequential([keras.layers.Dense(300)])
    model(torch.tensor(X) if is_torch else X)
    if kind == "recording":
        path = record(model, FRAMES, to=tmp_path / "golden.SAFETENSORS", examples=0)
    else:
        path = FORMS[kind].write(model, tmp_path, X)
        path = shutil.move(path, path.with_name(path.name.upper()))
    assert_parity(model, path, FRAMES, examples=0)
    files = [path / "saved_model.pb", *path.glob("variables/*")] if path.is_dir() else [path]
    for file in files:
        assert_each_damage_is_named(model, path, file)


def test_damage_in_external_data(tmp_path):
    model = nn.Linear(4, 300)
    path = onnx_file(model, tmp_path, X)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data")
    assert_each_damage_is_named(model, path, tmp_path / "weights.data")
    (tmp_path / "weights.data").unlink()
    with pytest.raises(ValueError, match="which is missing"):
        check(model, path, FRAMES)
