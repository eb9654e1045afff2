"""Each kind of stock layer, through `transfer` both ways, `check`, and diagnosis."""

import re
from dataclasses import dataclass

import keras
import pytest
import tf_keras
import torch
from corpus.weights import randomized
from support import ROOT, thorough_if
from torch import nn

from layerparity import Input, assert_parity, check
from parity_core.backends import side_for
from parity_core.backends.pytorch.layers import KINDS as TORCH_KINDS
from parity_core.backends.tensorflow_keras.layers import KINDS as KERAS_KINDS
from parity_core.layers import Kind
from weight_transfer import transfer

SEQUENCE = Input(batch=2, time=(5, 6), features=4)
IMAGE = Input(batch=2, height=5, width=(6, 7), features=4)
VOLUME = Input(batch=2, depth=3, height=5, width=(6, 7), features=4)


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
        if isinstance(self.layer, nn.Linear | nn.LayerNorm | nn.RMSNorm | nn.Embedding):
            return self.layer(x)
        return self.layer(x.movedim(-1, 1)).movedim(1, -1)


def attention(layers):
    layer = layers.MultiHeadAttention(2, 2)
    return lambda x: layer(x, x)


def stacked(layers):
    both_ways = [layers.Bidirectional(layers.LSTM(3, return_sequences=True)) for _ in range(2)]
    return lambda x: both_ways[1](both_ways[0](x))


def separable():
    return nn.Sequential(nn.Conv1d(4, 4, 3, groups=4, bias=False), nn.Conv1d(4, 5, 1))


@dataclass(frozen=True)
class Entry:
    in_torch: object
    in_keras: object
    inputs: Input = SEQUENCE

    def pair(self, library):
        shape = [low if low == high else None for low, high in self.inputs.axes.values()][1:]
        given = library.Input(shape, dtype="int64" if self.inputs.vocabulary else "float32")
        port = library.Model(given, self.in_keras(library.layers)(given))
        return randomized(Wrapped(self.in_torch())), port


FIRST, ALL_STEPS = {"batch_first": True}, {"return_sequences": True}
# By the words of the table in docs/transfer.md.
CATALOGUE = {
    "linear": Entry(lambda: nn.Linear(4, 4, False), lambda k: k.Dense(4, use_bias=False)),
    "einsum": Entry(
        lambda: nn.Linear(4, 3), lambda k: k.EinsumDense("abc,cd->abd", (None, 3), bias_axes="d")
    ),
    "1-D": Entry(lambda: nn.Conv1d(4, 4, 4), lambda k: k.Conv1D(4, 4)),
    "2-D": Entry(lambda: nn.Conv2d(4, 4, 3), lambda k: k.Conv2D(4, 3), IMAGE),
    "3-D": Entry(lambda: nn.Conv3d(4, 3, 3), lambda k: k.Conv3D(3, 3), VOLUME),
    "grouped": Entry(
        lambda: nn.Conv2d(4, 6, 3, groups=2), lambda k: k.Conv2D(6, 3, groups=2), IMAGE
    ),
    "depthwise": Entry(
        lambda: nn.Conv2d(4, 8, 3, groups=4),
        lambda k: k.DepthwiseConv2D(3, depth_multiplier=2),
        IMAGE,
    ),
    "separable": Entry(separable, lambda k: k.SeparableConv1D(5, 3)),
    "transposed": Entry(
        lambda: nn.ConvTranspose2d(4, 4, 3, 2), lambda k: k.Conv2DTranspose(4, 3, 2), IMAGE
    ),
    "1x1 against dense": Entry(lambda: nn.Conv2d(4, 4, 1), lambda k: k.Dense(4), IMAGE),
    "batch norm": Entry(lambda: nn.BatchNorm1d(4, 1e-3), lambda k: k.BatchNormalization()),
    "layer norm": Entry(lambda: nn.LayerNorm(4, 1e-3), lambda k: k.LayerNormalization()),
    "RMS norm": Entry(lambda: nn.RMSNorm(4, 1e-6), lambda k: k.RMSNormalization(epsilon=1e-6)),
    "group norm": Entry(lambda: nn.GroupNorm(2, 4, 1e-3), lambda k: k.GroupNormalization(2), IMAGE),
    "instance norm": Entry(
        lambda: nn.InstanceNorm1d(4, 1e-3, affine=True), lambda k: k.GroupNormalization(-1)
    ),
    "embedding": Entry(
        lambda: nn.Embedding(9, 4),
        lambda k: k.Embedding(9, 4),
        Input(batch=2, time=(5, 6)).tokens(9),
    ),
    "RNN": Entry(lambda: nn.RNN(4, 3, **FIRST), lambda k: k.SimpleRNN(3, **ALL_STEPS)),
    "GRU": Entry(lambda: nn.GRU(4, 3, **FIRST), lambda k: k.GRU(3, **ALL_STEPS)),
    "LSTM": Entry(lambda: nn.LSTM(4, 3, 2, bidirectional=True, **FIRST), stacked),
    "multi-head attention": Entry(lambda: nn.MultiheadAttention(4, 2, **FIRST), attention),
}
CASES = [
    thorough_if(
        library is tf_keras and name in ("LSTM", "GRU"),
        name,
        library,
        id=f"{name}-{library.__name__}",
    )
    for name in CATALOGUE
    for library in (keras, tf_keras)
    if (name, library) != ("RMS norm", tf_keras)  # It has none.
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "library"), CASES)
def test_it_crosses_agrees_and_is_blamed(name, library):
    entry = CATALOGUE[name]
    (source, port), back = entry.pair(library), Wrapped(entry.in_torch()).eval()
    transfer(source, port, example=entry.inputs)
    transfer(port, back, example=entry.inputs)
    for key, value in source.state_dict().items():
        is_merged = name in ("LSTM", "RNN") and "bias" in key
        assert torch.equal(back.state_dict()[key], value) != is_merged
    assert_parity(source, port, entry.inputs, gradients=True, examples=0)

    next(source.parameters()).data.view(-1)[:4] += 0.3
    report = check(source, port, entry.inputs, examples=0)
    assert [(f.layer.partition(".")[0], f.cause) for f in report.faults] == [("layer", "weights")]


def test_the_catalogue_has_every_kind_that_the_backends_and_the_docs_have():
    pairs = [entry.pair(keras) for entry in CATALOGUE.values()]
    for index, table in enumerate((TORCH_KINDS, KERAS_KINDS)):
        covered = {layer.kind for pair in pairs for layer in side_for(pair[index]).layers()}
        assert covered >= {kind for _, kind, _ in table} - {Kind.POOLING, Kind.DROPOUT}
    page = (ROOT / "docs" / "transfer.md").read_text().partition("## Layers")[2]
    rows = re.findall(r"^\| \w.*? \| (.*) \|$", page.partition("\n## ")[0], re.M)[1:]
    assert {word for row in rows for word in row.split(", ")} == set(CATALOGUE)
