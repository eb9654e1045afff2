"""Pairs whose verdict needs the right cases, or care with state, padding and odd outputs."""

import copy

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.weights import keras_weights, randomized
from support import normal, python
from torch import nn

from layerparity import Input, Lengths, assert_parity, check, compare

X = Input(batch=(1, 3), time=(2, 20), features=4)


def test_silence_is_tried():
    pair = (
        (lambda x: nn.functional.normalize(x, dim=-1)),
        lambda x: x / tf.norm(x, axis=-1, keepdims=True),
    )
    assert "with zeros along" in check(*pair, X).finding
    assert check(*pair, X.within(1, 2)).ok


@pytest.mark.parametrize(("block", "low"), [(64, 1), (160, 1), (400, 1), (128, 1100)])
def test_multiples_of_a_block_are_tried(block, low):
    x = Input(batch=1, time=(low, low + 999))
    report = check(np.tanh, lambda x: np.tanh(x) + (x.shape[1] % block == 0), x, examples=0)
    assert report.shape["time"] % block == 0


def masked_mean(x, lengths):
    return (x * (torch.arange(x.shape[1]) < lengths[:, None])[..., None]).sum(1) / lengths[:, None]


def test_a_batch_of_one_is_padded_too():
    x = Input(batch=1, time=(2, 20), features=4)
    assert check(masked_mean, lambda x, n: tf.reduce_mean(x, 1), x, Lengths()).cause == "length"
    assert_parity(lambda x, n: x[:, : n.max()].tanh(), lambda x, n: tf.tanh(x), x, Lengths())


class Running(nn.Module):
    def __init__(self, keeps=True):
        super().__init__()
        self.keeps, self.total, self.seen = keeps, None, []

    def forward(self, x):
        y = x.cumsum(1) + (0 if self.total is None else self.total)
        self.total = y[:, -1:] if self.keeps else None
        self.seen.append(len(x))
        return y


class KerasRunning(keras.Layer):
    total = 0.0

    def call(self, x):
        y = tf.cumsum(x, 1) + self.total
        if tf.executing_eagerly():
            self.total = y[:, -1:]
        return y


def test_state_is_exercised_and_put_back():
    reference, port = Running(), KerasRunning()
    assert_parity(reference, port, X)
    assert (reference.total, reference.seen, port.total) == (None, [], 0)
    report = check(Running(keeps=False), port, X)
    assert report.cause == "state" and "earlier calls" in report.finding


def test_state_that_cannot_be_put_back_is_not_blamed_on_dropout():
    def counting():
        calls = []
        return lambda x: calls.append(1) or x * len(calls)

    assert check(counting(), counting(), X).verdict == "could not run"
    assert check(lambda x: x, counting(), X).cause == "unknown"


def test_a_case_does_not_depend_on_those_before_it():
    class Shrinking(nn.Module):
        window = 4

        def forward(self, x):
            self.window = min(self.window, x.shape[1])
            return x * self.window

    assert_parity(Shrinking(), lambda x: x * min(4, x.shape[1]), X)


def leaky(x, lengths):
    return x - x.mean(1, keepdims=True), lengths - 1


def test_a_defect_that_both_share_is_a_note_unless_isolation_is_asked_for():
    notes = " ".join(assert_parity(leaky, leaky, X, Lengths()).notes)
    assert "let padding in" in notes and "number of real frames" in notes
    mixer = randomized(nn.Sequential(nn.Linear(4, 4), nn.Softmax(1), nn.Linear(4, 2)))
    twin = copy.deepcopy(mixer)
    report = check(lambda x, n: mixer(x), lambda x, n: twin(x), X, Lengths(isolated=True))
    assert (report.layer, report.cause) == ("1", "length") and "itself alone" in report.evidence


@pytest.mark.parametrize(("dtype", "real"), [("int64", 1), (torch.bool, False), (tf.float32, 1)])
def test_values_under_a_mask_do_not_count(dtype, real):
    def reference(x, mask):
        assert mask.shape == x.shape[:2] and (mask[:, 0] == real).all()
        return x.tanh() * (mask == real)[..., None]

    mask = Lengths().as_mask(dtype, real)
    assert_parity(reference, lambda x, mask: tf.tanh(x), X, mask)

    def wrong_when_padded(x, mask):
        return tf.tanh(x) + float(np.ptp(np.float32(mask)))

    assert not check(reference, wrong_when_padded, X, mask).ok


@pytest.mark.parametrize("nest", [lambda y, c: {"y": y, "cache": c}, lambda y, c: (c, y)])
def test_an_unreadable_output_is_unchecked(nest):
    report = assert_parity(
        lambda x: nest(x.tanh(), object()), lambda x: nest(tf.tanh(x), [x, (x, x)]), X
    )
    assert report.unchecked in (["output['cache']"], ["output[0]"]) and "1 unchecked" in str(report)
    assert not check(lambda x: nest(x.tanh(), object()), lambda x: nest(x, [x]), X).ok


def test_an_output_that_is_always_nan_proves_nothing():
    def model(x):
        return x, x * np.nan

    report = check(model, model, X)
    assert (report.verdict, report.unchecked) == ("could not run", ["output[1]"])


@pytest.mark.parametrize(
    ("scale", "hidden"), [(1e-6, ["up", "act", "down"]), (0, ["up", "act", "down"]), (0.1, [])]
)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_layers_behind_a_small_scale_are_unchecked(scale, hidden, is_frozen):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.act, self.down = nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 4)

        def forward(self, x):
            return x + scale * self.down(self.act(self.up(x)))

    model = Block().requires_grad_(not is_frozen)
    assert assert_parity(model, copy.deepcopy(model), X).unchecked == hidden


