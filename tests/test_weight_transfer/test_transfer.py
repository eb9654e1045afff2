"""`transfer` between hand-written models."""

import keras
import numpy as np
import pytest
import tf_keras
import torch
from corpus.weights import keras_weights, randomized
from support import assert_close, normal
from torch import nn

from weight_transfer import TransferError, transfer


class Wrapped(nn.Module):
    """A torch layer, called as its Keras counterpart is."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        if isinstance(self.layer, nn.MultiheadAttention):
            return self.layer(x, x, x)[0]
        if isinstance(self.layer, nn.RNNBase):
            return self.layer(x)[0]
        if isinstance(self.layer, nn.Linear | nn.LayerNorm | nn.Embedding):
            return self.layer(x)
        return self.layer(x.movedim(-1, 1)).movedim(1, -1)


def attention(layers):
    layer = layers.MultiHeadAttention(2, 2)
    return lambda x: layer(x, x)


def stacked(layers):
    both_ways = [layers.Bidirectional(layers.LSTM(3, return_sequences=True)) for _ in range(2)]
    return lambda x: both_ways[1](both_ways[0](x))


SEQUENCE, IMAGE = normal(2, 7, 4), normal(2, 6, 7, 4)
TOKENS = np.arange(14).reshape(2, 7) % 9
KINDS = {
    "conv1d": (lambda: nn.Conv1d(4, 4, 4), lambda k: k.Conv1D(4, 4), SEQUENCE),
    "conv2d": (lambda: nn.Conv2d(4, 4, 3), lambda k: k.Conv2D(4, 3), IMAGE),
    "grouped": (lambda: nn.Conv2d(4, 6, 3, groups=2), lambda k: k.Conv2D(6, 3, groups=2), IMAGE),
    "depthwise": (
        lambda: nn.Conv2d(4, 8, 3, groups=4),
        lambda k: k.DepthwiseConv2D(3, depth_multiplier=2),
        IMAGE,
    ),
    "1x1 as dense": (lambda: nn.Conv2d(4, 4, 1), lambda k: k.Dense(4), IMAGE),
    "linear": (lambda: nn.Linear(4, 4, False), lambda k: k.Dense(4, use_bias=False), SEQUENCE),
    "batch norm": (lambda: nn.BatchNorm1d(4, 1e-3), lambda k: k.BatchNormalization(), SEQUENCE),
    "layer norm": (lambda: nn.LayerNorm(4, 1e-3), lambda k: k.LayerNormalization(), SEQUENCE),
    "embedding": (lambda: nn.Embedding(9, 4), lambda k: k.Embedding(9, 4), TOKENS),
    "gru": (
        lambda: nn.GRU(4, 3, batch_first=True),
        lambda k: k.GRU(3, return_sequences=True),
        SEQUENCE,
    ),
    "lstm": (lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), stacked, SEQUENCE),
    "attention": (lambda: nn.MultiheadAttention(4, 2, batch_first=True), attention, SEQUENCE),
}


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
@pytest.mark.parametrize("kind", KINDS)
def test_there_and_back(kind, library):
    make_torch, make_keras, x = KINDS[kind]
    source, back = randomized(Wrapped(make_torch())), Wrapped(make_torch()).eval()
    given = library.Input(x.shape[1:], dtype=x.dtype.name)
    port = library.Model(given, make_keras(library.layers)(given))
    transfer(source, port, example=x)
    transfer(port, back, example=x)
    with torch.no_grad():
        expected = source(torch.tensor(x)).numpy()
        assert_close(port(x).numpy(), expected)
        assert_close(back(torch.tensor(x)).numpy(), expected)
    for name, value in source.state_dict().items():
        merged = kind == "lstm" and "bias" in name
        assert torch.equal(back.state_dict()[name], value) != merged


def test_an_unbuilt_port_in_another_axis_order():
    source = randomized(nn.Sequential(nn.Conv2d(4, 5, 3), nn.BatchNorm2d(5, 1e-3))).train()
    port = keras.Sequential([keras.layers.Conv2D(5, 3), keras.layers.BatchNormalization()])
    expected = [weight for layer in source for weight in keras_weights(layer)]
    transfer(source, port, example=IMAGE.transpose(0, 3, 1, 2), target_example=IMAGE)
    assert [a.tobytes() for a in port.get_weights()] == [a.tobytes() for a in expected]
    assert source.training and np.array_equal(source[1].running_mean, expected[4])


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.value, self.gate = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.value(x) * self.gate(x).sigmoid()


class KerasGate(keras.Model):
    def __init__(self, units=4):
        super().__init__()
        self.g, self.v = keras.layers.Dense(4, name="g"), keras.layers.Dense(units, name="v")

    def call(self, x):
        return keras.ops.sigmoid(self.g(x)) * self.v(x)


def refused(source, port, message, **options):
    port(SEQUENCE)
    before = port.get_weights()
    with pytest.raises(TransferError, match=message):
        transfer(source, port, **{"example": SEQUENCE, **options})
    assert all(map(np.array_equal, port.get_weights(), before))


def test_a_misleading_run_order_rolls_back_and_a_mapping_mends_it():
    source, port = randomized(Gate()), KerasGate()
    refused(source, port, r"(?s)rolled back.*value \(4, 4\)  ->  g .*verify=False.*check")
    transfer(source, port, example=SEQUENCE, mapping={"value": "v"})
    assert np.array_equal(port.g.kernel.numpy(), source.gate.weight.detach().T)


def test_without_verify_the_run_order_stands():
    source, port = randomized(Gate()), KerasGate()
    transfer(source, port, example=SEQUENCE, verify=False)
    assert np.array_equal(port.g.kernel.numpy(), source.value.weight.detach().T)


def test_a_misfit_shows_the_pairing_so_far():
    refused(Gate(), KerasGate(1), r"(?s)gate.kernel is \(4, 4\).*\(4, 1\).*value \(4, 4\)  ->  g")


def test_every_tensor_is_accounted_for():
    refused(nn.Linear(4, 4), KerasGate(), "the target's v .* has no source layer")
    spare = Gate()
    spare.unused = nn.Linear(2, 2)
    refused(spare, KerasGate(), "unused")
    refused(nn.Linear(4, 4), keras.Sequential([keras.layers.Dense(4, use_bias=False)]), "bias")


def test_an_example_must_be_able_to_confirm():
    refused(Gate(), KerasGate(), "pass example=x", example=None)
    refused(Gate(), KerasGate(), "constant", example=SEQUENCE * np.nan, mapping={"value": "v"})


def test_a_single_frame_cannot_hide_a_swapped_query_and_key():
    class Attention(nn.Module):
        def __init__(self, order):
            super().__init__()
            self.order, self.q, self.k = order, nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            made = {name: getattr(self, name)(x) for name in self.order}
            return nn.functional.scaled_dot_product_attention(made["q"], made["k"], x)

    transfer(Attention("qk"), Attention("qk"), example=SEQUENCE[:, :1])
    with pytest.raises(TransferError, match=r"differ on an input of \(2, 3, 4\)"):
        transfer(Attention("qk"), Attention("kq"), example=SEQUENCE[:, :1])


def test_a_lone_zero_cannot_hide_swapped_kernels():
    class Sum(nn.Module):
        def __init__(self, order):
            super().__init__()
            self.order, self.a, self.b = order, nn.Linear(1, 3, False), nn.Linear(1, 3, False)

        def forward(self, x):
            made = {name: getattr(self, name)(x) for name in self.order}
            return made["a"] + 2 * made["b"] + torch.arange(3)

    transfer(Sum("ab"), Sum("ab"), example=torch.zeros(1, 1))
    with pytest.raises(TransferError, match="outputs differ"):
        transfer(Sum("ab"), Sum("ba"), example=torch.zeros(1, 1))


def test_zeros_in_two_axis_orders_are_refused():
    zeros = SEQUENCE * 0
    options = {"example": zeros.transpose(0, 2, 1), "target_example": zeros}
    refused(nn.Conv1d(4, 3, 1), keras.layers.Dense(3), "pass a random example", **options)


def test_a_few_labels_confirm_nothing():
    class Classifier(nn.Linear):
        def forward(self, x):
            return super().forward(x).argmax(-1)

    with pytest.raises(TransferError, match="by chance"):
        transfer(Classifier(4, 9), Classifier(4, 9), example=SEQUENCE)
    transfer(Classifier(4, 9), Classifier(4, 9), example=IMAGE)


def test_a_mapping_may_name_a_lone_parameter():
    source, target = (nn.Sequential(nn.Linear(4, 4)) for _ in range(2))
    source.position, target.offset = nn.Parameter(torch.rand(4)), nn.Parameter(torch.zeros(4))
    transfer(source, target, example=SEQUENCE, mapping={"position": "offset"})
    assert torch.equal(source.position, target.offset)


def test_an_example_of_zeros_still_tells_the_pairings_apart():
    source = Gate()
    for layer in source.children():
        nn.init.zeros_(layer.bias)
    refused(source, KerasGate(), "outputs differ", example=SEQUENCE * 0)
    transfer(source, KerasGate(), example=SEQUENCE * 0, mapping={"value": "v"})


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_an_unbuilt_recurrent_port(library):
    both_ways = nn.LSTM(4, 3, batch_first=True, bidirectional=True)
    source, layers = randomized(nn.Sequential(Wrapped(both_ways), nn.Linear(6, 2))), library.layers
    port = library.Sequential(
        [layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.Dense(2)]
    )
    transfer(source, port, example=SEQUENCE)
    assert_close(port(SEQUENCE).numpy(), source(torch.tensor(SEQUENCE)).detach().numpy())
