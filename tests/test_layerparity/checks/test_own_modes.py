"""Modules that have their own `train`, or that write into an input."""

import keras
import pytest
import torch
from corpus.weights import copy_layers, randomized
from torch import nn

from layerparity import Input, check
from parity_core.backends.pytorch import FRAMEWORK

X = Input(batch=3, features=4)
LEARNING = {"gradients": True, "training": True, "examples": 0}


class FrozenNorm(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[1].eval().requires_grad_(not mode)
        return self


@pytest.mark.parametrize("is_frozen", [True, False])
def test_a_norm_that_train_keeps_frozen(is_frozen):
    reference = randomized(FrozenNorm(nn.Linear(4, 4), nn.BatchNorm1d(4))).eval()
    norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name="norm")
    port = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, name="dense"), norm])
    copy_layers(reference, port, dense="0", norm="1")
    norm.trainable = not is_frozen
    assert check(reference, port, X, **LEARNING).ok == is_frozen
    assert all(each.requires_grad for each in reference.parameters())
    assert not any(each.training for each in reference.modules())


def test_all_that_train_changes_is_put_back():
    class Merging(nn.Sequential):
        def train(self, mode=True):
            self.is_merged = not mode
            self[0].weight.data -= 1
            self[0].bias.data = self[0].bias.data * 2
            self[0].register_buffer("spare", torch.ones(1))
            return super().train(mode)

    module = nn.Sequential(Merging(nn.Linear(2, 2)))
    before = {name: value.clone() for name, value in module.state_dict().items()}
    with FRAMEWORK.prepared(list(module.modules()), True):
        assert not module[0].is_merged
        assert torch.equal(module[0][0].weight, before["0.0.weight"] - 1)
    assert not hasattr(module[0], "is_merged")
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


@pytest.mark.parametrize("is_detached", [False, True])
def test_gradients_of_a_model_that_writes_into_its_input(is_detached):
    def reference(x):
        x[:, 0] = x[:, 1] * 2
        return x.tanh()

    def port(x):
        first = keras.ops.stop_gradient(x[:, 1:2]) if is_detached else x[:, 1:2]
        return keras.ops.tanh(keras.ops.concatenate([first * 2, x[:, 1:]], 1))

    report = check(reference, port, X, gradients=True, examples=0)
    assert report.verdict == ("different" if is_detached else "equal")
