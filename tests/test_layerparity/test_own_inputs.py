"""With no Inputs, they are taken from the models. What those do not tell is asked for."""

import exports
import keras
import numpy as np
import pytest
import torch
from corpus.weights import randomized
from keras import layers
from torch import nn

from layerparity import Input, Lengths, check, record
from layerparity.own_inputs import OwnInputs
from layerparity.own_inputs.written import parsed, written
from weight_transfer import transfer

pytestmark = pytest.mark.filterwarnings("ignore")


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def changed(*texts):
    return OwnInputs(parsed(texts))


@pytest.mark.parametrize("export", [exports.keras_file, exports.saved_model])
def test_a_range_starts_where_the_windows_fit(export, tmp_path):
    # Below 9 frames, TensorFlow may return memory that it never wrote, and not raise.
    stages = [layers.Conv1D(6, 5, 2), layers.Conv1D(6, 3, 2), layers.Dense(3)]
    model = keras.Sequential([keras.Input((None, 4), name="x"), *stages])
    files = export(model, tmp_path, ones(2, 20, 4)), exports.litert(model, tmp_path, ones(2, 20, 4))
    report = check(*files, examples=0)
    assert report.ok, str(report)
    assert report.inputs[0].endswith("=Input(batch=(1, 3), time=(9, 128), features=4)")


class Frozen(nn.Module):
    def forward(self, x):
        return x.tanh().sum(1) / len(x[0])


def test_the_range_is_the_references_so_a_port_that_takes_less_is_different(tmp_path):
    file = exports.onnx_file(Frozen(), tmp_path, ones(2, 10, 4))
    assert check(Frozen(), file).cause == "frozen-size"
    report = check(file, lambda x: np.tanh(x).sum(1) / 10 + 0 * x[:, 1])
    assert (report.verdict, report.shape["time"]) == ("different", 1)


def test_an_embedding_tells_the_vocabulary_and_inputs_go_to_a_file_by_name(tmp_path):
    ids = keras.Input((None,), dtype="int32", name="ids")
    b, a = (keras.Input((None, 4), name=name) for name in "ba")
    model = keras.Model([ids, b, a], layers.Embedding(50, 4)(ids) + a - 2 * b)
    model.export(tmp_path / "model", verbose=False)
    report = check(model, tmp_path / "model", examples=0)
    assert report.ok, str(report)
    assert report.inputs[0].startswith("ids=Input(batch=(1, 3), time=(1, 64)).tokens(50)")


def test_the_vocabulary_of_a_bare_integer_input_is_asked_for(tmp_path):
    table = randomized(nn.Embedding(30, 4))
    file = exports.onnx_file(table, tmp_path, ones(2, 5, dtype="int64"))
    with pytest.raises(ValueError, match=r"--input 'input0=Input\(batch.*\.tokens\(N\)'"):
        check(table, file)
    report = check(table, file, changed("input0=Input(batch=2, time=5).tokens(30)"))
    assert report.sizes == {"batch": (2, 2), "time": (5, 5)}
    np.savez(tmp_path / "ids.npz", np.arange(30).reshape(6, 5))
    assert check(table, file, samples=tmp_path / "ids.npz").cases == 1


def test_channels_that_lie_elsewhere_in_the_port_are_followed(tmp_path):
    reference = randomized(nn.Conv2d(3, 4, 3))
    port = keras.Sequential([keras.Input((None, 12, 3)), layers.Conv2D(4, 3)])
    image = Input(n=1, c=3, h=9, w=12)
    transfer(reference, port, image.port_order("n", "h", "w", "c"))
    free = {"input": {0: "n", 2: "h"}}
    file = tmp_path / "model.onnx"
    given = (torch.ones(1, 3, 9, 12),)
    torch.onnx.export(
        reference, given, file, input_names=["input"], dynamic_axes=free, dynamo=False
    )
    report = check(file, port, examples=0)
    assert report.ok and '.port_order("batch", "height", "width", "channels")' in report.inputs[0]


