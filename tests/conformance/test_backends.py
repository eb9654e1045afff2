"""Every kind of side, crossed with all that a side must do and each capability that it claims."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from exports import FORMS
from support import assert_close, normal
from torch import nn

from layerparity import record
from layerparity.recording.reading import opened
from parity_core.backends import side_for
from parity_core.errors import ModelError, Unsupported
from parity_core.rounding import ExactKernels, Perturbed, Upcast
from parity_core.side import Capability, Mode, Side

KERNEL, X = normal(4, 3, seed=1), normal(2, 5, 4)
HIDDEN = X.astype(np.float64) @ KERNEL
TRUTH = np.tanh(HIDDEN)
ALL = set(Capability)


def in_torch():
    model = nn.Sequential(nn.Linear(4, 3, bias=False), nn.Tanh()).eval()
    model[0].weight.data = torch.tensor(KERNEL.T)
    return model


def in_keras(library=keras):
    dense = library.layers.Dense(3, use_bias=False, name="dense")
    model = library.Sequential([library.Input((None, 4)), dense, library.layers.Activation("tanh")])
    dense.set_weights([KERNEL])
    return model


def exported(kind, folder):
    form = FORMS[kind]
    return form.write(in_torch() if form.is_torch else in_keras(), folder, X)


def recording(folder):
    return opened(record(in_torch(), X, to=folder / "golden.safetensors"), ())[0]


# Each computes tanh(x @ KERNEL). Name -> (folder -> model, its capabilities).
SIDES = {
    "torch module": (lambda _: in_torch(), ALL),
    "Keras 3 model": (lambda _: in_keras(), ALL),
    "tf_keras model": (lambda _: in_keras(tf_keras), ALL),
    "torch function": (lambda _: lambda x: torch.matmul(x, torch.tensor(KERNEL)).tanh(), ALL),
    "TensorFlow function": (lambda _: lambda x: tf.tanh(tf.matmul(x, KERNEL)), ALL),
    "tf.function": (lambda _: tf.function(lambda x: tf.tanh(tf.matmul(x, KERNEL))), ALL),
    **{
        kind: (partial(exported, kind), {Capability.TRACE})
        for kind in ("LiteRT", "SavedModel", "ONNX", ".pt2")
    },
    ".keras": (partial(exported, ".keras"), ALL),
    "TorchScript": (partial(exported, "TorchScript"), {Capability.DIFFERENTIATE, Capability.TRAIN}),
    "recording": (recording, {Capability.TRACE}),
    "NumPy function": (lambda _: lambda x: np.tanh(x @ KERNEL), {Capability.UPCAST}),
}


@pytest.fixture(params=SIDES, scope="module")
def made(request, tmp_path_factory):
    build, capabilities = SIDES[request.param]
    model = build(tmp_path_factory.mktemp("side"))
    side = model if isinstance(model, Side) else side_for(model)
    side.run([X])
    return side, capabilities


def only(outputs):
    (value,) = outputs.values()
    return value


def test_it_runs_and_repeats_and_leaves_its_input_alone(made):
    side, given = made[0], X.copy()
    first = only(side.run([given]))
    assert_close(first, TRUTH)
    assert np.array_equal(first, only(side.run([given]))) and np.array_equal(given, X)


def test_it_says_what_it_can_do_and_how_it_is_called(made):
    side, capabilities = made
    assert side.capabilities == capabilities and "(" in side.usage()


def test_a_wrong_input_is_the_models_error(made):
    with pytest.raises((ModelError, Unsupported)):
        made[0].run([X[..., :3]])
    assert_close(only(made[0].run([X])), TRUTH)


def test_upcasting(made):
    side, _ = made
    if not side.can(Capability.UPCAST):
        with pytest.raises(Unsupported):
            side.run([X], Mode(Upcast()))
        return
    wide = only(side.run([X], Mode(Upcast())))
    assert np.array_equal(wide.astype(np.float32), TRUTH.astype(np.float32))
    assert not np.array_equal(only(side.run([X])), TRUTH.astype(np.float32))


def test_other_roundings_change_only_the_last_digits(made):
    side, _ = made
    for rounding in (
        (Perturbed(0), Perturbed(1), ExactKernels()) if side.can(Capability.PATCH) else ()
    ):
        other = only(side.run([X], Mode(rounding)))
        assert_close(other, TRUTH)
        assert not np.array_equal(other, only(side.run([X])))


def test_tracing_and_patching(made):
    side, _ = made
    if not side.can(Capability.TRACE):
        with pytest.raises(Unsupported):
            side.trace([X])
        return
    graph = side.trace([X])
    assert_close(only(graph.outputs).array, TRUTH)
    assert only(graph.outputs).varies and graph.inputs[0].users
    hidden = [
        v
        for v in graph.values()
        if v.array.size == HIDDEN.size and np.allclose(v.array.ravel(), HIDDEN.ravel(), atol=1e-5)
    ]
    assert hidden
    if side.can(Capability.PATCH):
        (last,) = (user for value in hidden for user in value.users if user.computes)
        assert_close(
            last.replay([2 * last.inputs[0].array], {}, False)[0].ravel(),
            np.tanh(2 * HIDDEN).ravel(),
        )


def test_gradients(made):
    side, _ = made
    if not side.can(Capability.DIFFERENTIATE):
        with pytest.raises(Unsupported):
            side.gradients([X], lambda name, y: np.ones_like(y))
        return
    found = side.gradients([X], lambda name, y: np.ones_like(y))
    assert_close(found.inputs[0], (1 - TRUTH**2) @ KERNEL.T)
    assert len(found.weights) == len(side.weights())
