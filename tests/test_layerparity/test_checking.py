"""`check` on a user's own pair: its inputs, its verdicts, and what it leaves behind."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.inputs import images
from corpus.weights import randomized
from hypothesis import given, settings
from hypothesis import strategies as st
from support import normal
from torch import nn

from layerparity import Input, Lengths, assert_parity, check, compare
from weight_transfer import transfer

X = Input(batch=(1, 3), time=(2, 40), features=3)


def test_plain_functions_of_either_framework():
    assert check(torch.tanh, tf.tanh, X).ok
    assert check(tf.sin, np.sin, X).ok
    assert check(*(keras.layers.LayerNormalization() for _ in range(2)), X).ok


def test_a_failure_shrinks_to_the_smallest_shape():
    report = check(torch.tanh, lambda x: tf.tanh(x) + float(x.shape[1] > 29), X)
    assert report.shape == {"batch": 1, "time": 30, "features": 3} and not report
    assert "where time is above" in report.evidence


def test_both_ends_a_run_of_lengths_and_several_scales_are_tried():
    tried = check(torch.tanh, tf.tanh, X, examples=0).tried
    assert {*range(2, 18), 40} <= {case.shape["time"] for case in tried if case.scale == 1}
    assert len({case.scale for case in tried}) >= 3


def test_a_small_fault_is_not_noise_unless_a_tolerance_says_so():
    pair = torch.tanh, lambda x: tf.tanh(x) * 1.0001
    assert not check(*pair, X).ok and check(*pair, X, tolerance=1e-3).ok


def test_inputs_share_axes_and_outputs_nest():
    tokens = Input(batch=(1, 3), time=(2, 40)).tokens(5)

    def reference(x, ids):
        return {"sum": x + ids[..., None], "parts": (x.cos(), [ids * 2])}

    def port(x, ids, factor=2):
        parts = [tf.cos(x), ids * factor]
        return {"parts": parts, "sum": x + tf.cast(ids, x.dtype)[..., None]}

    assert check(reference, port, X, tokens).ok
    assert "['parts'][1]" in check(reference, lambda x, ids: port(x, ids, 3), X, tokens).finding
    assert (
        "only the reference"
        in check(reference, lambda *a: {"sum": port(*a)["sum"]}, X, tokens).finding
    )


def test_own_samples_find_what_drawn_inputs_miss():
    pair = torch.abs, lambda x: tf.where(x == 0.5, 0.0, tf.abs(x))
    assert check(*pair, X).ok and not check(*pair, X, samples=[np.full((1, 2, 3), 0.5)]).ok


@pytest.mark.parametrize(
    "hollow",
    [lambda x: x * np.nan, lambda x: x[:, :0], lambda x: x * 0, lambda x: x * 0 + np.arange(3)],
    ids=["nan", "empty", "zero", "bias"],
)
def test_never_a_hollow_pass(hollow):
    assert check(hollow, hollow, X).verdict == "could not run"


def test_raising():
    def picky(x):
        assert x.shape[1] > 4, "too short"
        return x

    report = check(picky, lambda x: x, X)
    assert report.verdict == "different" and "too short" in report.finding
    assert check(picky, picky, X).ok
    assert check(picky, picky, Input(batch=1, time=2)).verdict == "could not run"


@pytest.mark.parametrize("options", [{}, {"training": True, "gradients": True}])
@pytest.mark.parametrize("failure", [None, KeyboardInterrupt])
def test_a_module_is_left_as_found(options, failure):
    module = randomized(nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.Dropout(0.1)))
    module[1].train()
    calls, before = [], {name: value.clone() for name, value in module.state_dict().items()}

    def port(x):
        calls.append(x)
        if failure and len(calls) > 3:
            raise failure
        return module(x) + 1

    try:
        assert not check(module, port, Input(batch=2, channels=2, time=(3, 9)), **options).ok
    except KeyboardInterrupt:
        assert failure
    for name, value in module.state_dict().items():
        assert value.dtype == before[name].dtype and torch.equal(value, before[name])
    assert [layer.training for layer in module] == [False, True, False] and module[2].p == 0.1
    assert not torch._C._is_torch_function_mode_enabled() and torch.is_grad_enabled()
    assert (
        keras.Layer.__call__.__module__.startswith("keras")
        and not tf.config.functions_run_eagerly()
    )
    assert all(parameter.grad is None for parameter in module.parameters())
    assert nn.Module.__call__.__module__.startswith("torch") and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Input(batch=1000, time=(1, 10**6), features=80), "limit of 250,000,000"),
        (lambda: Input(time=(9, 3)), "low <= high"),
        (lambda: check(abs, abs, X, Input(time=5)), "shared axis"),
        (lambda: check(abs, abs, Input(n=5), Lengths()), "axis named 'batch'"),
        (lambda: check(abs, abs), "nothing to run"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_assert_parity_fails_with_the_report():
    pair = nn.GELU(), keras.layers.ReLU()
    with pytest.raises(AssertionError) as failure:
        assert_parity(*pair, X)
    assert str(failure.value) == str(check(*pair, X))
    assert len(str(failure.value).splitlines()) < 24


@settings(max_examples=3, derandomize=True, database=None, deadline=None)
@given(st.integers(2, 9))
def test_compare_works_inside_given(time):
    assert compare(torch.tanh, tf.tanh, normal(1, time, 3)).ok


@pytest.mark.parametrize("token", [0, 29_999])
def test_both_ends_of_a_large_vocabulary_are_tried(token):
    tokens = Input(batch=2, time=(4, 9)).tokens(30_000)
    assert not check(np.sqrt, lambda ids: np.sqrt(ids) + (ids == token), tokens).ok
    assert "of the 30,000 token ids" in check(np.sqrt, np.sqrt, tokens).notes[-1]


def test_every_id_of_a_small_vocabulary_is_tried():
    tokens = Input(batch=(1, 2), time=(1, 100)).tokens(3000)
    for token in (777, 1500, 2345):
        assert not check(np.sqrt, lambda ids, bad=token: np.sqrt(ids) + (ids == bad), tokens).ok
    assert not any("token ids" in note for note in check(np.sqrt, np.sqrt, tokens).notes)


def test_one_wrong_row_of_a_large_table_is_found():
    reference, port = nn.Sequential(nn.Embedding(30_000, 4)), keras.layers.Embedding(30_000, 4)
    transfer(reference, port, example=np.zeros((2, 6), int))
    tokens = Input(batch=(1, 2), time=(4, 9)).tokens(30_000)
    assert check(reference, port, tokens).ok
    reference[0].weight.data[12_345, 1] += 0.01
    report = check(reference, port, tokens)
    assert (report.layer, report.cause, report.shape) == ("0", "weights", {"batch": 1, "time": 4})
    assert "token id 12345" in report.finding


def test_a_long_sum_in_a_plain_function_is_no_false_alarm():
    x = Input(batch=2, time=(4000, 6000), features=4).within(0, 1)
    assert check(lambda x: x.mean(1), keras.layers.GlobalAveragePooling1D(), x).ok


def test_flatten_order_in_a_port_without_layers():
    dense = nn.Linear(12, 2)
    kernel, bias = dense.weight.detach().numpy().T, dense.bias.detach().numpy()

    def port(x):
        return tf.reshape(tf.transpose(tf.tanh(x), (0, 2, 1)), (-1, 12)) @ kernel + bias

    report = check(nn.Sequential(nn.Tanh(), nn.Flatten(), dense), port, Input(n=2, c=3, t=4))
    assert (report.layer, report.cause) == ("1", "flatten-order")


def test_a_fault_in_a_later_output_is_diagnosed_there():
    report = check(lambda x: (x.sin(), x.exp()), lambda x: (tf.sin(x), tf.exp(x / 2)), X)
    assert report.cause == "scale" and "0.5 times" in report.evidence
    report = check(lambda x: (x.sin(), x.relu()), lambda x: (tf.sin(x), tf.nn.elu(x)), X)
    assert report.cause == "activation"


def test_padding_in_a_bare_pooling_op_before_a_strided_layer():
    reference = nn.Sequential(nn.AvgPool2d(3, 1, 1), nn.Conv2d(2, 3, 3, 2))
    conv = keras.layers.Conv2D(3, 3, 2)
    x = normal(1, 9, 9, 2)
    transfer(reference[1], conv, example=x.transpose(0, 3, 1, 2), target_example=x)
    report = check(reference, lambda x: conv(tf.nn.avg_pool2d(x, 3, 1, "SAME")), images(2))
    assert (report.layer, report.cause) == ("0", "padding")
