"""Models that take a padded batch with its true lengths."""

import keras
import tensorflow as tf
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from layerparity import Input, Lengths

from .entry import family
from .weights import copy_layers, randomized


def zero_padding_torch(frames, lengths):
    return frames * (torch.arange(frames.shape[1]) < lengths[:, None])[..., None]


def zero_padding_tf(frames, lengths):
    return frames * tf.sequence_mask(lengths, tf.shape(frames)[1], frames.dtype)[..., None]


class TorchSubsampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.halve = nn.Conv1d(6, 8, 3, stride=2, padding=1)
        self.refine = nn.Conv1d(8, 5, 3, padding=1)

    def forward(self, frames, lengths):
        x = self.halve(zero_padding_torch(frames, lengths).mT).tanh().mT
        lengths = (lengths + 1) // 2
        return self.refine(zero_padding_torch(x, lengths).mT).mT, lengths


class KerasSubsampler(keras.Model):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.pad = keras.layers.ZeroPadding1D(1)
        self.first = keras.layers.Conv1D(8, 3, strides=2, activation="tanh", name="first")
        self.second = keras.layers.Conv1D(5, 3, padding="same", name="second")

    def call(self, frames, lengths):
        if self.fault != "input_not_masked":
            frames = zero_padding_tf(frames, lengths)
        x = self.first(self.pad(frames))
        halved = (lengths + 1) // 2
        if self.fault != "masked_only_once":  # the bias has made the padding non-zero again
            x = zero_padding_tf(x, halved)
        return self.second(x), lengths // 2 if self.fault == "length_rounded_down" else halved


def subsampler(fault):
    reference, port = randomized(TorchSubsampler()), KerasSubsampler(fault)
    port(tf.zeros((1, 8, 6)), tf.constant([8]))
    copy_layers(reference, port, first="halve", second="refine")
    return reference, port, Input(batch=(1, 4), time=(7, 40), features=6), Lengths()


class PackedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(5, 7)
        self.gru = nn.GRU(7, 4, batch_first=True, bidirectional=True)
        self.emit = nn.Linear(8, 3)

    def forward(self, frames, lengths):
        x = self.project(frames)
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        x, _ = pad_packed_sequence(self.gru(packed)[0], batch_first=True, total_length=x.shape[1])
        return self.emit(x)


class MaskedEncoder(keras.Model):
    def __init__(self, use_mask):
        super().__init__()
        self.use_mask = use_mask
        self.front = keras.layers.Dense(7, name="front")
        gru = keras.layers.GRU(4, return_sequences=True)
        self.both_ways = keras.layers.Bidirectional(gru, name="both_ways")
        self.back = keras.layers.Dense(3, name="back")

    def call(self, frames, lengths):
        mask = tf.sequence_mask(lengths, tf.shape(frames)[1]) if self.use_mask else None
        return self.back(self.both_ways(self.front(frames), mask=mask))


def packed_encoder(fault):
    reference, port = randomized(PackedEncoder()), MaskedEncoder(fault != "mask_not_passed")
    port(tf.zeros((1, 4, 5)), tf.constant([4]))
    copy_layers(reference, port, front="project", both_ways="gru", back="emit")
    return reference, port, Input(batch=(1, 4), time=(4, 14), features=5), Lengths()


ENTRIES = [
    *family(
        subsampler,
        length_rounded_down=("length",),
        input_not_masked=("length", ""),
        masked_only_once=("length", ""),
    ),
    *family(packed_encoder, mask_not_passed=("length", "gru")),
]
