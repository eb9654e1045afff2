"""What `transfer` pairs with no mapping. Each test knows the right values."""

import keras
import numpy as np
import pytest
import tf_keras
import torch
from corpus.weights import keras_weights, randomized
from keras import layers, ops
from support import assert_close, normal
from torch import nn

from layerparity import Input, Lengths
from weight_transfer import transfer

X, IMAGE = normal(2, 7, 4), normal(2, 6, 7, 4)


def in_torch(model, *arrays):
    with torch.no_grad():
        return model(*map(torch.tensor, arrays)).numpy()


def assert_same_state(a, b):
    assert [n for n, w in a.state_dict().items() if not torch.equal(w, b.state_dict()[n])] == []


def there_and_back(make, port, x=X):
    source, back = randomized(make()), make().eval()
    pairing = transfer(source, port, example=x)
    assert_close(np.asarray(port(x)), in_torch(source, x))
    transfer(port, back, example=x)
    assert_same_state(source, back)
    return pairing


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.gate = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.up(x) * self.gate(x).sigmoid()


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12)

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1))


class ThreeProjections(keras.Model):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (layers.Dense(4) for _ in range(3))

    def call(self, x):
        value, key, query = self.a(x), self.b(x), self.c(x)
        return ops.softmax(query @ ops.swapaxes(key, 1, 2) / 2) @ value


def test_an_unbuilt_port_in_another_axis_order():
    source = randomized(nn.Sequential(nn.Conv2d(4, 5, 3), nn.BatchNorm2d(5, 1e-3))).train()
    port = keras.Sequential([layers.Conv2D(5, 3), layers.BatchNormalization()])
    expected = [weight for layer in source for weight in keras_weights(layer)]
    transfer(source, port, example=IMAGE.transpose(0, 3, 1, 2), target_example=IMAGE)
    assert [a.tobytes() for a in port.get_weights()] == [a.tobytes() for a in expected]
    assert source.training and np.array_equal(source[1].running_mean, expected[4])


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_parallel_branches_that_neither_names_nor_order_tell_apart(library):
    given = library.Input((None, 4))
    gate = library.layers.Dense(4, "sigmoid")(given)
    port = library.Model(given, library.layers.Multiply()([gate, library.layers.Dense(4)(given)]))
    there_and_back(Gate, port)


def test_one_fused_projection_against_three_in_another_order():
    pairing = there_and_back(Fused, ThreeProjections())
    assert sorted(row.source for row in pairing)[3:] == [f"qkv.weight[{n} of 3]" for n in "123"]


def test_time_distributed():
    port = keras.Sequential([layers.TimeDistributed(layers.Dense(n)) for n in (4, 4)])
    there_and_back(lambda: nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), port)


def test_a_square_kernel_stored_the_other_way_round_on_a_parent():
    class Raw(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = (nn.Parameter(torch.randn(4, 4)) for _ in range(2))

        def forward(self, x):
            return (x @ self.a).tanh() @ self.b.T

    dense = [layers.Dense(4, "tanh", use_bias=False), layers.Dense(4, use_bias=False)]
    there_and_back(Raw, keras.Sequential(dense))


def test_a_dense_layer_after_a_flatten():
    def make():
        return nn.Sequential(nn.Conv2d(4, 3, 3), nn.Flatten(), nn.Linear(60, 5)).eval()

    source, back = randomized(make()), make()
    port = keras.Sequential([layers.Conv2D(3, 3), layers.Flatten(), layers.Dense(5)])
    x = Input(batch=2, channels=4, height=6, width=7)
    pairing = transfer(source, port, example=x.port_order("batch", "height", "width", "channels"))
    assert "flatten" in str(pairing)
    assert_close(port(IMAGE).numpy(), in_torch(source, IMAGE.transpose(0, 3, 1, 2)))
    transfer(port, back, example=IMAGE, target_example=IMAGE.transpose(0, 3, 1, 2))
    assert_same_state(source, back)


def test_tied_weights_and_a_layer_that_never_runs():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
            self.head.weight, self.pooler = self.table.weight, nn.Linear(2, 2)

        def forward(self, ids):
            return self.head(self.table(ids).tanh())

    class Port(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = layers.Embedding(9, 4)

        def call(self, ids):
            return ops.tanh(self.table(ids)) @ ops.transpose(self.table.embeddings)

    source, port = randomized(Tied()), Port()
    pairing = transfer(source, port, example={"ids": np.arange(14).reshape(2, 7) % 9})
    assert np.array_equal(port.table.embeddings, source.table.weight.detach())
    assert [row.source for row in pairing if not row.target] == ["pooler.weight", "pooler.bias"]


NORMS = {
    "weight norm": nn.utils.parametrizations.weight_norm,
    "the older weight norm": nn.utils.weight_norm,
    "spectral norm": nn.utils.parametrizations.spectral_norm,
    "the older spectral norm": nn.utils.spectral_norm,
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", NORMS)
def test_a_normed_kernel_is_folded_or_crosses_part_for_part(name):
    def make():
        return nn.Sequential(NORMS[name](nn.Linear(4, 3))).eval()

    source, port, twin = randomized(make()), keras.Sequential([layers.Dense(3)]), make()
    assert "folded" in str(transfer(source, port, example=X))
    assert_close(port(X).numpy(), in_torch(source, X))
    assert "folded" not in str(transfer(source, twin, example=X))
    assert_same_state(source, twin)


def test_a_plain_kernel_is_split_for_weight_norm():
    source, target = keras.Sequential([layers.Dense(3)]), NORMS["weight norm"](nn.Linear(4, 3))
    assert "not bit-exact" in str(transfer(source, target, example=X))
    assert_close(in_torch(target, X), source(X).numpy())


def test_inputs_are_described_once():
    class Masked(Gate):
        def forward(self, frames, mask):
            return super().forward(frames) * mask[..., None]

    source, target = randomized(Masked()), Masked()
    mask = Lengths().as_mask().keyword("mask", None)
    transfer(source, target, example=(Input(batch=(1, 3), time=(1, 9), features=4), mask))
    assert_same_state(source, target)


def test_what_a_module_keeps_of_its_weights_is_made_again():
    class Caching(nn.Linear):
        def train(self, mode=True):
            self.kept = self.bias.detach() * 2
            return super().train(mode)

        def forward(self, x):
            return x @ self.weight.T + self.kept

    source, target = randomized(Caching(4, 4)).eval(), Caching(4, 4).eval()
    transfer(source, target, example=X)
    assert np.array_equal(in_torch(target, X), in_torch(source, X))


def test_the_pairing_prints_as_a_table():
    port = keras.Sequential([layers.Dense(3, name="out")])
    assert str(transfer(nn.Linear(4, 3), port, example=X)).splitlines() == [
        "tensor  counterpart  rearrangement",
        "weight  out/kernel   transposed from (3, 4) to (4, 3)",
        "bias    out/bias     as it is",
    ]
