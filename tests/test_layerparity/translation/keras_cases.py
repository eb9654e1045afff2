"""Small uses of each TensorFlow operation and Keras layer, on inputs of (batch, time, 4).

Several share a case, since each translation costs a trace in both modes.
"""

import math

import keras
import numpy as np
import tensorflow as tf
from keras import ops

UNARY = """abs atan asinh ceil cos cosh erf erfc exp expm1 floor negative rint round sign sin sinh
square tanh"""


def image(x):
    return tf.tile(x[:, :, None], [1, 1, 5, 1]) * np.arange(1, 6, dtype="float32")[:, None]


def ids(x, count=4):
    return tf.cast(tf.abs(x) * 7, tf.int32) % count


def time(x):
    return tf.shape(x)[1]


# Each takes the input and a layer with the weights `vector`, `matrix` and `kernel`.
OPERATIONS = {
    "functions": lambda x, m: [getattr(tf.math, name)(x) for name in UNARY.split()],
    "functions of positive values": lambda x, m: [
        getattr(tf.math, name)(tf.abs(x) + 1.5)
        for name in "log log1p sqrt rsqrt reciprocal acosh".split()
    ],
    "functions of small values": lambda x, m: [
        getattr(tf.math, name)(tf.tanh(x) / 2) for name in "acos asin atanh tan".split()
    ],
    "tests": lambda x, m: [tf.math.is_nan(x), tf.math.is_inf(x), tf.math.is_finite(x), ~(x > 0), x],
    "activations": lambda x, m: [
        *(
            getattr(ops, name)(x)
            for name in "relu relu6 selu elu silu sigmoid softsign softplus".split()
        ),
        *(
            getattr(ops, name)(x)
            for name in "leaky_relu hard_sigmoid hard_silu log_sigmoid gelu".split()
        ),
        ops.gelu(x, approximate=False),
        keras.activations.mish(x),
        ops.softmax(x, axis=1),
        ops.log_softmax(x),
    ],
    "arithmetic": lambda x, m: [
        (x - m.vector) * 2 / (1 + x * x) ** 1.5,
        tf.maximum(x, m.vector) + tf.minimum(0.5, x),
        tf.math.squared_difference(x, 1.0),
        tf.math.divide_no_nan(x, tf.floor(tf.abs(m.vector))),
        tf.atan2(x, m.vector),
        tf.add_n([x, x, tf.stop_gradient(x)]),
        tf.nn.bias_add(x, m.vector),
        tf.raw_ops.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.7),
    ],
    "integers": lambda x, m: [
        (ids(x, 9) - 4) // 3 + (ids(x, 9) - 4) % 3,
        tf.bitwise.bitwise_xor(tf.bitwise.bitwise_and(ids(x), 2), tf.bitwise.bitwise_or(ids(x), 1)),
        (x < 0.1) & (x >= -1) | (x <= -2) | (ids(x) == 1) & (ids(x) != 2),
        tf.cast(x * 20, tf.int8),
        tf.cast(ids(x), tf.float32) * x,
    ],
    "choices": lambda x, m: [
        tf.where(x > 0, x, tf.float32.min),
        tf.where(x > 0, 1.0, 2.0),
        tf.compat.v1.where(x[:, 0, 0] > 0, x, -x),
        tf.one_hot(ids(x, 6) - 1, 4),
        tf.one_hot(ids(x), 4, 3.0, -1.0, axis=1),
    ],
    "reductions": lambda x, m: [
        *(getattr(tf, f"reduce_{name}")(x, 1) for name in "sum mean max min logsumexp".split()),
        tf.reduce_prod(tf.tanh(x) + 1, (1, 2), keepdims=True),
        tf.reduce_all(x > -1, -1) | tf.reduce_any(x > 2),
        tf.argmax(x, 1) + tf.argmin(x, 1),
        ops.var(x, axis=1),
        tf.cumsum(x, 1, exclusive=True, reverse=True),
        tf.math.cumprod(tf.tanh(x), -1),
        *tf.math.top_k(tf.round(x), 2),
    ],
    "products": lambda x, m: [
        tf.matmul(x, x, transpose_b=True),
        tf.matmul(x[:, 0], m.matrix, transpose_b=True),
        tf.tensordot(x, m.matrix, 1),
        tf.einsum("...i,oi->...o", x, m.matrix),
        ops.einsum("abc,dc->abd", x, m.matrix),
        ops.dot_product_attention(*[image(x) / 5] * 3, is_causal=True),
        ops.dot_product_attention(*[image(x) / 5] * 3, mask=x[:, None, :, :1] > 0),
    ],
    "spectra": lambda x, m: [tf.abs(tf.signal.rfft(x)), *ops.fft2((x, -x)), *ops.fft((x, x * x))],
    "sizes": lambda x, m: [
        x / tf.sqrt(tf.cast(time(x), tf.float32)) + tf.cast(tf.size(x), tf.float32),
        tf.zeros(tf.concat([tf.shape(x)[:2], [tf.rank(x)]], 0))
        + tf.fill(tf.reverse(tf.shape(x), [0]), 2.0)[0, 0, 0],
        x[:, : tf.cast(tf.math.ceil(time(x) / 3), tf.int32)],
        x[:, : tf.cast(tf.cast(time(x), tf.float32) * 0.7, tf.int32)],
        tf.range(tf.where(time(x) > 5, time(x) % 4 + 1, tf.maximum(time(x) - 2, 1))),
        tf.broadcast_to(m.vector, tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(x[:1]))),
        tf.sequence_mask(ids(x)[:, 0, 0] + 1),
        tf.shape(x),
    ],
    "sizes as an eager run has them": lambda x, m: [
        tf.reshape(x, (x.shape[0], x.shape[1] * 4)) / x.shape[1] ** 0.5,
        x[:, : int(x.shape[1] * 0.7)] * math.sqrt(len(x)) * float(x.shape[1]),
        tf.ones(x.shape[:2]) + tf.zeros((*x.shape[:-1], 1))[..., 0] + min(x.shape[1], 6),
    ],
    "shapes": lambda x, m: [
        tf.squeeze(tf.transpose(tf.expand_dims(x, 1), (0, 3, 1, 2)), 2),
        tf.concat([tf.ones_like(x), x, tf.zeros_like(x)], 1),
        tf.stack(tf.unstack(x, axis=2)[::-1], 1),
        tf.roll(x, [1, -1], [1, 2]),
        tf.linalg.band_part(x, 1, 0),
        tf.pad(x, [[0, 0], [1, 2], [0, 0]], constant_values=3),
        tf.pad(x, [[0, 0], [2, 1], [1, 0]], "REFLECT"),
        tf.pad(x, [[0, 0], [0, 2], [3, 1]], "SYMMETRIC"),
        tf.nn.space_to_depth(
            tf.nn.depth_to_space(image(x), 2) * np.arange(10, dtype="float32")[:, None], 2
        ),
        ops.repeat(x, 2, axis=1),
    ],
    "parts": lambda x, m: [
        x[:, 1::2, None, ..., -1],
        x[:, -2:0:-1, ::-2],
        tf.reverse(tf.slice(x, [0, 1, 1], [-1, 2, -1]), [1]),
        *tf.split(x, 2, -1),
        *tf.split(x, [1, -1, 1], 1),
        tf.gather(m.matrix, ids(x)),
        tf.gather(x, [2, 0], axis=2),
        tf.gather(x, ids(x, 3)[:, :2], batch_dims=1),
        tf.gather(x, ids(x, 3)[:, 0, 0], batch_dims=1),
        ops.take(x, ids(x, 3)[0, 0] - 2, axis=1),
        ops.take_along_axis(x, ids(x) - 2, axis=2),
        tf.gather_nd(m.matrix, ids(x)[..., :2]),
        tf.tensor_scatter_nd_update(x[0], [[0, 1], [2, 3]], x[0, 0, :2]),
        tf.tensor_scatter_nd_add(m.matrix, ids(x)[0, :, :1], x[0]),
        tf.scatter_nd(ids(x)[0, :, :1], x[0], [4, 4]),
    ],
    "loops": lambda x, m: [
        tf.map_fn(lambda item: tf.transpose(item) @ item, x),
        *tf.vectorized_map(lambda pair: (pair[0] * pair[1], pair[0][0]), (x, -x)),
        tf.scan(lambda state, frame: tf.tanh(state + frame), tf.transpose(x, (1, 0, 2)), x[:, 0]),
    ],
    "windows": lambda x, m: [
        tf.nn.conv1d(x, m.kernel[0], 2, "SAME"),
        tf.nn.conv2d(image(x), m.kernel, 1, [[0, 0], [2, 0], [1, 1], [0, 0]]),
        tf.nn.conv3d(image(x)[:, None], m.kernel[None], [1] * 5, "SAME"),
        tf.nn.depthwise_conv2d(image(x), m.kernel[..., :2], [1, 2, 2, 1], "SAME"),
        tf.nn.max_pool2d(image(x), 3, 2, "SAME"),
        tf.nn.avg_pool2d(image(x), (2, 3), 2, "SAME"),
        tf.image.resize(image(x), (2 * time(x) - 1, 3)),
        tf.image.resize(image(x), (4, 7), "nearest"),
        tf.image.extract_patches(image(x), [1, 2, 3, 1], [1, 1, 2, 1], [1] * 4, "VALID"),
    ],
}


