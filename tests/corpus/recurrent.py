"""LSTMs and GRUs, in one direction and in both."""

import keras
import numpy as np
import tf_keras
from torch import nn

from layerparity import Input

from .entry import family
from .weights import array, copy_layers, randomized, reorder_gates


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 6)
        self.lstm = nn.LSTM(6, 7, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.3)
        self.tags = nn.Linear(14, 5)

    def forward(self, tokens):
        states, _ = self.lstm(self.embedding(tokens))
        return self.tags(self.dropout(states))


def bidirectional_tagger(fault):
    reference = randomized(Tagger())
    layers = tf_keras.layers
    tokens = tf_keras.Input((None,), dtype="int32")
    x = layers.Embedding(50, 6, name="words")(tokens)
    x = layers.Bidirectional(layers.LSTM(7, return_sequences=True), name="context")(x)
    x = layers.Dropout(0.3)(x, training=True if fault == "dropout_left_on" else None)
    port = tf_keras.Model(tokens, layers.Dense(5, name="labels")(x))
    copy_layers(reference, port, context="lstm", labels="tags")
    if fault != "embedding_never_loaded":
        copy_layers(reference, port, words="embedding")
    if fault == "second_bias_lost":  # torch has two biases, whose sum Keras needs
        cell = port.get_layer("context").backward_layer.cell
        cell.bias.assign(array(reference.lstm.bias_ih_l0_reverse))
    return reference, port, Input(batch=(1, 3), time=(3, 12)).tokens(50)


class StackedGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.lower = nn.GRU(5, 8, batch_first=True)
        self.upper = nn.GRU(8, 6, batch_first=True)
        self.readout = nn.Linear(6, 3)

    def forward(self, frames):
        states, last = self.upper(self.lower(frames)[0])
        return self.readout(states), last[0]


def stacked_gru(fault):
    reference = randomized(StackedGru())
    frames = keras.Input((None, 5))
    x = keras.layers.GRU(8, return_sequences=True, name="gru_a")(frames)
    upper = keras.layers.GRU(6, return_sequences=True, return_state=True, name="gru_b")
    x, last = upper(x)
    port = keras.Model(frames, (keras.layers.Dense(3, name="out")(x), last))
    copy_layers(reference, port, gru_a="lower", gru_b="upper", out="readout")
    if fault == "torch_gate_order":
        upper.set_weights([reorder_gates(w, (1, 0, 2), axis=-1) for w in upper.get_weights()])
    return reference, port, Input(batch=(1, 3), time=(3, 12), features=5)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift = nn.Linear(4, 6)
        self.rnn = nn.LSTM(6, 9)
        self.out = nn.Linear(9, 2)

    def forward(self, series):
        _, (last, _) = self.rnn(self.lift(series).transpose(0, 1))
        return self.out(last[0])


def time_major_forecaster(fault):
    gate = "hard_sigmoid" if fault == "hard_sigmoid_gates" else "sigmoid"
    reference = keras.Sequential(
        [
            keras.Input((None, 4)),
            keras.layers.Dense(6, name="embed"),
            keras.layers.LSTM(9, recurrent_activation=gate, name="memory"),
            keras.layers.Dense(2, name="forecast"),
        ]
    )
    port = randomized(Forecaster())
    copy_layers(port, reference, embed="lift", memory="rnn", forecast="out")
    if fault == "forget_and_cell_swapped":
        for parameter in port.rnn.parameters():
            values = parameter.detach().numpy()
            np.copyto(values, reorder_gates(values, (0, 2, 1, 3)))
    return reference, port, Input(batch=(1, 4), time=(3, 12), features=4)


ENTRIES = [
    *family(
        bidirectional_tagger,
        embedding_never_loaded=("weights", "embedding"),
        second_bias_lost=("weights", "lstm"),
        dropout_left_on=("dropout", "dropout"),
    ),
    *family(stacked_gru, torch_gate_order=("kernel-layout", "upper")),
    *family(
        time_major_forecaster,
        forget_and_cell_swapped=("kernel-layout", "memory"),
        hard_sigmoid_gates=("activation", "memory"),
    ),
]
