"""`check` traces Keras's recurrent layers for speed, which must change no verdict."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from torch import nn

from layerparity import Input, Lengths, assert_parity, check
from weight_transfer import transfer

X = Input(batch=(1, 3), time=(2, 12), features=3)
EXAMPLE = np.ones((1, 5, 3), "float32")


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("library", [keras, tf_keras])
def test_masks_and_gradients_pass_through_and_nothing_is_left_behind(library):
    gru = nn.GRU(3, 4, batch_first=True)
    layer = library.layers.GRU(4, return_sequences=True, zero_output_for_mask=True)
    transfer(gru, layer, example=EXAMPLE, verify=False)

    def reference(x, lengths):
        return gru(x)[0] * (torch.arange(x.shape[1]) < lengths[:, None])[..., None]

    def port(x, lengths):
        return layer(x, mask=tf.sequence_mask(lengths, x.shape[1]))

    assert_parity(reference, port, X, Lengths(), gradients=True)
    assert "call" not in vars(layer)


def test_a_users_own_rnn_is_never_traced():
    class GRU(keras.layers.GRU):
        def call(self, sequences, initial_state=None):
            return super().call(sequences) + float(sequences.shape[1] == 4)

    reference, port = keras.layers.GRU(4), GRU(4)
    transfer(reference, port, example=EXAMPLE)
    assert check(reference, port, X).shape["time"] == 4
