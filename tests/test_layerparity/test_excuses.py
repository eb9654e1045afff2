"""Each excuse for a false alarm, beside a real fault at the same place that it must not hide."""

import copy
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.inputs import images
from corpus.weights import keras_weights, randomized
from support import normal
from torch import nn

from layerparity import Input, assert_parity, check, compare, verdicts
from parity_core.noise import Noise
from parity_core.rounding import FLOAT64
from weight_transfer import transfer

pytestmark = pytest.mark.filterwarnings("ignore")
X, KERNEL = Input(batch=(1, 3), time=(2, 12), features=8), normal(8, 8)


def product(x):
    return tf.matmul(x, KERNEL)


def stale(factor, function=product, shape=(None, None, 8)):
    """Its trace keeps a factor that its Python no longer has."""
    setting = {"factor": factor}
    traced = tf.function(
        lambda x: function(x) * setting["factor"], [tf.TensorSpec(shape)], autograph=False
    )
    traced.get_concrete_function()
    setting["factor"] = 1.0
    return traced


@pytest.mark.parametrize("order", [1, -1], ids=["as the port", "as the reference"])
@pytest.mark.parametrize("factor", [1.0005, 2.0])
def test_a_stale_trace_is_judged_and_not_its_python(order, factor):
    x = normal(1, 3, 8) * (np.arange(8) > 0)
    assert compare(*(product, stale(factor))[::order], x).verdict == "different"
    assert check(*(product, stale(factor))[::order], X).cause == "compilation"
    assert_parity(*(product, stale(1.0))[::order], X)


def test_the_noisy_kernels_of_a_compiled_port_excuse_no_more_than_their_noise():
    reference = randomized(nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8)))
    port = keras.Sequential(
        [keras.layers.Conv2D(8, 3), keras.layers.GroupNormalization(2, epsilon=1e-5)]
    )
    port.build(shape := (None, None, None, 3))
    port.set_weights([weight for layer in reference for weight in keras_weights(layer)])
    image = images(3, (200, 200), (224, 224))
    report = assert_parity(reference, stale(1.0, port, shape), image, examples=0)
    assert not check(reference, stale(1 + 3 * report.resolution, port, shape), image, examples=0)


def test_a_compiled_port_with_masks_of_its_own_is_held_to_its_averages():
    def dropped(x):
        return tf.nn.dropout(product(x), 0.1)

    x = Input(batch=2, time=30, features=8)
    report = assert_parity(dropped, stale(1.0, dropped), x, training=True, examples=0)
    assert "averages" in str(report) and 0.005 < report.resolution < 0.1
    faulty = stale(1 + 3 * report.resolution, dropped)
    assert check(dropped, faulty, x, training=True, examples=0).cause == "compilation"

    def only_in_python(x):
        return dropped(x) if tf.executing_eagerly() else product(x)

    assert not check(dropped, stale(1.0, only_in_python), x, training=True, examples=0)


def test_each_output_has_its_own_cotangent():
    def mid_and_side(x):
        return x + x.sin(), x - x.sin()

    def detached(x):
        return x + x.sin().detach(), x - x.sin().detach()

    assert check(mid_and_side, detached, X, gradients=True).verdict == "different"


@pytest.mark.parametrize("factor", [1.0, 1.001])
def test_the_sums_of_a_backward_pass_are_no_fault(factor):
    table = normal(50_000, 16)

    @tf.custom_gradient
    def scaled_gradient(x):
        return x, lambda gradient: gradient * factor

    def port(x):
        return tf.matmul(scaled_gradient(x), table, transpose_b=True)

    x = Input(batch=(1, 2), features=16)
    report = check(lambda x: x @ torch.tensor(table).T, port, x, gradients=True, examples=0)
    assert report.ok == (factor == 1), str(report)


