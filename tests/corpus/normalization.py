"""Batch norm, stored or folded into a convolution, and group norm."""

import keras
import numpy as np
import tf_keras
from torch import nn
from torch.nn import functional as F

from layerparity import Input

from .entry import family
from .inputs import images, signals
from .weights import copy_layers, keras_weights, randomized


class ResidualBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(4, 6, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(6)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(6, 4, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(4)

    def forward(self, x):
        branch = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        branch += x
        return self.relu(branch)


def residual_block(fault):
    reference = randomized(ResidualBlock())
    layers = tf_keras.layers
    first_norm = layers.BatchNormalization(epsilon=1e-5, name="a_norm")
    image = tf_keras.Input((None, None, 4))
    x = layers.Conv2D(6, 3, padding="same", use_bias=False, name="a")(image)
    x = first_norm(x, training=True) if fault == "batch_statistics" else first_norm(x)
    x = layers.Conv2D(4, 3, padding="same", use_bias=False, name="b")(layers.ReLU()(x))
    epsilon = 1e-3 if fault == "default_epsilon" else 1e-5
    x = layers.BatchNormalization(epsilon=epsilon, name="b_norm")(x)
    port = tf_keras.Model(image, layers.ReLU()(layers.Add()([x, image])))
    copy_layers(reference, port, a="conv1", a_norm="bn1", b="conv2", b_norm="bn2")
    if fault == "statistics_never_copied":
        port.get_layer("b_norm").moving_mean.assign(np.zeros(4))
        port.get_layer("b_norm").moving_variance.assign(np.ones(4))
    return reference, port, images(4)


def folded_norm(fault):
    reference = nn.Sequential()
    reference.conv = nn.Conv1d(5, 8, 3)
    reference.norm = nn.BatchNorm1d(8)
    reference.leak = nn.LeakyReLU(0.1)
    reference.head = nn.Conv1d(8, 4, 3)
    port = keras.Sequential(
        [
            keras.Input((None, 5)),
            keras.layers.Conv1D(8, 3, name="folded"),
            keras.layers.LeakyReLU(0.3 if fault == "default_slope" else 0.1),
            keras.layers.Conv1D(4, 3, name="scores"),
        ]
    )
    copy_layers(randomized(reference), port, scores="head")
    kernel, bias = keras_weights(reference.conv)
    gamma, beta, mean, variance = keras_weights(reference.norm)
    scale = gamma / np.sqrt(variance + reference.norm.eps)
    shift = beta - mean * scale
    folded_bias = shift if fault == "conv_bias_lost" else shift + bias * scale
    port.get_layer("folded").set_weights([kernel * scale, folded_bias])
    return reference, port, signals(5)


class Regressor(nn.Module):
    def __init__(self, dropout_always_on):
        super().__init__()
        self.dropout_always_on = dropout_always_on
        self.body = nn.Sequential(nn.Linear(9, 14), nn.BatchNorm1d(14, eps=1e-3), nn.Softplus())
        self.head = nn.Linear(14, 3)

    def forward(self, x):
        training = self.training or self.dropout_always_on
        return self.head(F.dropout(self.body(x), 0.2, training))


def tabular_regressor(fault):
    reference = keras.Sequential(
        [
            keras.Input((9,)),
            keras.layers.Dense(14, name="hidden"),
            keras.layers.BatchNormalization(name="standardize"),
            keras.layers.Activation("softplus", name="soften"),
            keras.layers.Dropout(0.2, name="thin"),
            keras.layers.Dense(3, name="estimate"),
        ]
    )
    port = randomized(Regressor(dropout_always_on=fault == "functional_dropout"))
    copy_layers(port, reference, hidden="body.0", standardize="body.1", estimate="head")
    if fault == "norm_in_train_mode":
        port.body.train()
    # A torch batch norm in train mode rejects a batch of one.
    return reference, port, Input(batch=(2, 6), features=9)


def group_norm(fault):
    reference = keras.Sequential(
        [
            keras.Input((None, None, 3)),
            keras.layers.Conv2D(8, 3, name="features"),
            keras.layers.GroupNormalization(groups=2, name="groups"),
            keras.layers.GlobalMaxPooling2D(name="strongest"),
        ]
    )
    norm = nn.GroupNorm(2, 8, eps=1e-5 if fault == "default_epsilon" else 1e-3)
    port = randomized(
        nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.AdaptiveMaxPool2d(1), nn.Flatten())
    )
    copy_layers(port, reference, features="0", groups="1")
    spec = Input(batch=(1, 3), height=(6, 12), width=(6, 12), channels=3)
    return reference, port, spec.port_order("batch", "channels", "height", "width")


ENTRIES = [
    *family(
        residual_block,
        batch_statistics=("norm-statistics", "bn1"),
        default_epsilon=("norm-epsilon", "bn2"),
        statistics_never_copied=("norm-statistics", "bn2"),
    ),
    *family(
        folded_norm,
        # One port layer stands for both of the reference's.
        conv_bias_lost=("weights", "conv", "norm"),
        default_slope=("activation", "leak"),
    ),
    *family(
        tabular_regressor,
        norm_in_train_mode=("norm-statistics", "standardize"),
        functional_dropout=("dropout", "thin"),
    ),
    *family(group_norm, default_epsilon=("norm-epsilon", "groups")),
]
