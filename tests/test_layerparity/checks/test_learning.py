"""`check(..., gradients=True, training=True)`: faults that inference cannot show."""

import keras
import pytest
import tensorflow as tf
import tf_keras
import torch
from corpus import ENTRIES
from corpus.inputs import images
from corpus.weights import copy_layers, randomized
from support import normal, thorough_if
from torch import nn

from layerparity import Input, assert_parity, check
from weight_transfer import transfer

X = Input(batch=(2, 3), channels=3, time=(6, 10)).port_order("batch", "time", "channels")
LEARNING = {"gradients": True, "training": True, "examples": 2}


def pair(library=keras, momentum=0.9):
    body = [nn.Conv1d(3, 5, 3), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.2), nn.Conv1d(5, 2, 1)]
    reference, layers = randomized(nn.Sequential(*body)), library.layers
    port = library.Sequential(
        [
            library.Input((None, 3)),
            layers.Conv1D(5, 3, name="conv"),
            layers.BatchNormalization(momentum=momentum, epsilon=1e-5, name="norm"),
            layers.ReLU(),
            layers.Dropout(0.2),
            layers.Conv1D(2, 1, name="out"),
        ]
    )
    copy_layers(reference, port, conv="0", norm="1", out="4")
    return reference, port


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_correct_pair_passes_and_is_unchanged(library):
    reference, port = pair(library)
    before = [weight.tobytes() for weight in port.get_weights()]
    assert check(reference, port, X, **LEARNING).ok
    assert [weight.tobytes() for weight in port.get_weights()] == before


def test_momentum_the_wrong_way_round():
    reference, port = pair(momentum=0.1)
    report = check(reference, port, X, training=True)
    assert (report.layer, report.cause) == ("1", "norm-statistics") and "0.9" in report.fix
    assert check(reference, port, X, examples=0).ok


def test_a_frozen_layer():
    reference, port = pair()
    port.get_layer("conv").trainable = False
    report = check(reference, port, X, gradients=True)
    assert (report.layer, report.cause) == ("0", "weights") and "frozen" in report.evidence


def test_a_detached_weight():
    class Detached(nn.Conv1d):
        def forward(self, x):
            return nn.functional.conv1d(x, self.weight.detach(), self.bias)

    reference, port = pair()
    reference[4].__class__ = Detached
    report = check(reference, port, X, gradients=True)
    assert (report.layer, report.port_layer) == ("4", "out") and "detached" in report.evidence


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gradient_that_cancels_to_zero_is_no_fault(dtype, order):
    def shifted(x, y):
        return nn.functional.layer_norm(x + y, (5,))

    def unshifted(x, y):
        return nn.functional.layer_norm(x, (5,))

    sample = (normal(3, 5).astype(dtype), normal(3, 1).astype(dtype))
    assert check(*(shifted, unshifted)[::order], samples=[sample], gradients=True).ok


@pytest.mark.parametrize("gradient", [lambda g: g * 1e-12, lambda g: tf.sign(g) * 1e-12])
def test_a_tiny_gradient_is_not_taken_for_one_that_cancels(gradient):
    @tf.custom_gradient
    def leaking(y):
        return y, gradient

    sides = (lambda x, y: x + y.detach()), (lambda x, y: x + leaking(y))
    report = check(*sides, samples=[(normal(3, 5), normal(3, 5, seed=1))], gradients=True)
    assert report.verdict == "different" and "gradient of input 1" in report.finding


def test_a_value_within_rounding_of_a_kink_is_no_fault():
    at_the_kink = torch.tensor([[0.1, -0.5, 0.7]])
    sides = (lambda x: torch.relu(x - 0.1)), (lambda x: tf.nn.relu(x - 0.09999999))
    assert check(*sides, samples=[at_the_kink], gradients=True).ok


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", [e for e in ENTRIES if e.cause is None], ids=lambda e: e.name)
def test_correct_pairs_have_equal_gradients(entry):
    reference, port, *inputs = entry.build()
    report = check(reference, port, *inputs, gradients=True, examples=0)
    # A folded norm is equal in inference only: its weights are others, and would train otherwise.
    assert "folded" in report.evidence if entry.name == "folded_norm" else report.ok, str(report)


