"""Attention, built in on both sides or written out by hand."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from torch import nn
from torch.nn import functional as F

from layerparity import Input

from .entry import family
from .weights import array, copy_layers, keras_weights, randomized

WIDTH, HEADS, HEAD_SIZE = 12, 3, 4


def attention_weights(attention, interleave_heads):
    """Split torch's packed projection into Keras's query, key and value, then add the output."""
    weights = []
    kernels, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
    for kernel, bias in zip(kernels, biases, strict=True):
        if interleave_heads:
            kernel = array(kernel).T.reshape(WIDTH, HEAD_SIZE, HEADS).swapaxes(1, 2)
        else:
            kernel = array(kernel).T.reshape(WIDTH, HEADS, HEAD_SIZE)
        weights += [kernel, array(bias).reshape(HEADS, HEAD_SIZE)]
    kernel, bias = keras_weights(attention.out_proj)
    return [*weights, np.reshape(kernel, (HEADS, HEAD_SIZE, WIDTH)), bias]


def transformer_encoder(fault):
    reference = nn.Sequential()
    reference.embed = nn.Embedding(40, WIDTH)
    reference.block = nn.TransformerEncoderLayer(WIDTH, HEADS, 20, batch_first=True)
    layers = keras.layers
    attention = layers.MultiHeadAttention(HEADS, HEAD_SIZE)
    epsilon = 1e-3 if fault == "default_epsilon" else 1e-5
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(40, WIDTH, name="table")(tokens)
    x = layers.LayerNormalization(epsilon=1e-5, name="ln1")(x + attention(x, x))
    wide = layers.Dense(20, activation="relu", name="up")(x)
    x = x + layers.Dense(WIDTH, name="down")(wide)
    port = keras.Model(tokens, layers.LayerNormalization(epsilon=epsilon, name="ln2")(x))
    copy_layers(randomized(reference), port, table="embed")
    copy_layers(reference.block, port, ln1="norm1", up="linear1", down="linear2", ln2="norm2")
    attention.set_weights(
        attention_weights(reference.block.self_attn, fault == "interleaved_heads")
    )
    return reference, port, Input(batch=(1, 3), time=(3, 14)).tokens(40)


class KerasDecoder(tf_keras.Model):
    def __init__(self):
        super().__init__()
        self.norm = tf_keras.layers.LayerNormalization(epsilon=1e-6, name="pre_norm")
        self.qkv = tf_keras.layers.Dense(3 * WIDTH, name="qkv")
        self.expand = tf_keras.layers.Dense(18, activation="gelu", name="expand")
        self.contract = tf_keras.layers.Dense(WIDTH, name="contract")

    def call(self, x):
        query, key, value = tf.split(self.qkv(self.norm(x)), 3, axis=-1)
        scores = tf.matmul(query, key, transpose_b=True) / WIDTH**0.5
        future = 1 - tf.linalg.band_part(tf.ones_like(scores), -1, 0)
        return x + self.contract(self.expand(tf.nn.softmax(scores - 1e9 * future) @ value))


class TorchDecoder(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.ln = nn.LayerNorm(WIDTH, eps=1e-6)
        self.packed = nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 18), activation, nn.Linear(18, WIDTH))

    def forward(self, x):
        query, key, value = self.packed(self.ln(x)).chunk(3, dim=-1)
        return x + self.mlp(F.scaled_dot_product_attention(query, key, value, is_causal=True))


def causal_decoder(fault):
    reference = KerasDecoder()
    reference(tf.zeros((1, 3, WIDTH)))
    port = randomized(TorchDecoder(nn.GELU("tanh" if fault == "tanh_gelu" else "none")))
    copy_layers(port, reference, pre_norm="ln", qkv="packed", expand="mlp.0", contract="mlp.2")
    if fault == "projection_never_loaded":
        port.packed.reset_parameters()
    return reference, port, Input(batch=(1, 3), time=(3, 14), features=WIDTH)


ENTRIES = [
    *family(
        transformer_encoder,
        interleaved_heads=("kernel-layout", "block.self_attn"),
        default_epsilon=("norm-epsilon", "block.norm2"),
    ),
    *family(
        causal_decoder,
        projection_never_loaded=("weights", "qkv"),
        tanh_gelu=("activation", "expand"),
    ),
]
