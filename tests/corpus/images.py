"""Image classifiers and pooling."""

import keras
import tf_keras
import torch
from torch import nn
from torch.nn import functional as F

from layerparity import Input

from .entry import family
from .inputs import images
from .weights import copy_layers, edit_kernel, randomized


def classifier(fault):
    reference = nn.Sequential()
    reference.features = nn.Sequential(
        nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 5, 3), nn.ReLU()
    )
    reference.flatten = nn.Flatten()
    reference.hidden = nn.Linear(5 * 3 * 4, 16)
    reference.dropout = nn.Dropout(0.25)
    reference.logits = nn.Linear(16, 7)
    layers = keras.layers
    image = keras.Input((10, 12, 3))
    x = layers.Conv2D(6, 3, padding="same", activation="relu", name="c1")(image)
    x = layers.Conv2D(5, 3, activation="relu", name="c2")(layers.MaxPooling2D()(x))
    x = layers.Dense(16, name="fc1")(layers.Flatten()(x))
    x = layers.Dropout(0.25)(x)
    port = keras.Model(image, layers.Dense(7, name="fc2")(x))
    copy_layers(randomized(reference), port, c1="features.0", c2="features.3", fc1="hidden")
    if fault != "head_never_loaded":
        copy_layers(reference, port, fc2="logits")
    if fault != "flatten_order":  # the rows go from (channel, y, x) to (y, x, channel)
        rows = torch.arange(60).reshape(5, 3, 4).permute(1, 2, 0).flatten().numpy()
        edit_kernel(port.get_layer("fc1"), lambda kernel: kernel[rows])
    if fault == "swapped_height_width":
        edit_kernel(port.get_layer("c2"), lambda kernel: kernel.swapaxes(0, 1))
    return reference, port, images(3, height=10, width=12)


class DigitNet(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.conv1 = nn.Conv2d(2, 4, 3)
        self.conv2 = nn.Conv2d(4, 6, 3, stride=2)
        self.fc = nn.Linear(4 * 4 * 6, 10)

    def forward(self, x):
        x = F.relu(self.conv1(x))
        x = F.pad(x, (1, 1, 1, 1) if self.fault == "even_padding" else (0, 1, 0, 1))
        x = F.relu(self.conv2(x))
        if self.fault != "flatten_order":
            x = x.permute(0, 2, 3, 1)
        return self.fc(x.flatten(1))


def digit_reader(fault):
    layers = tf_keras.layers
    reference = tf_keras.Sequential(
        [
            tf_keras.Input((10, 10, 2)),
            layers.Conv2D(4, 3, activation="relu", name="edges"),
            layers.Conv2D(6, 3, strides=2, padding="same", activation="relu", name="parts"),
            layers.Flatten(name="flat"),
            layers.Dense(10, name="digit"),
        ]
    )
    port = randomized(DigitNet(fault))
    copy_layers(port, reference, edges="conv1", parts="conv2", digit="fc")
    spec = Input(batch=(1, 4), height=10, width=10, channels=2)
    return reference, port, spec.port_order("batch", "channels", "height", "width")


class PoolingBranches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 5, 3, padding=1)
        self.average = nn.AvgPool2d(3, stride=1, padding=1)
        self.point = nn.Conv2d(5, 4, 1)
        self.peak = nn.MaxPool2d(2, ceil_mode=True)

    def forward(self, image):
        x = self.stem(image)
        return self.peak(torch.cat([self.average(x), self.point(x)], dim=1))


def pooling_branches(fault):
    reference = randomized(PoolingBranches())
    layers = keras.layers
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(5, 3, padding="same", name="first")(image)
    if fault == "edges_not_counted":  # Keras leaves the padding out of the mean; torch counts it
        average = layers.AveragePooling2D(3, strides=1, padding="same")(x)
    else:
        average = layers.AveragePooling2D(3, strides=1)(layers.ZeroPadding2D(1)(x))
    x = layers.Concatenate()([average, layers.Conv2D(4, 1, name="side")(x)])
    strides = 1 if fault == "wrong_stride" else 2
    padding = "valid" if fault == "last_window_dropped" else "same"
    port = keras.Model(image, layers.MaxPooling2D(2, strides, padding)(x))
    copy_layers(reference, port, first="stem", side="point")
    return reference, port, images(3)


ENTRIES = [
    *family(
        classifier,
        swapped_height_width=("kernel-layout", "features.3"),
        flatten_order=("flatten-order", "flatten", "hidden"),
        head_never_loaded=("weights", "logits"),
    ),
    *family(
        digit_reader,
        even_padding=("padding", "parts"),
        flatten_order=("flatten-order", "flat", "digit"),
    ),
    *family(
        pooling_branches,
        edges_not_counted=("padding", "average"),
        last_window_dropped=("padding", "peak"),
        wrong_stride=("shape", "peak"),
    ),
]
