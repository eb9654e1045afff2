"""1-D, depthwise and transposed convolutions."""

import keras
import tf_keras
import torch
from torch import nn
from torch.nn import functional as F

from layerparity import Input

from .entry import family
from .inputs import images, signals
from .weights import array, copy_layers, edit_kernel, keras_weights, randomized


def strided_encoder(fault):
    reference = randomized(
        nn.Sequential(
            nn.Conv1d(4, 8, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(8, 10, 3, stride=2, padding=1),
            nn.Tanh(),
            nn.Conv1d(10, 6, 3),
        )
    )
    layers = keras.layers
    signal = keras.Input((None, 4))
    x = layers.Conv1D(8, 5, padding="same", activation="relu", name="stem")(signal)
    if fault == "same_padding":  # agrees at odd lengths only
        x = layers.Conv1D(10, 3, 2, padding="same", activation="tanh", name="down")(x)
    else:
        x = layers.Conv1D(10, 3, 2, activation="tanh", name="down")(layers.ZeroPadding1D(1)(x))
    x = layers.Conv1D(6, 3, strides=2 if fault == "wrong_stride" else 1, name="out")(x)
    port = keras.Model(signal, x)
    copy_layers(reference, port, stem="0", down="2", out="4")
    if fault == "reversed_kernel":
        edit_kernel(port.get_layer("stem"), lambda kernel: kernel[::-1])
    return reference, port, signals(4)


class GatedBlock(nn.Module):
    def __init__(self, padding):
        super().__init__()
        self.padding = padding
        self.project = nn.Conv1d(5, 8, 1)
        self.value = nn.Conv1d(8, 8, 3, dilation=2)
        self.gate = nn.Conv1d(8, 8, 1)
        self.mix = nn.Conv1d(8, 3, 1)

    def forward(self, frames):
        x = self.project(frames.transpose(1, 2))
        gated = torch.tanh(self.value(F.pad(x, self.padding))) * torch.sigmoid(self.gate(x))
        return self.mix(x + gated).transpose(1, 2)


def causal_gate(fault):
    layers = tf_keras.layers
    frames = tf_keras.Input((None, 5))
    x = layers.Conv1D(8, 1, name="entry")(frames)
    value = layers.Conv1D(8, 3, padding="causal", dilation_rate=2, activation="tanh", name="filter")
    gate = layers.Conv1D(8, 1, activation="sigmoid", name="gate")
    x = layers.Add(name="residual")([x, layers.Multiply(name="gated")([value(x), gate(x)])])
    reference = tf_keras.Model(frames, layers.Conv1D(3, 1, name="exit")(x))
    port = randomized(GatedBlock((2, 2) if fault == "centred_padding" else (4, 0)))
    copy_layers(port, reference, entry="project", filter="value", gate="gate", exit="mix")
    if fault == "lost_bias":
        port.gate.bias = None
    if fault == "reversed_kernel":
        port.value.weight.data = port.value.weight.data.flip(-1)
    return reference, port, Input(batch=(1, 3), time=(6, 30), features=5)


class Smoother(keras.Model):
    def __init__(self, mode):
        super().__init__()
        self.mode = mode
        self.widen = keras.layers.Conv1D(7, 1, activation="elu")
        self.smooth = keras.layers.Conv1D(2, 5)

    def call(self, signal):
        padded = keras.ops.pad(self.widen(signal), [(0, 0), (2, 2), (0, 0)], mode=self.mode)
        return self.smooth(padded)


def reflected_smoother(fault):
    smooth = nn.Conv1d(7, 2, 5, padding=2, padding_mode="reflect")
    reference = randomized(nn.Sequential(nn.Conv1d(3, 7, 1), nn.ELU(), smooth))
    port = Smoother({"zero_padding": "constant", "symmetric": "symmetric"}.get(fault, "reflect"))
    port(keras.ops.zeros((1, 9, 3)))
    port.widen.set_weights(keras_weights(reference[0]))
    port.smooth.set_weights(keras_weights(smooth))
    return reference, port, signals(3)


def inverted_bottleneck(fault):
    reference = nn.Sequential()
    reference.expand = nn.Conv2d(3, 8, 1)
    reference.expand_clip = nn.ReLU6()
    reference.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False)
    reference.depthwise_clip = nn.ReLU6()
    reference.project = nn.Conv2d(8, 4, 1)
    layers = tf_keras.layers
    port = tf_keras.Sequential(
        [
            tf_keras.Input((None, None, 3)),
            layers.Conv2D(8, 1, name="pw1"),
            layers.ReLU(6.0),
            layers.DepthwiseConv2D(3, padding="same", use_bias=False, name="dw"),
            layers.ReLU(None if fault == "unclipped_relu" else 6.0),
            layers.Conv2D(4, 1, name="pw2"),
        ]
    )
    copy_layers(randomized(reference), port, pw1="expand", dw="depthwise", pw2="project")
    if fault == "reshaped_kernel":
        port.get_layer("dw").set_weights([array(reference.depthwise.weight).reshape(3, 3, 8, 1)])
    return reference, port, images(3)


def upsampler(fault):
    activation = None if fault == "missing_activation" else "silu"
    reference = nn.Sequential(
        nn.Conv2d(2, 6, 3, padding=1), nn.SiLU(), nn.ConvTranspose2d(6, 6, 4, stride=2, padding=1)
    )
    port = keras.Sequential(
        [
            keras.Input((None, None, 2)),
            keras.layers.Conv2D(6, 3, padding="same", activation=activation, name="features"),
            keras.layers.Conv2DTranspose(6, 4, strides=2, padding="same", name="up"),
        ]
    )
    copy_layers(randomized(reference), port, features="0", up="2")
    if fault == "swapped_channels":
        edit_kernel(port.get_layer("up"), lambda kernel: kernel.swapaxes(2, 3))
    return reference, port, images(2)


ENTRIES = [
    *family(
        strided_encoder,
        same_padding=("padding", "2"),
        reversed_kernel=("kernel-layout", "0"),
        wrong_stride=("shape", "4"),
    ),
    *family(
        causal_gate,
        centred_padding=("padding", "filter"),
        reversed_kernel=("kernel-layout", "filter"),
        lost_bias=("weights", "gate"),
    ),
    *family(reflected_smoother, zero_padding=("padding", "2"), symmetric=("padding", "2")),
    *family(
        inverted_bottleneck,
        reshaped_kernel=("kernel-layout", "depthwise"),
        unclipped_relu=("activation", "depthwise_clip"),
    ),
    *family(
        upsampler, missing_activation=("activation", "1"), swapped_channels=("kernel-layout", "2")
    ),
]