def masked(x, layers):
    """The mask has holes, and may hide a whole item."""
    return layers.Masking()(x * layers.Lambda(lambda x: tf.cast(x[..., :1] > -0.3, tf.float32))(x))


def as_image(x, layers):
    return layers.Lambda(image)(x)


def dropped_by_hand(x, training=None):
    if not training:
        return x
    keeps = tf.floor(tf.random.uniform((tf.shape(x)[0], 1, 1)) + 0.8)
    return tf.nn.dropout(x * keeps, 0.1, noise_shape=[1, 1, 4])


def with_states(layer, x):
    return layer(
        x, initial_state=[x[:, 0, :3], x[:, 1, 1:]][: 2 if "LSTM" in type(layer).__name__ else 1]
    )


# Each takes a symbolic input and the `layers` of either Keras, and gives a list of outputs.
LAYERS = {
    "dense": lambda x, layers: [
        layers.Dense(3, "gelu")(x),
        layers.Dense(2, use_bias=False)(x[:, 0]),
        layers.EinsumDense("abc,dce->abde", (None, 2, 3), "relu", bias_axes="de")(x),
        layers.EinsumDense("abcd,cde->abe", (None, 2))(as_image(x, layers)),
        layers.EinsumDense("abc,cd->abcd", (None, 4, 2))(x),
        layers.Embedding(4, 3)(layers.Lambda(ids)(x)),
        layers.PReLU(shared_axes=[1])(x),
        layers.Activation("hard_sigmoid")(x),
        layers.TimeDistributed(layers.Dense(2))(x),
        layers.TimeDistributed(layers.BatchNormalization())(x),
    ],
    "norms": lambda x, layers: [
        layers.BatchNormalization(momentum=0.8, scale=False)(x),
        layers.BatchNormalization(axis=2, center=False)(as_image(x, layers)),
        layers.BatchNormalization(trainable=False)(x),
        layers.LayerNormalization(epsilon=0.1)(x),
        layers.LayerNormalization(axis=2, scale=False)(as_image(x, layers)),
        getattr(layers, "RMSNormalization", layers.UnitNormalization)()(x),
        layers.GroupNormalization(2)(as_image(x, layers)),
        layers.Normalization(mean=[0, 1, 2, 3], variance=[1, 2, 3, 4])(x),
    ],
    "dropouts": lambda x, layers: [
        layers.Dropout(0.3)(x),
        layers.Dropout(0.6, noise_shape=(None, 1, 1))(x),
        layers.SpatialDropout1D(0.2)(x),
        layers.SpatialDropout2D(0.4)(as_image(x, layers)),
    ],
    "noise": lambda x, layers: [
        layers.GaussianNoise(0.5)(x),
        layers.Lambda(dropped_by_hand, output_shape=(None, 4))(x),
    ],
    "convolutions": lambda x, layers: [
        layers.Conv1D(2, 4, strides=3, padding="same")(x),
        layers.Conv1D(8, 3, groups=4)(x),
        layers.Conv1D(2, 3, dilation_rate=2, padding="causal")(x),
        layers.Conv1D(6, 2, padding="same", groups=2, use_bias=False)(x),
        layers.Conv2D(2, 3)(layers.ZeroPadding2D((1, 2))(as_image(x, layers))),
        layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2)(as_image(x, layers)),
        layers.SeparableConv1D(3, 3, 2, "same", depth_multiplier=2, activation="relu")(x),
        layers.Conv1DTranspose(2, 3, 2, "same")(x),
        layers.Conv1DTranspose(2, 2, 3)(x),
        layers.Conv2DTranspose(2, (4, 1), 2, "same")(as_image(x, layers)),
    ],
    "pooling": lambda x, layers: [
        layers.MaxPooling1D(3, 2, "same")(x),
        layers.AveragePooling1D(3, 2, "same")(x),
        layers.AveragePooling2D(3, 1, "same")(as_image(x, layers)),
        layers.MaxPooling2D()(as_image(x, layers)),
        layers.UpSampling1D(2)(x),
        layers.UpSampling2D((2, 3), interpolation="bilinear")(as_image(x, layers)),
        layers.GlobalAveragePooling1D()(layers.Masking()(layers.ZeroPadding1D((1, 2))(x))),
    ],
    "recurrent": lambda x, layers: [
        *with_states(layers.LSTM(3, return_sequences=True, return_state=True), x),
        layers.GRU(3, go_backwards=True, dropout=0.25)(x),
        layers.SimpleRNN(3, "relu", use_bias=False)(x),
        *layers.Bidirectional(layers.LSTM(3, return_state=True))(x),
    ],
    "masked recurrent": lambda x, layers: [
        *with_states(layers.LSTM(3, return_sequences=True, return_state=True), masked(x, layers)),
        layers.Bidirectional(layers.GRU(3, return_sequences=True))(masked(x, layers)),
        layers.Bidirectional(layers.SimpleRNN(2), "sum")(masked(x, layers)),
    ],
    "cells in a loop": lambda x, layers: [
        layers.GRU(3, reset_after=False, return_sequences=True)(masked(x, layers)),
        layers.LSTM(2, recurrent_activation="hard_sigmoid", recurrent_dropout=0.25)(x),
    ],
    "attention": lambda x, layers: [
        layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        layers.MultiHeadAttention(2, 2, dropout=0.2)(masked(x, layers), masked(x[:, 1:], layers)),
        layers.Attention(use_scale=True)([x, masked(x, layers)]),
    ],
}
