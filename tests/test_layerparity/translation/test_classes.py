"""A written class tells the truth: in its arguments, its new weights, its names and its use."""

import inspect
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from drafts import Function, assert_same, drafted, loaded, source_of
from support import normal
from torch import nn
from torch.nn import functional as F

from layerparity import Input, Lengths, assert_parity, translate
from weight_transfer import transfer

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(1, 3), time=(2, 6), features=8)


def arguments_of(port):
    return set(inspect.signature(type(port).__init__).parameters) - {"self", "kwargs"}


class Block(nn.Module):
    """It mixes frames, "heads" at a time \\ or so."""

    def __init__(self, width, heads, inner_dropout, outer_dropout):
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.project = nn.Linear(width, 2 * width)
        self.inner, self.outer = nn.Dropout(inner_dropout), nn.Dropout(outer_dropout)

    def forward(self, x):
        query, key = self.project(x).unflatten(2, (self.heads, -1)).transpose(1, 2).chunk(2, -1)
        weights = self.inner((query @ key.mT * self.scale).softmax(-1))
        return x + self.outer(weights @ key).transpose(1, 2).flatten(2)


class Stack(nn.Module):
    def __init__(self, width=12, heads=2, depth=2, inner_dropout=0.1, outer_dropout=0.1):
        super().__init__()
        self.embed = nn.Linear(8, width)
        self.blocks = nn.ModuleList(
            Block(width, heads, inner_dropout, outer_dropout) for _ in range(depth)
        )

    def forward(self, x):
        x = self.embed(x)
        for block in self.blocks:
            x = block(x)
        return x


def test_each_argument_works_at_other_values():
    port = drafted(Stack(), FRAMES).model
    changes = {"width": 6, "heads": 1, "depth": 3, "inner_dropout": 0.0, "outer_dropout": 0.4}
    assert arguments_of(port) == changes.keys()
    assert type(port.blocks[0]).__doc__ == Block.__doc__
    module, other = Stack(**changes).eval(), type(port)(**changes)
    transfer(module, other, example=FRAMES)
    assert_parity(module, other, samples=[normal(2, 5, 8)], training=True)


class Untrue(nn.Module):
    """Only `width` would hold at other values."""

    def __init__(self, width=6, size=4, depth=2, groups=2, rank=3):
        super().__init__()
        self.dense, self.scaled = nn.Linear(8, width), nn.Linear(width, size)
        self.scale, self.groups = float(np.tanh(size)), groups
        self.blocks = nn.ModuleList(nn.Linear(size, size) for _ in range(depth))
        self.low_rank = nn.Linear(size, rank) if rank > 1 else nn.Identity()

    def forward(self, x):
        x = self.scaled(self.dense(x)) / self.scale
        x = x * self.groups if self.groups > 1 else -x
        return self.low_rank(torch.stack([block(x) for block in self.blocks]))


def test_a_plain_number_stands_for_a_false_argument():
    assert arguments_of(drafted(Untrue(), FRAMES).model) == {"width"}


def test_equal_layers_stay_apart():
    class Pair(nn.Sequential):
        def __init__(self, layer):
            super().__init__(layer(8, 8), layer(8, 8))

    parts = Pair(nn.Linear), Pair(lambda *_: nn.LayerNorm(8))
    module = nn.Sequential(*parts)
    assert len(drafted(module, FRAMES).model.weights) == len([*module.parameters()])


class Scaled(nn.Module):
    def __init__(self, offset):
        super().__init__()
        self.register_buffer("own", torch.arange(40.0) + offset)

    def forward(self, x):
        return x * self.own[: x.size(1), None]


class Drawn(nn.Module):
    def __init__(self):
        super().__init__()
        self.usual, self.small, self.last = (
            nn.Linear(8, 200),
            nn.Linear(200, 200),
            nn.Linear(200, 8),
        )
        self.table, self.conv = nn.Embedding(100, 8), nn.Conv1d(200, 200, 5, 1, 2, groups=200)
        self.gain, self.shift = (
            nn.Parameter(torch.full((8,), 0.1)),
            nn.Parameter(torch.randn(200) * 3),
        )
        self.scaled = nn.Sequential(Scaled(1), Scaled(2))
        self.register_buffer("std", torch.linspace(1, 2, 8))
        self.register_buffer("positions", torch.arange(320.0).view(40, 8).sin())
        nn.init.trunc_normal_(self.small.weight, std=0.02), nn.init.zeros_(self.last.weight)

    def forward(self, x):
        x = self.scaled(x / self.std + self.positions[: x.size(1)]) + self.table.weight[0]
        x = self.conv((self.small(self.usual(x)) + self.shift).mT).mT
        return self.last(x) * self.gain + self.table((x[..., 0] > 0).long())