def test_a_side_that_always_raises_could_not_run():
    report = check(torch.tanh, lambda frames, mask: frames, X)
    assert report.verdict == "could not run" and "the port raised" in report.finding
    assert "(frames, mask)" in report.fix and "float32[2, 11, 4]" in report.fix


@pytest.mark.parametrize("factor", [1, 1.001])
def test_compare_runs_exactly_its_arrays(factor):
    x, seen = normal(2, 4), []

    def reference(given):
        seen.append(np.array(given))
        return torch.as_tensor(given).tanh()

    assert compare(reference, lambda x: tf.tanh(x) * factor, x).ok == (factor == 1)
    assert seen and all(np.array_equal(each, x) for each in seen)


def test_tf32_is_off_in_a_check_and_left_as_found():
    backends, inside = torch.backends, []
    settings = (backends, backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)

    def port(x):
        inside.append((backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32))
        return x

    torch.set_float32_matmul_precision("high")
    try:
        before = [each.fp32_precision for each in settings]
        assert_parity(lambda x: x, port, X)
        assert [each.fp32_precision for each in settings] == before and not inside[0][0]
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
        backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


def test_a_model_may_use_cudnns_older_switch_on_a_gpu():
    program = """
import torch, layerparity
cudnn, x = torch.backends.cudnn, layerparity.Input(n=2, f=3)
torch.cuda.is_initialized, torch.cuda.get_rng_state_all = lambda: True, list

def state():
    cudnn.fp32_precision = "ieee"
    following = cudnn.conv.fp32_precision
    cudnn.fp32_precision = "none"
    return following, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, cudnn.allow_tf32

def flagged(x):
    with cudnn.flags(enabled=False):
        x = x.tanh()
    return x + (cudnn.conv.fp32_precision == "tf32")

before = state()
layerparity.assert_parity(torch.tanh, torch.tanh, x)
assert state() == before
for port in (flagged, lambda x: x.tanh() + cudnn.allow_tf32):
    layerparity.assert_parity(torch.tanh, port, x)
    assert state()[1:] == before[1:]
"""
    result = python("-c", program)
    assert result.returncode == 0, result.stderr


def test_another_keras_backend_is_refused_only_where_a_side_uses_keras():
    program = """
import keras, torch, layerparity
x = layerparity.Input(n=2, f=3)
print(layerparity.check(torch.tanh, torch.tanh, x).ok)
layerparity.check(torch.tanh, lambda x: keras.ops.tanh(x), x)
"""
    done = python("-c", program, KERAS_BACKEND="torch")
    assert done.stdout.strip() == "True" and "KERAS_BACKEND=tensorflow" in done.stderr


def dropping(*layers):
    reference = randomized(
        nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(0.1), nn.Linear(4, 4))
    )
    first, last = keras.layers.Dense(4), keras.layers.Dense(4)
    port = keras.Sequential([{"first": first, "last": last}.get(each, each) for each in layers])
    port.build((None, None, 4))
    first.set_weights(keras_weights(reference[0]))
    last.set_weights(keras_weights(reference[3]))
    return check(reference, port, X, training=True)


def test_dropout_may_stand_on_either_side_of_a_relu():
    relu, drop = keras.layers.ReLU, keras.layers.Dropout
    assert dropping("first", relu(), drop(0.1), "last").ok
    assert dropping("first", drop(0.1), relu(), "last").ok


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (lambda k: ["first", k.ReLU(), k.Dropout(0.9), "last"], "rate of 0.9"),
        (lambda k: ["first", k.ReLU(), k.SpatialDropout1D(0.1), "last"], "values at a time"),
        (lambda k: ["first", k.ReLU(), "last", k.Dropout(0.1)], "different places"),
        (lambda k: ["first", k.ReLU(), "last"], "drops nothing"),
    ],
    ids=["rate", "kind", "place", "none"],
)
def test_another_dropout_is_a_difference(layers, words):
    report = dropping(*layers(keras.layers))
    assert (report.layer, report.cause) == ("2", "dropout") and words in report.evidence


def test_dropout_inside_attention_and_in_code_of_ones_own():
    def attend(rate):
        return lambda x: nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=rate)

    def by_hand(x):
        scores = tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 2)
        return tf.nn.dropout(scores, 0.2) @ x

    assert_parity(attend(0.2), by_hand, X, training=True)
    assert check(attend(0.0), by_hand, X, training=True).cause == "dropout"

    def drop_path(keep):
        return lambda x: x * tf.floor(keep + tf.random.uniform((len(x), 1, 1))) / keep

    def in_torch(x):
        return x * x.new_empty(len(x), 1, 1).bernoulli_(0.8) / 0.8

    assert_parity(in_torch, drop_path(0.8), X, training=True)
    assert not check(in_torch, drop_path(0.9), X, training=True).ok


def test_statistics_that_differ_from_the_start_are_a_difference():
    reference, port = nn.BatchNorm1d(4), keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    x = Input(batch=(2, 9), features=4)
    assert_parity(reference, port, x, training=True)
    reference.running_mean += 1
    report = check(reference, port, x, training=True)
    assert report.cause == "norm-statistics" and "before any step" in report.evidence
    assert not port.moving_mean.numpy().any()
