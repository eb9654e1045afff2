"""A fix is given only if it holds, and no right line is blamed."""

import copy

import exports
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.weights import keras_weights, randomized
from keras import layers
from torch import nn

from layerparity import Input, check, compare

pytestmark = pytest.mark.filterwarnings("ignore")
X = Input(batch=(1, 2), time=(2, 14), features=4)


def port_line(report):
    return dict(report.faults[0].port_code)[int(report.port_source.rpartition(":")[2])]


class Average(nn.Module):
    def forward(self, x):
        return x.tanh().sum(1) / len(x[0])


class Branching(nn.Module):
    def forward(self, x):
        x = x.tanh()
        if x.shape[1] > 8:
            x = x.cumsum(1)
        return x.sin()


def test_a_size_that_an_export_froze_is_no_factor(tmp_path):
    path = exports.onnx_file(Average().eval(), tmp_path, np.ones((2, 10, 4), "f"))
    report = check(Average(), path, X)
    assert report.cause == "frozen-size" and "the size of time" in report.fix
    assert "always 10" in report.evidence


def test_a_branch_that_an_export_froze(tmp_path):
    path = exports.onnx_file(Branching().eval(), tmp_path, np.ones((2, 5, 4), "f"))
    (fault,) = check(Branching(), path, X).faults
    assert (fault.cause, fault.fix) == ("frozen-branch", None)
    assert "cumsum" in dict(fault.code)[int(fault.source.rpartition(":")[2])]


def test_a_factor_is_a_fix_only_if_it_holds_at_other_sizes():
    assert check(lambda x: x.sum(1), lambda x: x.sum(1) / 4, X).fix == "scale by 4 in the port"
    report = check(lambda x: x.sum(1), lambda x: x.mean(1), X)
    assert report.fix is None and "not at other sizes" in report.evidence
    assert compare(lambda x: x, lambda x: x / 4, np.arange(9, dtype="f")).fix is None


def test_two_masks_are_not_fitted_to_each_other():
    def reference(x):
        hidden = torch.ones(x.shape[1], x.shape[1]).triu(1) > 0
        return (x @ x.mT + torch.zeros(hidden.shape).masked_fill(hidden, -torch.inf)).softmax(-1)

    def port(x):
        kept = tf.linalg.band_part(tf.ones((x.shape[1], x.shape[1])), -1, 0)
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True) + (1 + kept) * -1e9)

    report = check(reference, port, X)
    assert report.verdict == "different" and "scale by" not in str(report)


def test_a_port_that_adds_the_wrong_value_is_not_told_to_add():
    def reference(x):
        return (x.sin() + torch.arange(x.shape[1])[:, None]).tanh()

    def port(x):
        places = tf.range(x.shape[1], dtype="float32") // 100
        return tf.tanh(tf.sin(x) + places[:, None])

    report = check(reference, port, X)
    assert "places =" in port_line(report) and "in the port too" not in str(report)


def test_sparse_against_dense_does_not_say_that_the_reference_raises():
    dense = randomized(nn.Linear(4, 4))
    kernel, bias = keras_weights(dense)

    def reference(x):
        rows = x.flatten(0, 1)
        (chosen,) = torch.where(rows[:, 0] > 0)
        return torch.zeros_like(rows).index_add(0, chosen, dense(rows[chosen]) * rows[chosen].exp())

    def port(x):
        rows = tf.reshape(x, (-1, 4))
        return (rows @ kernel + bias) * tf.cast(rows[:, :1] > 0, "float32")

    report = check(reference, port, X)
    assert report.verdict == "different" and "raises" not in str(report)


@pytest.mark.parametrize("carries", [False, True])
def test_a_loop_against_a_whole(carries):
    conv, port_conv = randomized(nn.Conv1d(4, 4, 3)), layers.Conv1D(4, 3)
    port_conv.build((1, 3, 4))
    port_conv.set_weights(keras_weights(conv))

    def port(x):
        held, outputs = tf.zeros((len(x), 2, 4)), []
        for start in range(0, x.shape[1], 3):
            piece = tf.concat([held, x[:, start : start + 3]], 1)
            held = piece[:, -2:] if carries else held
            outputs.append(port_conv(piece))
        return tf.concat(outputs, 1) * (2 if carries else 1)

    report = check(lambda x: conv(nn.functional.pad(x.mT, (2, 0))).mT, port, X)
    assert [fault.cause for fault in report.faults] == ["scale" if carries else "state"]
    assert carries or "port_conv(piece)" in port_line(report)


def test_a_forward_pass_is_not_blamed_for_an_update():
    start = randomized(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)))

    def trained(rate):
        def run(x):
            model = copy.deepcopy(start)
            with torch.enable_grad():
                model(x).square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1, weight_decay=rate, foreach=True).step()
            return model(x).detach()

        return run

    report = check(trained(0.1), trained(0.2), Input(batch=(2, 5), features=4))
    assert report.verdict == "different"
    assert report.port_source is None or "return model" not in port_line(report)


def test_operations_are_spelled_as_in_source():
    report = check(lambda x: x.sin().mean(-2), lambda x: tf.reduce_mean(tf.sin(x), -1), X)
    assert "axis from -1" in report.fix and "mean(axis=-1)" in report.fix
    report = check(lambda x: x.sin() / 3 - x, lambda x: tf.sin(x) / 3 + x, X)
    assert report.fix == "compute a - b in place of the port's a + b"
