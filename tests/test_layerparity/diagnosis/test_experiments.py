"""Faults of the kinds that are reported in public, each between two layers that are right."""

from collections import OrderedDict

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from corpus.inputs import images
from corpus.weights import keras_weights, randomized
from keras import layers
from torch import nn
from torch.nn import functional as F

from layerparity import Input, check
from layerparity.diagnosis.knobs import knobs_of
from parity_core.backends import side_for

X = Input(batch=(1, 2), time=(2, 20), features=4)


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def between_convolutions(op, port_op, width=4):
    op = op if isinstance(op, nn.Module) else Applying(op)
    stem, head = nn.Conv2d(3, 4, 1), nn.Conv2d(width, 2, 1)
    reference = randomized(nn.Sequential(OrderedDict(stem=stem, op=op, head=head)))
    port_op = port_op if isinstance(port_op, keras.Layer) else layers.Lambda(port_op)
    port = keras.Sequential([layers.Conv2D(4, 1), port_op, layers.Conv2D(2, 1)])
    port(np.ones((1, 8, 8, 3), "f"))
    port.set_weights([w for layer in reference if layer.state_dict() for w in keras_weights(layer)])
    return check(reference, port, images(3, (6, 10), (6, 10)))


KINDS = {
    "corners": (
        nn.UpsamplingBilinear2d(scale_factor=2),
        layers.UpSampling2D(interpolation="bilinear"),
        "setting",
        "align_corners",
    ),
    "nearest": (
        nn.Upsample((13, 13)),
        layers.Resizing(13, 13, "nearest"),
        "setting",
        "half_pixel_centers",
    ),
    "bicubic": (
        nn.Upsample(scale_factor=2, mode="bicubic"),
        layers.UpSampling2D(interpolation="bilinear"),
        "setting",
        "bicubic",
    ),
    "ceil mode": (nn.MaxPool2d(2, ceil_mode=True), layers.MaxPooling2D(2), "padding", "ceil_mode"),
    "transposed": (
        nn.ConvTranspose2d(4, 4, 3, 2, 1, 1),
        layers.Conv2DTranspose(4, 3, 2, "same"),
        "padding",
        "crop (1, 0)",
    ),
    "axis": (nn.Softmax(1), layers.Softmax(2), "setting", "axis -1"),
    "colours": (lambda x: x.flip(1), layers.Identity(), "flatten-order", "flip"),
    "a fitted number": (
        nn.LocalResponseNorm(3, 0.3),
        lambda x: tf.nn.lrn(x, 1, 1, 0.3, 0.75),
        "setting",
        "alpha from 0.3 to 0.1",
    ),
    "an operator": (
        lambda x: x.sin() + x.exp(),
        lambda x: tf.sin(x) - tf.exp(x),
        "operation",
        "a + b",
    ),
    "an offset": (lambda x: x * 2 - 1, lambda x: x * 2, "scale", "subtract 1"),
    "a slope": (nn.LeakyReLU(0.07), layers.LeakyReLU(0.3), "activation", "LeakyReLU(0.07)"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_layer_the_cause_and_the_thing_to_change(kind):
    op, port_op, cause, words = KINDS[kind]
    report = between_convolutions(op, port_op)
    assert [(f.layer, f.cause) for f in report.faults] == [("op", cause)], str(report)
    assert words in (report.fix or "") and report.faults[0].steps, str(report)


def test_the_order_of_a_pixel_shuffle():
    report = between_convolutions(
        lambda x: F.pixel_shuffle(torch.cat([x, x.sin()], 1), 2),
        lambda x: tf.nn.depth_to_space(tf.concat([x, tf.sin(x)], -1), 2),
        width=2,
    )
    assert (report.layer, report.cause) == (
        "op",
        "flatten-order",
    ) and "reorder the channels" in report.fix


def test_sources_are_the_users_own_lines_and_the_operations_stand_side_by_side():
    def reference(x):
        return (x.cos() * x).cumsum(1)

    def port(x):
        product = tf.cos(x) * x
        return tf.math.cumprod(product, 1)

    (fault,) = check(reference, port, X).faults
    first = reference.__code__.co_firstlineno
    assert (fault.source, fault.port_source) == (
        f"{__file__}:{first + 1}",
        f"{__file__}:{first + 5}",
    )
    assert fault.steps[0].call == "cumsum(dim=1)" and fault.port_steps[0].call.startswith(
        "cumprod(axis=1"
    )
    assert fault.cause == "unknown" and "cumprod" in dict(fault.port_code)[first + 5]


class Attending(nn.Module):
    def __init__(self, repeats=False, scale=0.5, scales_first=False):
        super().__init__()
        torch.manual_seed(0)
        self.query, self.places, self.out = nn.Linear(4, 4), nn.Embedding(30, 4), nn.Linear(4, 4)
        self.repeats, self.scale, self.scales_first, self.offset = repeats, scale, scales_first, 0

    def forward(self, x):
        ids = torch.arange(x.shape[1]) + self.offset
        keys = self.places(ids.repeat(len(x), 1) if self.repeats else ids).mT
        query = self.query(x)
        scores = (query * self.scale) @ keys if self.scales_first else query @ keys * self.scale
        return self.out(scores.softmax(-1) @ x)


def test_broadcasting_and_the_order_of_factors_are_no_faults():
    port = Attending(repeats=True, scale=0.25, scales_first=True)
    assert [(f.layer, f.cause) for f in check(Attending(), port, X).faults] == [("", "scale")]


def test_ids_that_are_off():
    port = Attending()
    port.offset = 2
    report = check(Attending(), port, X)
    assert (report.layer, report.cause) == ("places", "constant") and "2" in report.fix


def test_a_side_that_works_in_chunks():
    linear, gru = nn.Linear(4, 4), nn.GRU(4, 4, batch_first=True)
    report = check(
        lambda x: gru(linear(x))[0],
        lambda x: torch.cat([gru(linear(part))[0] for part in x.split(4, 1)], 1),
        X,
    )
    assert [fault.layer for fault in report.faults] == ["gru"]


def test_a_mask_the_wrong_way_round():
    attention, port = (
        nn.MultiheadAttention(4, 1, batch_first=True).eval(),
        layers.MultiHeadAttention(1, 4),
    )
    port.build((None, None, 4), (None, None, 4))
    kernels = [w.T[:, None] for w in np.split(attention.in_proj_weight.detach().numpy(), 3)]
    zeros, out = np.zeros((1, 4)), attention.out_proj.weight.detach().numpy().T[None]
    port.set_weights([*(w for kernel in kernels for w in (kernel, zeros)), out, zeros[0]])

    def hidden(x):
        return np.triu(np.ones((x.shape[1],) * 2, bool), 1)

    report = check(
        lambda x: attention(x, x, x, attn_mask=torch.tensor(hidden(x)))[0],
        lambda x: port(x, x, attention_mask=tf.constant(hidden(x))),
        X,
    )
    assert "invert" in report.fix


def test_a_write_through_a_view_is_followed():
    def reference(x):
        y = x.sin()
        y[:, 1:].mul_(2)
        return y.exp() * x

    def port(x):
        y = tf.sin(x)
        return tf.exp(tf.concat([y[:, :1], y[:, 1:] * 3], 1)) * x

    assert "from 3 to 2" in check(reference, port, X).fix


def test_no_layer_is_named_where_a_side_cannot_be_seen_into():
    reference = randomized(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)))
    report = check(reference, lambda x: np.sort(x, 1) ** 2, X)
    assert (report.layer, report.cause) == (None, "unknown") and "aligned" in report.evidence


