"""The twins as ordinary modules of their frameworks."""

import copy

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from support import assert_close, assert_same_weights, drawn_twin, normal, run, small

import impl_tf
import impl_torch
from conformer_spec import Spec, Stage, preset
from layerparity.checks.gradients import random_cotangent
from layerparity.twins.building import new_twin
from parity_core.backends import side_for
from weight_transfer import TransferError, get_weights, transfer

both = pytest.mark.parametrize("framework", ["torch", "tf"])


@both
@pytest.mark.parametrize("training", [False, True])
def test_tf1_batchnorm_with_its_defaults(framework, training):
    twin = new_twin(preset("tf1-batchnorm"), framework)
    x = np.random.default_rng(0).uniform(-10, 10, (3, 12, 80)).astype(np.float32)
    outputs, lengths = side_for(twin, training=training).run([x]).values()
    assert (outputs.shape, lengths.tolist()) == ((3, 3, 512), [3, 3, 3])


@both
def test_dropout_acts_in_training_only(framework):
    twin = drawn_twin(preset("thanhtvt", 8, channels=8, dropout=0.5), framework)
    sides = (side_for(twin, training=mode) for mode in (False, False, True))
    outputs = [side.run([normal(2, 20, 8)])["output[0]"] for side in sides]
    assert np.array_equal(outputs[0], outputs[1]) and not np.array_equal(outputs[0], outputs[2])


@both
def test_a_twin_does_its_own_length_arithmetic(framework, monkeypatch):
    spec = small("thanhtvt")
    for owner, name in [(Spec, "output_length"), (Spec, "min_length"), (Stage, "output_size")]:
        monkeypatch.delattr(owner, name)
    assert run(new_twin(spec, framework), normal(2, 9, 10), np.array([9, 4]))[1].tolist() == [3, 1]


def test_thanhtvt_has_its_l2_penalty():
    twin = drawn_twin(small("thanhtvt"), "tf")
    squares = sum(np.square(weight).sum() for weight in get_weights(twin).values())
    assert float(sum(twin.losses)) == pytest.approx(1e-6 * squares, rel=1e-5)


def test_a_functional_model_trains_saves_and_loads(tmp_path):
    spec = small("tf1-batchnorm")
    twin = impl_tf.ConvSubsampling(spec)
    x, lengths = keras.Input((None, spec.features)), keras.Input((), dtype="int32")
    model = keras.Model([x, lengths], keras.layers.Dense(1)(twin(x, lengths=lengths)[0]))
    inputs, before = [normal(4, 16, spec.features), np.array([16, 9, 3, 12])], get_weights(twin)
    model.compile("sgd", "mse")
    model.fit(inputs, normal(4, 4, 1), verbose=0)
    assert not any(
        np.array_equal(w, before[n]) for n, w in get_weights(twin).items() if "bias" not in n
    )
    model.save(tmp_path / "model.keras")
    inputs[0] = normal(4, 23, spec.features)
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict(inputs, verbose=0), model(inputs).numpy())


def test_a_torch_model_trains_and_copies():
    twin = impl_torch.ConvSubsampling(small("tensorflowasr"))
    model = torch.nn.ModuleDict({"front": twin})
    twin(torch.randn(3, 20, twin.spec.features), [20, 7, 13])[0].square().sum().backward()
    assert all(p.grad.any() for name, p in model.named_parameters() if "conv.bias" not in name)
    assert_same_weights(get_weights(copy.deepcopy(model)["front"]), get_weights(twin))


@pytest.mark.parametrize(
    ("time", "lengths", "message"),
    [(6, [6], "minimum is 7"), (9, [10], "out of range"), (9, [9, 9], "one integer per")],
)
def test_a_graph_refuses_bad_input_when_it_runs(time, lengths, message):
    twin = new_twin(preset("sooftware", 8, channels=2), "tf")
    signature = [tf.TensorSpec((None, None, 8)), tf.TensorSpec((None,), tf.int32)]
    graph = tf.function(lambda x, n: twin(x, lengths=n), input_signature=signature)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        graph(normal(1, time, 8), lengths)


@both
@pytest.mark.parametrize("name", ["sooftware", "thanhtvt"])
def test_a_long_input_takes_the_default_pieces(name, framework):
    spec = preset(name, channels=(256, 2))
    twin = drawn_twin(spec, framework)
    x, lengths = normal(2, 5003, 80), np.array([5003, 2998])
    assert x.shape[1] > (twin.pieces.time if framework == "torch" else 16 * twin.pieces.frames)
    in_pieces = run(twin, x, lengths)[0]
    twin.pieces.time = twin.pieces.frames = x.size
    assert_close(in_pieces, run(twin, x, lengths)[0])


@both
def test_gradients_flow_through_pieces(framework):
    twin = drawn_twin(small("nemo"), framework)
    x, lengths = normal(3, 60, twin.spec.features), np.array([60, 31, 44])

    def found():
        gradients = side_for(twin).gradients([x, lengths], random_cotangent({}))
        assert len(gradients.weights) == len(twin.spec.weight_shapes())
        return [gradients.inputs[0], *gradients.weights.values()]

    whole = found()
    setattr(twin.pieces, *(("time", 60) if framework == "torch" else ("frames", 3)))
    for in_pieces, expected in zip(found(), whole, strict=True):
        assert_close(in_pieces, expected)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy):
    source = drawn_twin(small("tensorflowasr"), "torch")
    twin = impl_tf.ConvSubsampling(source.spec, dtype=policy)
    transfer(source, twin)
    x, lengths = normal(2, 20, source.spec.features), np.array([20, 9])
    expected, actual = run(source, x, lengths)[0], run(twin, x, lengths)[0]
    assert actual.dtype.name == policy.removeprefix("mixed_")
    eps = torch.finfo(getattr(torch, actual.dtype.name)).eps
    assert np.abs(actual.astype(np.float32) - expected).max() < 4 * eps * np.abs(expected).max()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (
            preset("sooftware", 8, channels=(4, 5)),
            r"stages.1.conv.kernel is \(3, 3, 4, 4\).*4, 5\)",
        ),
        (preset("thanhtvt", 8, channels=4), "flatten is 'channel' in the source"),
        (preset("espnet", 8, channels=4), "projection.kernel is absent"),
    ],
)
def test_a_misfit_is_named_and_changes_nothing(target, message):
    twin = drawn_twin(target, "tf")
    before = get_weights(twin)
    with pytest.raises(TransferError, match=message):
        transfer(drawn_twin(preset("sooftware", 8, channels=4), "torch", seed=1), twin)
    assert_same_weights(get_weights(twin), before)


def test_keras_takes_lengths_in_a_list_or_from_torch():
    twin = drawn_twin(small("nemo"), "tf")
    x, lengths = normal(2, 20, twin.spec.features), np.array([20, 9])
    expected = run(twin, x, lengths)[0]
    assert_close(twin.predict([x, lengths], verbose=0)[0], expected)
    assert_close(run(twin, x, torch.tensor(lengths))[0], expected)
