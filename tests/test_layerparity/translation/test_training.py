"""A port trains as its original does, or refuses to."""

import numpy as np
import pytest
import torch
from drafts import Function, drafted, source_of
from support import normal
from torch import nn
from torch.nn import functional as F

from layerparity import Input, assert_parity, check

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(2, 3), time=(2, 6), features=8)


def stochastic_depth(x, own):
    if not own.training:
        return x + x.tanh()
    kept = x.new_empty(x.size(0), 1, 1).bernoulli_(0.7)
    return x + x.tanh() * kept.div_(0.7)


def noise_and_dropout(x, own):
    if own.training:
        x = x + 0.1 * torch.randn_like(x) * torch.empty_like(x).uniform_(0.5, 2)
    return F.dropout(x, 0.5, own.training)


class KeepsItsNormFrozen(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[0].eval(), self[1].eval()
        return self


class NormAct(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x).relu()


class KeepsATable(nn.Linear):
    @torch.no_grad()
    def train(self, mode=True):
        self.table = None if mode else self.bias.exp()
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (self.bias.exp() if self.training else self.table)


WRITTEN = {
    "a table for inference": lambda: Function(lambda x, own: own.part(x), part=KeepsATable(8, 8)),
    "only in inference": lambda: Function(lambda x, own: x if own.training else x.softmax(-1)),
    "stochastic depth": lambda: Function(stochastic_depth),
    "noise": lambda: Function(noise_and_dropout),
    "frozen": lambda: Function(
        lambda x, own: own.norm(x.mT), norm=KeepsItsNormFrozen(nn.BatchNorm1d(8), nn.Dropout())
    ),
    "a subclass of batch norm": lambda: Function(lambda x, own: own.norm(x.mT), norm=NormAct(8)),
    "a layer of its own": lambda: Function(
        lambda x, own: x + own.extra(x) if own.training else x, extra=nn.Linear(8, 8)
    ),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_both_modes_are_written(name):
    module = WRITTEN[name]()
    draft = drafted(module, FRAMES)
    print(draft.source)
    for training in (False, True):
        assert_parity(module, draft.model, samples=[normal(3, 4, 8)], training=training)


def test_a_table_that_eval_computes_follows_the_weights():
    module = WRITTEN["a table for inference"]()
    port = drafted(module, FRAMES).model
    for weight in port.weights:
        weight.assign(weight * 2)
    for weight in module.parameters():
        weight.data *= 2
    assert_parity(module.eval(), port, samples=[normal(3, 4, 8)])


@pytest.mark.parametrize(("factor", "verdict"), [(1, "equal"), (-1, "different")])
def test_a_backward_pass_of_its_own_must_be_that_of_its_forward_pass(factor, verdict):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, gradient):
            return factor * 2 * context.saved_tensors[0] * gradient

    module = Function(lambda x, _: Square.apply(x))
    port = drafted(module, FRAMES).model
    assert check(module, port, samples=[normal(3, 4, 8)], gradients=True).verdict == verdict


def test_noise_is_drawn_anew_and_at_its_rate():
    port, x = drafted(Function(stochastic_depth), FRAMES).model, np.ones((400, 1, 8), "float32")
    first, second = (np.asarray(port(x, training=True))[:, 0, 0] for _ in range(2))
    dropped = np.isclose(first, port.dense(x)[0, 0, 0])
    assert 0.2 < dropped.mean() < 0.4 and not np.array_equal(first, second)


class Adding(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def forward(self, x):
        return x + self.number


def layer_drop(x, own):
    x = x * 0
    for layer in own.adders:
        if own.training and torch.rand([]) < own.rate:
            continue
        x = layer(x)
    return x


def test_layer_drop_drops_each_layer_by_itself():
    adders = nn.ModuleList(map(Adding, (1, 2, 4)))
    module = Function(layer_drop, adders=adders, rate=0.3)
    port, x = drafted(module, FRAMES).model, normal(2, 2, 8)
    sums = np.array([int(port(x, training=True)[0, 0, 0]) for _ in range(150)])
    assert set(sums) == set(range(8)) and port(x)[0, 0, 0] == 7
    assert all(0.55 < (sums & number > 0).mean() < 0.85 for number in (1, 2, 4))
    module.rate = 0.0
    assert "random" not in source_of(module, FRAMES).partition("class ")[2]


def with_numpy(x, own):
    return x * np.random.uniform() if own.training else x


def with_a_running_mean(x, own):
    if own.training:
        own.mean.mul_(0.9).add_(0.1 * x.detach().mean())
    return x - own.mean


UNWRITTEN = {
    "from NumPy": with_numpy,
    "which each call changes": with_a_running_mean,
    "no rule for randperm": lambda x, own: x[torch.randperm(x.size(0))] if own.training else x,
    "returns other things": lambda x, own: (x, x.mean()) if own.training else x,
    "raises in training": lambda x, own: x * own.missing if own.training else x,
}


@pytest.mark.parametrize("why", UNWRITTEN)
def test_what_cannot_be_written_makes_the_port_refuse_to_train(why):
    module = Function(UNWRITTEN[why], mean=torch.zeros(()))
    port, x = drafted(module, FRAMES).model, normal(2, 3, 8)
    assert_parity(module, port, samples=[x])
    with pytest.raises(NotImplementedError, match=f"{why}.*Delete this call"):
        port(x, training=True)


def test_a_port_for_inference_refuses_to_train():
    port = drafted(Function(with_numpy), FRAMES, training=False).model
    port.compile("sgd", "mse")
    with pytest.raises(NotImplementedError, match="for inference only"):
        port.fit(normal(2, 3, 8), normal(2, 3, 8), verbose=0)