def test_a_frozen_norm():
    reference, port = pair()
    port.get_layer("norm").trainable = False
    report = check(reference, port, X, training=True)
    assert (report.layer, report.cause) == ("1", "norm-statistics") and "frozen" in report.evidence


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_the_strided_shortcut_of_a_resnet(library):
    reference = randomized(nn.Sequential(nn.Conv2d(6, 8, 1, 2)))
    port = library.Sequential(
        [library.Input((None, None, 6)), library.layers.Conv2D(8, 1, 2, name="c")]
    )
    copy_layers(reference, port, c="0")
    assert check(reference, port, images(6, (8, 20), (8, 20)), gradients=True).ok


@pytest.mark.parametrize(
    "library", [thorough_if(x is tf_keras, x, id=x.__name__) for x in (keras, tf_keras)]
)
def test_dropout_inside_an_rnn_that_torch_lacks_is_a_difference(library):
    gru = nn.GRU(3, 4, batch_first=True)
    port = library.layers.GRU(4, return_sequences=True, dropout=0.2, recurrent_dropout=0.3)
    transfer(gru, port, example=normal(1, 4, 3), verify=False)
    x = Input(batch=2, time=(2, 4), features=3)
    assert_parity(lambda x: gru(x)[0], port, x, examples=0)
    report = check(lambda x: gru(x)[0], port, x, training=True, examples=0)
    assert report.cause == "dropout" and "rate of 0.2" in report.evidence


def test_a_batch_of_one_that_torch_cannot_train_on_is_no_fault():
    sides = nn.BatchNorm1d(3), keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    assert_parity(*sides, Input(batch=(1, 6), features=3), training=True)
    assert check(*sides, Input(batch=1, features=3), training=True).verdict == "could not run"


def test_a_padding_index_freezes_one_row():
    reference, port = nn.Sequential(nn.Embedding(9, 4, 2)), keras.layers.Embedding(9, 4)
    transfer(randomized(reference), port, example=torch.arange(9)[None])
    report = check(reference, port, Input(batch=2, time=(4, 9)).tokens(9), gradients=True)
    assert report.cause == "weights" and "padding_idx" in report.evidence


def test_a_batch_of_one_through_a_batch_norm_and_a_transposition():
    norm, port = nn.BatchNorm2d(3, 1e-3).eval(), keras.layers.BatchNormalization()
    port.build((1, 2, 2, 3))

    def frames(x):
        return keras.ops.reshape(port(keras.ops.transpose(x, (0, 2, 3, 1))), (1, 4, 3))

    image = Input(batch=1, channels=3, height=2, width=2)
    assert check(lambda x: norm(x).flatten(2).mT, frames, image, gradients=True, examples=0)


@pytest.mark.parametrize("is_packed", [False, True])
def test_cudnn_is_asked_for_gradients_in_training_mode_with_no_dropout(monkeypatch, is_packed):
    lstm, modes = nn.LSTM(3, 4, 2, dropout=0.5, batch_first=True).eval(), set()

    def noting(*args):
        if torch.is_grad_enabled() and args[4 + is_packed] == 2:
            modes.add(args[5 + is_packed : 7 + is_packed])
        return torch.lstm(*args)

    def model(x):
        if is_packed:
            return lstm(nn.utils.rnn.pack_sequence(list(x)))[0].data
        return lstm(x)[0]

    monkeypatch.setitem(vars(torch._VF), "lstm", noting)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda x: True)
    assert_parity(model, model, normal(2, 5, 3), gradients=True)
    assert modes == {(0.0, True)} and not lstm.training and torch._VF.lstm is noting
