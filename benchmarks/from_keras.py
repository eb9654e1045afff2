"""Translating Keras's ResNet50V2, and the speed of the result against a port by hand."""

import runpy
import tempfile
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import keras
import tensorflow as tf
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.measuring import medians, peak_growth, seconds, show
from layerparity import Input, translate

# For each stage: its width, its number of blocks, and the stride of the last.
STAGES = ((64, 3, 2), (128, 4, 2), (256, 6, 2), (512, 3, 1))


class Bottleneck(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.stride = stride
        self.project = nn.Conv2d(channels, 4 * width, 1) if channels != 4 * width else None
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 4 * width, 1),
        )

    def forward(self, x):
        y = F.relu(self.norm(x))
        shortcut = self.project(y) if self.project else x[..., :: self.stride, :: self.stride]
        return shortcut + self.layers(y)


def by_hand():
    """It takes its channels first, as torch's models do."""
    layers, channels = [nn.Conv2d(3, 64, 7, 2, 3), nn.ZeroPad2d(1), nn.MaxPool2d(3, 2)], 64
    for width, count, stride in STAGES:
        for index in range(count):
            layers.append(Bottleneck(channels, width, stride if index == count - 1 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.BatchNorm2d(channels), nn.ReLU()).eval()


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50V2(weights=None, include_top=False)
    pixels, taken = tf.random.normal((2, 224, 224, 3)), []

    def step():
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(model(pixels))
        tape.gradient(total, model.trainable_weights)

    (one_step,) = medians(step, repeats=5)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):

        def translated():
            report = translate(model, Input(batch=(1, 2), height=224, width=224, rgb=3), to=folder)
            assert report.ok, str(report)

        growth = peak_growth(lambda: taken.append(seconds(translated)))
        port = runpy.run_path(str(Path(folder, "model.py")))["load"]()
    show(
        "translate ResNet50V2", f"{taken[0] / one_step:.0f} steps ({taken[0]:.0f} s)", "at most 100"
    )
    show(
        "its extra memory",
        f"{growth:.0f} MB",
        f"at most {1000 + 16e-6 * model.count_params():.0f} MB",
    )
    for batch in (1, 8):
        images = torch.randn(batch, 224, 224, 3)
        runs = partial(port, images), partial(by_hand(), images.permute(0, 3, 1, 2).contiguous())
        with torch.no_grad():
            ours, theirs = medians(*runs, repeats=9)
        figure = f"{theirs / ours:.2f}x the hand-written port's ({ours * 1000:.0f} ms)"
        show(f"its speed on a batch of {batch}", figure, "at least 0.95x")