def test_a_model_that_takes_only_multiples_gets_one_size_that_it_accepts():
    x = keras.Input((None, 2))
    model = keras.Model(x, x + layers.UpSampling1D(8)(layers.AveragePooling1D(8)(x)))
    assert check(model, model, examples=0).sizes["time"] == (32, 32)


def test_a_sequential_that_a_call_has_built_is_not_held_to_that_calls_sizes():
    model = keras.Sequential([layers.Dense(3)])
    model(ones(2, 5, 4))
    assert check(model, model, examples=0).sizes["time"] == (1, 64)


def test_a_changed_axis_changes_in_every_input_that_has_it():
    a, b = (keras.Input((None, 2), name=name) for name in "ab")
    model = keras.Model({"a": a, "b": b}, layers.Concatenate()([a, b]))
    change = changed("a=Input(batch=(1, 3), time=(70, 75), features=2)")
    report = check(model, lambda a, b: np.concatenate([a, b], -1), change, examples=0)
    assert report.ok and "time=(70, 75)" in report.inputs[1]


def test_a_recording_takes_the_models_own_inputs(tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
    assert check(record(model, to=tmp_path / "golden.safetensors"), model).sizes["batch"] == (1, 3)


@pytest.mark.parametrize(
    "item",
    [
        Input(n=(1, 2), c=3, total="n + c").within(-1, 1).port_order("n", "total", "c"),
        Input(n=2).tokens(9).keyword("a", None),
        Lengths(time="frames", side="left").as_mask("bool", False).keyword("mask"),
    ],
)
def test_what_is_printed_can_be_pasted_into_python_and_into_the_option(item):
    text = written(item)
    assert vars(eval(text)) == vars(parsed([f"x:0={text}"])["x:0"]) == vars(item)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("time=(1, 9)", "write it as"),
        ("x=Input(time=(1, 9)", "never closed"),
        ("x=Input(time=9).tokens(N)", "in place of N"),
        ("x=Input(time=exit())", "in place of exit"),
        ("x=Input(time=9).__class__()", "use only Input"),
        ("x=Input(time=(9, 1))", "low <= high"),
        ("y=Input(time=9)", "no input named 'y'; there are x"),
    ],
)
def test_a_bad_description_is_refused(text, said):
    model = keras.Sequential([keras.Input((3,), name="x"), layers.Dense(2)])
    with pytest.raises(ValueError, match=said):
        check(model, model, changed(text))


def test_samples_in_a_file_go_by_name_and_in_batches_that_the_model_takes(tmp_path):
    a, b = np.random.default_rng(0).random((2, 3, 2))
    a[2] = 1000
    np.savez_compressed(tmp_path / "real.npz", b=b, labels=np.arange(3), a=a)
    x = Input(batch=1, features=2).within(0, 1)
    pair = (lambda a, b: a - b), (lambda a, b: a.clip(max=99) - b)
    report = check(*pair, x, x, samples=tmp_path / "real.npz")
    assert report.shape == {"sample": 2, "batch": 1, "features": 2}


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"c": ones(1, 2), "d": ones(1, 2)}, "under the names a, b"),
        ({"a": ones(2), "b": ones(2)}, "give it all of those"),
        ({"a": np.array([print]), "b": ones(1, 2)}, "cannot read"),
        ({}, "holds no arrays"),
    ],
)
def test_a_file_of_other_samples_is_refused(arrays, said, tmp_path):
    np.savez(tmp_path / "real.npz", **arrays)
    x = Input(batch=1, features=2)
    with pytest.raises(ValueError, match=said):
        check(lambda a, b: a + b, np.add, x, x, samples=tmp_path / "real.npz")


def test_samples_that_neither_side_can_run_do_not_pass(tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
    np.savez(tmp_path / "real.npz", ones(2, 5))
    with pytest.raises(ValueError, match=r"raises on your samples of the shapes \(2, 5\)"):
        check(model, model, samples=tmp_path / "real.npz")