@pytest.mark.parametrize("leak", [0, 1e-6])
def test_a_kernels_rounding_where_the_reference_gives_exact_zeros(leak):
    cancelling = np.float32([[3, 7, 11, 13, 5, -39]] * 4).T

    def port(x):
        return x, tf.tile(x, [1, 6]) @ cancelling + leak * x

    report = check(lambda x: (x, x.new_zeros(len(x), 4)), port, Input(batch=(2, 9), features=1))
    assert report.ok == (not leak), str(report)


@pytest.mark.parametrize("factor", [1.0, 1.08])
def test_values_on_either_side_of_many_kinks(factor):
    """Some lie within rounding of zero, even a small step away."""
    x, angles = normal(500, 1000), normal(500, 1000, seed=1)
    x[0, :12] *= 1e-9

    @tf.custom_gradient
    def scaled_gradient(x):
        return x, lambda gradient: gradient * factor

    def reference(x):
        angle = torch.tensor(angles)
        return torch.relu(x + (angle.sin() ** 2 + angle.cos() ** 2 - 1))

    def port(x):
        angle = tf.constant(angles)
        return tf.nn.relu(scaled_gradient(x) + (1 - tf.sin(angle) ** 2 - tf.cos(angle) ** 2))

    report = check(reference, port, samples=[x], gradients=True)
    assert report.ok == (factor == 1), str(report)


def test_fresh_norms_are_paired_by_what_they_see():
    norms = nn.ModuleList([nn.BatchNorm1d(4), nn.BatchNorm1d(4)])
    x = Input(batch=2, features=4)

    def report(momentum):
        first = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
        second = keras.layers.BatchNormalization(momentum=momentum, epsilon=1e-5)
        return check(
            lambda x: norms[0](x) + norms[1](x * 1.4).tanh(),
            lambda x: first(x) + tf.tanh(second(x * 1.4)),
            x,
            training=True,
            gradients=True,
        )

    assert report(0.9).ok and report(0.8).cause == "norm-statistics"


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_the_ranks_of_saturated_values(name):
    kernel = normal(8, 1000) / 3

    def reference(x):
        return getattr(x @ torch.tensor(kernel), name)().topk(50).indices

    def port(x, bias=0.0):
        return tf.math.top_k(getattr(tf, name)(tf.matmul(x, kernel) + bias), 50).indices

    assert_parity(reference, port, X)
    assert_parity(port, reference, X)
    assert not check(reference, lambda x: port(x, normal(1000) / 1000), X)


def rotated(positions_in):
    """Data in bfloat16, and positions in this type."""
    rates = torch.tensor([1.0, 0.1] * 4)

    def model(x):
        positions = torch.arange(x.shape[1]).to(positions_in).float()
        return x.bfloat16() * (positions[:, None] * rates).cos().bfloat16()

    return model


def test_positions_must_keep_the_digits_that_the_reference_keeps():
    short, long = (Input(batch=1, time=(2, most), features=8) for most in (256, 600))
    exact, rounded = rotated(torch.float32), rotated(torch.bfloat16)
    assert_parity(exact, rounded, short, examples=0)
    assert check(exact, rounded, long, examples=0).shape["time"] == 258

    def in_float32(x):
        return x * (torch.arange(x.shape[1])[:, None] * torch.tensor([1.0, 0.1] * 4)).cos()

    assert_parity(in_float32, exact, long, examples=0)
    assert check(in_float32, rounded, long, examples=0).verdict == "different"


def test_a_range_whose_long_inputs_are_all_lost_is_not_equal():
    long = Input(batch=1, time=(2, 600), features=8)
    report = check(rotated(torch.bfloat16), rotated(torch.float32), long, examples=0)
    assert report.verdict == "could not run" and "wherever time is above" in report.finding


def own_mask(*shape):
    """Stochastic depth and its kin, as torch models write them. None is the input's size."""

    def dropped(x):
        sizes = [own if size is None else size for size, own in zip(shape, x.shape, strict=True)]
        return x + x.sin() * x.new_empty(sizes).bernoulli_(0.8) / 0.8

    return dropped