def test_a_new_one_has_its_tables_and_starts_as_the_original(tmp_path):
    trained = Drawn()
    for weight in trained.parameters():
        weight.data.normal_(std=0.3)
    draft = drafted(trained, FRAMES)
    (tmp_path / "model.py").write_text(draft.source)
    np.savez(tmp_path / "tables.npz", **draft.tables)
    new, fresh = runpy.run_path(str(tmp_path / "model.py"))["Drawn"](), Drawn()
    new.build_from_config()
    for ours, theirs in (
        (new.std, fresh.std),
        (new.positions, fresh.positions),
        (new.scaled[1].own, fresh.scaled[1].own),
        (new.gain, fresh.gain),
        (new.last.kernel, fresh.last.weight.T),
    ):
        np.testing.assert_array_equal(ours, theirs.detach())
    for ours, theirs in (
        (new.usual.kernel, fresh.usual.weight),
        (new.small.kernel, fresh.small.weight),
        (new.conv.kernel, fresh.conv.weight),
        (new.table_weight, fresh.table.weight),
        (new.shift, fresh.shift),
    ):
        assert np.std(ours) == pytest.approx(theirs.std().item(), rel=0.2)


def test_freezing_a_weight_swaps_none(tmp_path):
    weights = {name: nn.Parameter(torch.randn(8)) for name in "uv"}
    module = Function(lambda x, own: (x + own.u).tanh() * own.v, **weights)
    translate(module, FRAMES, to=tmp_path, training=False, examples=0)
    source, start = tmp_path / "model.py", "self.u = self.add_weight("
    source.write_text(source.read_text().replace(start, f"{start}trainable=False, "))
    port = loaded(tmp_path)
    assert not port.u.trainable
    assert_same(module, port, normal(2, 3, 8))


class Attending(nn.Linear):
    def forward(self, x, attention_mask):
        return super().forward(x) * attention_mask[..., None], x.mean()


class Looking(nn.Module):
    def __init__(self):
        super().__init__()
        self.attending = Attending(8, 8)

    def forward(self, x, attention_mask):
        return [each + x for each in self.attending(x, attention_mask)]


def test_no_value_takes_the_name_of_another():
    source = source_of(Looking(), FRAMES, Lengths().as_mask("float32"))
    (line,) = (line for line in source.splitlines() if "self.attending(" in line)
    assert "attention_mask" not in line.partition("=")[0]


@pytest.mark.parametrize("word", ["input", "_x", "flatten", "ops", "données"])
def test_a_keyword_keeps_its_name(word):
    names = {"nn": nn}
    forward = f"def forward(self, x, {word}): return (x * {word}).exp().flatten(1)"
    exec(f"class Net(nn.Module):\n {forward}", names)
    port, x = drafted(names["Net"](), FRAMES, FRAMES.keyword(word, word)).model, normal(1, 2, 8)
    np.testing.assert_allclose(port(x, **{word: x}), np.exp(x * x).reshape(1, -1), rtol=1e-5)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return F.layer_norm(x.mT, self.normalized_shape, self.weight, self.bias, self.eps).mT


def test_a_subclass_is_its_stock_layer_and_a_bias_is_not_transposed():
    parts = {
        "conv": nn.Conv1d(8, 4, 1),
        "norm": ChannelNorm(4),
        "bias": nn.Parameter(torch.ones(4)),
    }
    module = Function(lambda x, w: (w.norm(w.conv(x.mT)) + w.bias.view(1, -1, 1)).mT, **parts)
    draft = drafted(module, FRAMES)
    assert type(draft.model.norm) is keras.layers.LayerNormalization
    assert "transpose" not in draft.source
    assert_same(module, draft.model, normal(2, 3, 8))


def test_a_row_that_sees_nothing_gives_zeros():
    def attending(x, _):
        mask = torch.zeros_like(x[:, :, :1]).masked_fill(x[:, :, :1] > 0, -torch.inf)
        return F.scaled_dot_product_attention(x, x, x, mask.expand(-1, -1, x.size(1)))

    module = Function(attending)
    assert_same(module, drafted(module, FRAMES).model, normal(3, 6, 8))


class Masking(nn.Linear):
    def forward(self, x, lengths):
        return super().forward(x) * (torch.arange(x.size(1)) < lengths[:, None])[..., None]


def test_keras_fits_predicts_saves_and_exports_it_with_several_inputs(tmp_path):
    module, (x, lengths) = Masking(8, 2), (normal(3, 11, 8), np.array([11, 4, 7]))
    port = drafted(module, FRAMES, Lengths()).model
    for given in ((x, lengths), {"lengths": lengths, "x": x}):
        assert_same(module, lambda *_, given=given: port.predict(given, verbose=0), x, lengths)
    port.export(str(tmp_path / "served"), verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    assert_same(module, served.serve, x, lengths)
    port.compile("sgd", "mse")
    losses = port.fit([x, lengths], normal(3, 11, 2), epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]
    port.save(tmp_path / "trained.keras")
    again = keras.saving.load_model(tmp_path / "trained.keras")
    np.testing.assert_array_equal(again(x, lengths), port(x, lengths))
