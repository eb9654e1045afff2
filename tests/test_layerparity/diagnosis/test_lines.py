"""The line that a user must edit, and slips that are repeated or lie side by side."""

import logging

import keras
import pytest
import torch
from corpus.weights import randomized
from keras import layers
from torch import nn

from layerparity import Input, check
from weight_transfer import transfer

pytestmark = pytest.mark.filterwarnings("ignore")
X = Input(batch=(1, 2), time=(6, 12), features=4)


def port_lines(report):
    return [
        dict(fault.port_code)[int(fault.port_source.rpartition(":")[2])].strip()
        for fault in report.faults
        if fault.port_source
    ]


def checked(reference, port, inputs=X):
    transfer(randomized(reference), port, example=inputs, verify=False)
    return check(reference, port, inputs, examples=0)


def normed(count):
    return nn.Sequential(*(x for _ in range(count) for x in (nn.Linear(4, 4), nn.LayerNorm(4))))


def test_a_layer_of_a_sequential_is_told_from_its_like_by_its_arguments():
    port = keras.Sequential(
        [
            layers.Dense(4),
            layers.LayerNormalization(epsilon=1e-5),
            layers.Dense(4),
            layers.LayerNormalization(
                axis=-1,
                epsilon=0.02,
            ),
        ]
    )
    assert port_lines(checked(normed(2), port)) == ["epsilon=0.02,"]


def test_layers_of_a_functional_model_that_are_built_alike_are_told_by_their_order():
    x = start = keras.Input((None, 4))
    x = layers.Dense(4, "tanh")(x)  # first
    x = layers.Dense(4, "tanh")(x)  # second
    reference = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Sigmoid())
    report = checked(reference, keras.Model(start, x))
    assert [line[-6:] for line in port_lines(report)] == ["second"]


def test_no_line_is_given_if_another_call_fits_as_well():
    port = keras.Sequential([layers.Dense(4), layers.LayerNormalization(epsilon=0.03)])
    keras.Sequential([layers.LayerNormalization(epsilon=0.03)])
    report = checked(normed(1), port)
    assert (report.cause, report.port_source) == ("norm-epsilon", None)


class Skip(nn.Conv1d):
    def forward(self, x):
        return x + super().forward(x.mT).mT


class PortSkip(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.pad = layers.ZeroPadding1D(1)
        self.conv = layers.Conv1D(4, 3)

    def call(self, x):
        return x + self.conv(self.pad(x))


def test_a_port_that_always_raises_is_followed_back_to_the_first_wrong_shape():
    transfer(reference := Skip(4, 4, 3, padding=1), port := PortSkip(), example=X)
    port.pad.padding = (2, 2)
    report = check(reference, port, X)
    assert (report.verdict, report.cause) == ("could not run", "padding")
    assert port_lines(report)[0].startswith("self.pad =") and ".keyword()" not in str(report)


def test_a_port_that_is_only_called_wrongly_gets_the_advice_and_no_fault():
    port = keras.Sequential([keras.Input((None, 7)), layers.Dense(4)])
    report = check(nn.Linear(4, 4), port, X)
    assert not report.faults and ".keyword()" in report.fix


def test_strided_same_and_the_epsilon_of_the_next_norm_are_two_faults():
    reference = nn.Sequential(nn.Conv1d(4, 6, 3, 2, 1), nn.BatchNorm1d(6), nn.Conv1d(6, 2, 1))
    stages = [layers.Conv1D(6, 3, 2, "same"), layers.BatchNormalization(), layers.Conv1D(2, 1)]
    frames = Input(batch=2, channels=4, time=16).port_order("batch", "time", "channels")
    report = checked(reference, keras.Sequential(stages), frames)
    assert [(x.layer, x.cause) for x in report.faults] == [("0", "padding"), ("1", "norm-epsilon")]


def test_a_repeated_slip_is_explained_once_and_found_only_where_it_is(caplog):
    reference = randomized(normed(6))
    port = randomized(normed(6))
    port.load_state_dict(reference.state_dict())
    for index in (1, 5, 7, 11):
        port[index].eps = 0.1
    with caplog.at_level(logging.INFO, "layerparity"):
        (fault,) = check(reference, port, X, examples=0).faults
    assert [fault.layer, *fault.also_in] == ["1", "5", "7", "11"]
    assert caplog.text.count("The cause is") == 1


class Twice(nn.Module):
    def __init__(self, slip=None):
        super().__init__()
        self.first, self.second, self.slip = nn.Linear(4, 4), nn.Linear(4, 4), slip
        self.table = nn.Buffer(
            torch.tensor([1.0, 0.5, 0.25, 0.2 if slip == "table" else 0.125]), persistent=False
        )

    def forward(self, x):
        a = self.first(x * self.table).tanh()
        b = (self.first if self.slip == "layer" else self.second)(a)
        return (b, a) if self.slip == "outputs" else (a, b)


@pytest.mark.parametrize(
    ("slip", "words", "line"),
    [
        ("layer", "never 'second'", "b = "),
        ("outputs", "output[0] is the reference's output[1]", "return (b, a)"),
        ("table", "table differ", "torch.tensor(["),
    ],
)
def test_slips_that_would_pass_for_others(slip, words, line):
    reference, port = randomized(Twice()), Twice(slip)
    port.load_state_dict(reference.state_dict())
    report = check(reference, port, X, examples=0)
    assert len(report.faults) == 1 and words in report.evidence, str(report)
    assert port_lines(report)[0].startswith(line)


def test_a_wrong_transposition_before_a_dense_layer_is_found_behind_it():
    dense = randomized(nn.Linear(4, 4))

    def port(x):
        turned = x.sin().permute(1, 0, 2)
        return x + dense(turned.reshape(x.shape))

    report = check(lambda x: x + dense(x.sin()), port, X)
    assert report.cause == "flatten-order" and port_lines(report)[0].startswith("turned =")
