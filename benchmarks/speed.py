"""Each twin against the plain form of sooftware's module, with the same weights."""

import io
from functools import partial

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
import torch
from torch import nn

from benchmarks.measuring import medians, show
from conformer_spec import preset
from layerparity.twins.building import new_twin
from weight_transfer import transfer

SPEC = preset("sooftware", features=80, channels=256)
BATCH, TIME = 8, 1000


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(1, 256, 3, 2), nn.ReLU(), nn.Conv2d(256, 256, 3, 2), nn.ReLU()
        self.sequential = nn.Sequential(*layers)

    def forward(self, x):
        return self.sequential(x.unsqueeze(1)).permute(0, 2, 1, 3).contiguous().flatten(2)


def plain_keras():
    x = keras.Input((None, SPEC.features))
    y = keras.layers.Reshape((-1, SPEC.features, 1))(x)
    for _ in range(2):
        y = keras.layers.Conv2D(256, 3, 2, activation="relu")(y)
    y = keras.layers.Reshape((-1, SPEC.width))(keras.layers.Permute((1, 3, 2))(y))
    return keras.Model(x, y)


def compare(measure, baseline, twin, target, repeats=15):
    plain, ours = medians(baseline, twin, repeats=repeats)
    show(measure, f"{plain / ours:.2f}x  ({1e3 * ours:.1f} ms against {1e3 * plain:.1f})", target)
    return ours


def cost_of_lengths(framework, without, given):
    plain, masked = medians(without, given)
    show(f"{framework}, passing lengths", f"{masked / plain - 1:+.0%}", "at most +15%")


def on_onnx_runtime(module, x):
    torch.onnx.export(module, x, written := io.BytesIO(), input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    # Or its idle threads would spin on the cores that the next in turn needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(written.getvalue(), options)
    return partial(session.run, None, {"x": x.numpy()})


def against_peers(plain, twin, in_tensorflow, x):
    peer, ours = on_onnx_runtime(plain, x), partial(twin, x)
    compare("torch against ONNX Runtime", peer, ours, "at least 1.1x")
    theirs, taken, _ = medians(peer, ours, in_tensorflow)
    figure = f"{theirs / taken:.2f}x  ({1e3 * taken:.1f} ms against {1e3 * theirs:.1f})"
    show("the same, taking turns with TensorFlow", figure, "at least 1.1x")
    compare("torch against torch.compile", partial(torch.compile(plain), x), ours, "")


def main():
    x, short = torch.randn(BATCH, TIME, 80), torch.randn(1, 64, 80)
    lengths = TIME - torch.arange(BATCH) * 3  # Nearly full, so that skipping padding gains nothing.
    plain, keras_plain = Plain(), plain_keras()
    twin, keras_twin = new_twin(SPEC, "torch"), new_twin(SPEC, "tf")
    transfer(plain, keras_plain, example=short)
    twin.load_state_dict(dict(zip(twin.state_dict(), plain.parameters(), strict=True)))
    transfer(twin, keras_twin)

    square = torch.randn(3072, 3072)
    squares = {"torch": square, "TensorFlow": tf.constant(square), "NumPy": square.numpy()}
    for library, matrix in squares.items():
        (matmul,) = medians(lambda matrix=matrix: matrix @ matrix, repeats=5)
        show(f"float32 matmul in {library}", f"{2 * 3072**3 / matmul / 1e9:.0f} GFLOP/s")
    work = 2 * 9 * BATCH * 256 * (499 * 39 + 249 * 19 * 256) / 1e9
    with torch.no_grad():
        ours = compare("torch, inference", lambda: plain(x), lambda: twin(x), "at least 2.2x")
        show("", f"{work / ours:.0f} GFLOP/s")
        compare("torch, 64 frames", lambda: plain(short), lambda: twin(short), "at least 0.9x", 300)
        cost_of_lengths("torch", lambda: twin(x), lambda: twin(x, lengths))
    backward = (lambda: plain(x).sum().backward()), (lambda: twin(x)[0].sum().backward())
    compare("torch, forward and backward", *backward, "at least 1.0x", repeats=5)

    x, short, lengths = tf.constant(x), tf.constant(short), tf.constant(lengths.numpy(), np.int32)
    free = [tf.TensorSpec((None, None, 80)), tf.TensorSpec((None,), tf.int32)]
    baseline = tf.function(lambda x: keras_plain(x), input_signature=free[:1])
    graph = tf.function(lambda x: keras_twin(x), input_signature=free[:1])
    masked = tf.function(lambda x, n: keras_twin(x, lengths=n), input_signature=free)
    ours = compare("TensorFlow, inference", lambda: baseline(x), lambda: graph(x), "at least 0.95x")
    show("", f"{work / ours:.0f} GFLOP/s")
    compare(
        "TensorFlow, 64 frames", lambda: baseline(short), lambda: graph(short), "at least 0.9x", 300
    )
    with torch.no_grad():
        against_peers(plain, twin, lambda: graph(x), torch.tensor(x.numpy()))
    cost_of_lengths("TensorFlow", lambda: graph(x), lambda: masked(x, lengths))


if __name__ == "__main__":
    main()
