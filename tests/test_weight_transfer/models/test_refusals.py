"""A weak example hides no swap, and what cannot be proved changes nothing."""

import ast

import keras
import numpy as np
import pytest
import torch
from corpus.weights import randomized
from keras import layers
from support import normal
from torch import nn

from weight_transfer import TransferError, transfer

X = normal(2, 7, 4)


class Attention(nn.Module):
    """`names` are those of its query and its key. They run in the order of the alphabet."""

    def __init__(self, names, time_first=False):
        super().__init__()
        self.names, self.time_first, self.out = names, time_first, nn.Linear(4, 4)
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, memory=None):
        x = x.transpose(0, 1) if self.time_first else x
        memory = x if memory is None else memory
        query, key = self.names
        made = {n: getattr(self, n)(x if n == query else memory) for n in "ab"}
        return x + self.out((made[query] @ made[key].mT).softmax(-1) @ memory)


def with_zero_output(model):
    nn.init.zeros_(model.out.weight)
    return model


WEAK = {
    "one frame": (Attention, X[:, :1]),
    "zeros": (Attention, X * 0),
    "huge values": (Attention, X * 1e4),
    "zeros as a second input": (Attention, (X, X * 0)),
    "one frame as a second input": (Attention, (X, X[:, :1])),
    "one frame, time first": (lambda names: Attention(names, True), X[:1]),
    "a zero output projection": (lambda names: with_zero_output(Attention(names)), X),
    "float16": (lambda names: Attention(names).half(), X),
    "bfloat16": (lambda names: Attention(names).bfloat16(), X),
}


@pytest.mark.parametrize("name", WEAK)
def test_query_and_key_are_never_swapped(name):
    make, example = WEAK[name]
    source, target = make("ab"), make("ba")
    before = {key: weight.clone() for key, weight in source.state_dict().items()}
    transfer(source, target, example=example)
    assert torch.equal(target.b.weight, source.a.weight)
    assert all(torch.equal(weight, before[key]) for key, weight in source.state_dict().items())


def test_labels_hide_no_swap():
    class Labels(Attention):
        def forward(self, x):
            return super().forward(x).mean(1).argmax(-1)

    source, target = Labels("ab"), Labels("ba")
    transfer(source, target, example=X)
    assert torch.equal(target.b.weight, source.a.weight)


def refused(source, port, message, **options):
    port(X)
    before = port.get_weights()
    with pytest.raises(TransferError, match=message) as raised:
        transfer(source, port, **{"example": X, **options})
    assert all(map(np.array_equal, port.get_weights(), before))
    return str(raised.value)


def dense(*widths, **settings):
    return keras.Sequential(
        [layers.Dense(n, name=f"d{i}", **settings) for i, n in enumerate(widths)]
    )


def test_all_misfits_are_listed_with_a_mapping_that_is_accepted():
    source, port = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 3)), dense(6, 3)
    text = refused(source, port, r"(?s)0.weight \(5, 4\).*d0/kernel \(4, 6\).*1.weight.*d1/kernel")
    mapping = ast.literal_eval(text.partition("mapping=")[2])
    transfer(source, port, example=X, mapping=mapping, verify=False)
    assert np.array_equal(port.layers[1].bias, source[1].bias.detach())


def test_a_missing_bias():
    refused(nn.Linear(4, 4), dense(4, use_bias=False), r"bias \(4,\) has no counterpart")


def test_a_faulty_port_is_said_to_be_one():
    source = randomized(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4), nn.Tanh()))
    port = dense(4, 4, activation="relu")
    refused(source, port, r"(?s)the port has a fault.*tanh in '3'.*Relu in 'd1'.*verify=False")
    transfer(source, port, example=X, verify=False)
    assert np.array_equal(port.layers[1].kernel, source[2].weight.detach().T)


def test_an_example_is_needed():
    refused(nn.Linear(4, 4), dense(4), "pass example=x", example=None)


def test_values_that_would_be_rounded():
    source = nn.Linear(4, 4).double()
    source.weight.data /= 3
    refused(source, dense(4), "would round")


def test_idle_tensors_that_only_a_mapping_can_pair():
    def make(*names):
        model = nn.Linear(4, 4)
        for name in names:
            model.add_module(name, nn.Linear(2, 2))
        return model

    source, target = make("first", "second"), make("left", "right")
    with pytest.raises(TransferError, match=r"(?s)names do not pair them.*mapping="):
        transfer(source, target, example=X)
    by_object = {source.second: target.left, source.first.weight: target.right.weight}
    for mapping in ({"second": "left", "first": "right"}, by_object):
        nn.init.zeros_(target.right.weight)
        transfer(source, target, example=X, mapping=mapping)
        assert torch.equal(target.right.weight, source.first.weight)


def test_a_mapping_with_a_wrong_name_lists_the_right_ones():
    source = nn.Sequential(nn.Linear(4, 4))
    refused(source, dense(4), "'dense', but the target has no.*'d0'", mapping={"0": "dense"})


def test_a_failure_halfway_puts_everything_back(monkeypatch):
    def interrupt(value):
        monkeypatch.undo()
        raise KeyboardInterrupt

    port = dense(4, 4)
    port(X)
    before = port.get_weights()
    monkeypatch.setattr(port.layers[1].bias, "assign", interrupt)
    with pytest.raises(KeyboardInterrupt):
        transfer(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), port, example=X)
    assert all(map(np.array_equal, port.get_weights(), before))
