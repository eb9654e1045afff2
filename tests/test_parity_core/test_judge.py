"""The noise rule, on pairs where one allowance for a whole tensor would go wrong."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.inputs import images
from corpus.weights import keras_weights, randomized
from torch import nn

from layerparity import Input, assert_parity, check
from parity_core.backends import side_for
from parity_core.operations import Hook
from parity_core.rounding import perturbed
from parity_core.side import Mode

X = Input(batch=(1, 3), time=(2, 20), features=8)


def dense_pair(units, fan_in=8):
    linear, dense = nn.Linear(fan_in, units), keras.layers.Dense(units)
    dense.build((None, fan_in))
    dense.set_weights(keras_weights(linear))
    return linear, dense


@pytest.mark.parametrize("large", [300, 1e9, -1e4])
@pytest.mark.parametrize("count", [1, 7])
def test_large_values_hide_no_fault_in_the_rest(large, count):
    offset = np.float32([large] * count + [0] * (8 - count))

    def reference(x):
        return x.tanh() + torch.from_numpy(offset)

    assert check(reference, lambda x: tf.tanh(x) + offset, X).ok
    assert check(reference, lambda x: tf.tanh(x) * 1.0002 + offset, X).verdict == "different"


def test_a_port_does_not_excuse_itself():
    linear, dense = dense_pair(8)

    def port(x):
        with torch.autocast("cpu", torch.bfloat16):
            return linear(x).float()

    report = check(dense, port, X)
    assert (report.verdict, report.cause) == (
        "different",
        "precision",
    ) and "bfloat16" in report.evidence
    assert check(dense, torch.autocast("cpu", torch.bfloat16)(linear), X).verdict == "different"


def test_a_formula_that_cancels_is_a_loss_of_precision():
    def one_pass(x):
        mean = tf.reduce_mean(x, -1, True)
        return (x - mean) * tf.math.rsqrt(tf.reduce_mean(x * x, -1, True) - mean * mean + 1e-5)

    report = check(nn.LayerNorm(8), one_pass, X.within(100, 101))
    assert (report.verdict, report.cause) == ("different", "precision")


def test_a_stock_layers_own_rounding_is_no_fault():
    reference = randomized(nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8)))
    port = keras.Sequential(
        [keras.layers.Conv2D(8, 3), keras.layers.GroupNormalization(2, epsilon=1e-5)]
    )
    port.build((None, None, None, 3))
    port.set_weights([weight for layer in reference for weight in keras_weights(layer)])
    report = assert_parity(reference, port, images(3, (200, 200), (224, 224)), examples=0)
    assert any("Stock layers" in note for note in report.notes)


def sines(library, positions, width=64):
    rates = library.exp(library.arange(width, dtype=library.float32) * (-math.log(1e4) / width))
    return library.sin(library.arange(positions, dtype=library.float32)[:, None] * rates)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_table_of_sines_is_as_uncertain_as_float32_makes_it(is_stored):
    stored = sines(torch, 2000)
    exact = np.sin(np.arange(2000)[:, None] * np.exp(np.arange(64) * (-math.log(1e4) / 64)))

    def reference(x):
        return x + (stored[: x.shape[1]] if is_stored else sines(torch, x.shape[1]))

    x = Input(batch=1, time=(1, 1999), features=64)
    assert_parity(reference, lambda x: tf.add(x, exact[: x.shape[1]].astype("f")), x, examples=0)
    shifted = exact * (1 + 1e-3 * (np.arange(2000) > 100))[:, None]
    assert not check(reference, lambda x: tf.add(x, shifted[: x.shape[1]].astype("f")), x).ok


def test_underflow_on_one_side_is_no_fault_and_overflow_is():
    linear, dense = dense_pair(300)
    assert_parity(
        lambda x: linear(x).softmax(-1).log(), lambda x: tf.math.log(tf.nn.softmax(dense(x))), X
    )
    report = check(
        lambda x: x.logsumexp(-1), lambda x: tf.math.log(tf.reduce_sum(tf.exp(x), -1)), X
    )
    assert report.verdict == "different" and "inf" in report.finding


def test_ties_go_either_way():
    linear, dense = dense_pair(300)
    assert_parity(
        lambda x: linear(x).sigmoid().argmax(-1), lambda x: tf.argmax(tf.sigmoid(dense(x)), -1), X
    )
    assert_parity(
        lambda x: x.relu().topk(5).indices, lambda x: tf.math.top_k(tf.nn.relu(x), 5).indices, X
    )
    assert not check(lambda x: x.argmax(-1), lambda x: tf.argmax(tf.abs(x), -1), X).ok


def test_integers_are_not_floats():
    report = check(lambda x: x.argmax(-1), lambda x: tf.cast(tf.argmax(x, -1), tf.float32), X)
    assert "int64 against float32" in report.finding


def test_a_fault_of_ours_is_not_taken_for_the_models():
    class Broken(Hook):
        def operation(self, operation, proceed):
            raise KeyError("ours")

    with pytest.raises(RuntimeError, match="layerparity failed") as raised:
        side_for(nn.Tanh()).run([np.ones(3, "f")], Mode(hooks=[Broken()]))
    assert isinstance(raised.value.__cause__, KeyError)


def test_float64_made_from_float32_is_perturbed_and_round_numbers_are_not():
    drawn = np.random.default_rng(0).standard_normal(1000, np.float32).astype(np.float64)
    assert 400 < (perturbed(drawn, 0) != drawn).sum() < 600
    counts = np.arange(1000.0)
    assert np.array_equal(perturbed(counts, 0), counts)