@pytest.mark.parametrize("bias", [True, False])
def test_a_skipped_layer_is_not_blamed_on_the_weights_of_the_next(bias):
    steps = (step for _ in range(4) for step in (nn.Linear(4, 4, bias), nn.Tanh()))
    whole = randomized(nn.Sequential(*steps))
    short = keras.Sequential([layers.Dense(4, "tanh", bias) for _ in range(3)])
    short.build((None, None, 4))
    short.set_weights([w for index in (0, 4, 6) for w in keras_weights(whole[index])])
    (missing,), (extra,) = check(whole, short, X).faults, check(short, whole, X).faults
    assert (missing.layer, missing.cause, missing.fix) == (
        "2",
        "operation",
        "port the reference's '2'",
    )
    assert (extra.port_layer, extra.fix) == ("2", "leave out the port's '2'")


def test_a_lost_residual_before_a_norm_is_one_fault():
    """The norm is blind to offset and scale, so much else would seem to mend it."""
    dense, norm = layers.Dense(4), layers.LayerNormalization(epsilon=1e-12)
    inner = nn.Linear(4, 4)
    block = Applying(lambda x: x + inner(x))
    block.inner = inner
    reference = randomized(nn.Sequential(block, nn.LayerNorm(4, 1e-12)))
    port = keras.Sequential([keras.Input((None, 4)), dense, norm])
    port.set_weights([*keras_weights(inner), *keras_weights(reference[1])])
    (fault,) = check(reference, port, X).faults
    assert (fault.layer, fault.cause) == ("0", "operation") and "a + b" in fault.fix


def test_no_argument_of_weight_norm_is_varied():
    """With another `dim`, torch writes past the end of an array."""
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 2), dim=2)
    node = side_for(conv).trace([np.ones((1, 2, 4), "f")]).nodes[0]
    assert node.name == "_weight_norm" and not [*knobs_of(node, [v.array for v in node.inputs])]


def test_masks_that_come_to_the_same_are_no_fault_beside_a_real_one():
    def reference(x):
        hidden = torch.full((x.size(1), x.size(1)), torch.finfo(x.dtype).min).triu(1)
        x = x.tanh()
        return (x @ x.mT + hidden).softmax(-1) @ x

    def port(x):
        hidden = (1 - tf.linalg.band_part(tf.ones((x.shape[1], x.shape[1])), -1, 0)) * -1e9
        x = tf.sigmoid(x)
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True) + hidden) @ x

    assert [fault.cause for fault in check(reference, port, X).faults] == ["activation"]