def keras_mask(*shape):
    dropout = keras.layers.Dropout(0.2, noise_shape=shape)
    return lambda x: x + dropout(tf.sin(x))


def tensorflow_mask(*shape):
    def dropped(x):
        sizes = [own if size is None else size for size, own in zip(shape, x.shape, strict=True)]
        return x + tf.sin(x) * tf.cast(tf.random.uniform(sizes) >= 0.2, x.dtype) / 0.8

    return dropped


MASKS = {
    "values": (None, None, None),
    "items": (None, 1, 1),
    "rows": (None, None, 1),
    "columns": (None, 1, None),
}


@pytest.mark.parametrize("ours", MASKS)
@pytest.mark.parametrize(
    "makers", [(own_mask, keras_mask), (own_mask, tensorflow_mask), (keras_mask, keras_mask)]
)
def test_which_values_are_dropped_together(ours, makers):
    square = Input(batch=2, rows=4, columns=4)
    for theirs, shape in MASKS.items():
        sides = makers[0](*MASKS[ours]), makers[1](*shape)
        report = check(*sides, square, training=True, examples=0)
        assert report.cause == (None if ours == theirs else "dropout"), str(report)


def test_a_mask_that_drops_nothing_needs_no_counterpart():
    def never(x):
        return x * tf.floor(1 + tf.random.uniform((len(x), 1, 1)))

    assert_parity(lambda x: torch.clone(x), never, X, training=True)


def test_one_table_in_half_precision_does_not_make_a_half_precision_model():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(4, 8).half()
            self.dense, self.act = nn.Linear(8, 8), nn.GELU()

        def forward(self, ids):
            return self.act(self.dense(self.table(ids).float()))

    port = copy.deepcopy(reference := Net())
    port.act.approximate = "tanh"
    assert check(reference, port, Input(batch=2, time=5).tokens(4)).cause == "activation"


def test_a_mixed_policy_with_a_float32_head_is_half_precision():
    reference = randomized(nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2)))
    plain, mixed = (
        keras.Sequential([keras.layers.Dense(16, "tanh", dtype=policy), keras.layers.Dense(2)])
        for policy in ("float32", "mixed_float16")
    )
    transfer(reference, plain, example=X)
    mixed.build((None, None, 8))
    mixed.set_weights(plain.get_weights())
    assert assert_parity(reference, mixed, X).precision == "float16"


@pytest.mark.parametrize("step", ["shrunk", "diagnose"])
def test_a_bug_in_diagnosis_does_not_cost_the_verdict(step, monkeypatch, caplog):
    monkeypatch.setattr(verdicts, step, lambda *arguments: {}["ours"])
    report = check(np.tanh, np.sin, X)
    assert report.verdict == "different" and "A bug in layerparity" in str(report)
    assert "KeyError" in caplog.text
    caplog.clear()


def test_a_constant_of_bytes_is_diagnosed():
    def times(factor):
        return lambda x: x * torch.tensor(factor, dtype=torch.uint8)

    assert "2" in check(times(2), times(3), X).fix


@pytest.mark.parametrize(("left", "is_equal"), [(1e-39, True), (1e-36, False)])
def test_only_what_tensorflow_flushes_to_zero_is_excused(left, is_equal):
    def port(x):
        return x, np.full_like(x, left)

    assert check(lambda x: (x, np.zeros_like(x)), port, Input(time=(2, 9))).ok == is_equal


@pytest.mark.parametrize(("left", "is_equal"), [(1e-310, True), (1e-39, False)])
def test_float64_is_excused_only_its_own_denormals(left, is_equal):
    # A copy, as the judge passes.
    noise = Noise(np.zeros(3), replace(FLOAT64))
    assert noise.gap("output", np.full(3, left)).ok == is_equal
