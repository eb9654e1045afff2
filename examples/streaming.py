"""The torch twin of ESPnet's front end, fed chunk by chunk, against the Keras twin's whole run.

layerparity check examples/streaming.py:broken
layerparity check examples/streaming.py:fixed
"""

import torch

import impl_tf
import impl_torch
from conformer_spec import preset
from layerparity import Input, Stream
from weight_transfer import transfer

# Each output frame sees 7 input frames, and the next one starts 4 frames later.
WINDOW, HOP = 7, 4


def pair_that_keeps(leftover):
    torch.manual_seed(0)
    spec = preset("espnet", features=20, channels=8)
    in_torch, in_keras = impl_torch.ConvSubsampling(spec), impl_tf.ConvSubsampling(spec)
    transfer(in_torch, in_keras)

    def step(chunk, held):
        frames = torch.cat([held, chunk], 1)
        if frames.shape[1] < WINDOW:
            return None, frames  # There is no output yet.
        output, _ = in_torch(frames)
        return output, leftover(frames, output.shape[1])

    stream = Stream(step, state=lambda batch: torch.zeros(batch, 0, 20), chunk=(1, 16))
    return lambda x: in_keras(x)[0], stream, Input(batch=(1, 3), time=(7, 64), features=20)


def broken():
    """It keeps the overlap of two windows, which is right only if no frames are left over."""
    return pair_that_keeps(lambda frames, count: frames[:, HOP - WINDOW :])


def fixed():
    return pair_that_keeps(lambda frames, count: frames[:, HOP * count :])
