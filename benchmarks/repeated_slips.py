"""What it costs to diagnose one slip that is repeated in every block."""

import keras
import numpy as np
import torch
from torch import nn

from benchmarks.measuring import peak_growth, seconds, show
from layerparity import Input, check
from layerparity.translation.draft import Draft
from parity_core.space import Space
from weight_transfer import transfer


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dense = nn.LayerNorm(16), nn.Linear(16, 16)

    def forward(self, x):
        return x + self.dense(self.norm(x)).tanh()


class PortBlock(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5)
        self.dense = keras.layers.Dense(16, "tanh")

    def call(self, x):
        return x + self.dense(self.norm(x))


def diagnosis_at(depth):
    frames = Input(batch=(1, 2), time=(3, 12), features=16)
    reference = nn.Sequential(*(Block() for _ in range(depth))).eval()
    transfer(reference, port := keras.Sequential([PortBlock() for _ in range(depth)]), frames)
    for block in port.layers:
        block.norm.epsilon = 0.1
    return seconds(lambda: assert_all_are_found(check(reference, port, frames), depth))


def assert_all_are_found(report, count):
    found = [
        layer for x in report.faults if x.cause == "norm-epsilon" for layer in (x.layer, *x.also_in)
    ]
    assert len(found) == count, str(report)


def mobilenet():
    model = keras.applications.MobileNetV2((None, None, 3), include_top=False, weights=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.random.default_rng(0).standard_normal((8, 96, 96, 3)), training=True)
    images = Input(batch=(1, 2), height=(64, 96), width=(64, 96), rgb=3)
    return model, Draft(model, Space([images]), {}, training=False).model.eval(), images


if __name__ == "__main__":
    torch.manual_seed(0)
    keras.utils.set_random_seed(0)
    _, shallow, deep = diagnosis_at(2), diagnosis_at(6), diagnosis_at(60)
    show("ten times the depth", f"{deep / shallow:.1f}x the time ({deep:.1f} s)", "at most 12x")
    pair, reports, taken = mobilenet(), [], []

    def timed_check():
        taken.append(seconds(lambda: reports.append(check(*pair))))

    passing = peak_growth(timed_check)
    norms = [each for each in pair[1].modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        norm.eps = 1e-5
    failing = peak_growth(timed_check)
    assert reports[0].ok, str(reports[0])
    assert_all_are_found(reports[1], len(norms))
    figure = f"{taken[1] / taken[0]:.1f}x a passing check ({taken[1]:.0f} s)"
    figure += f", {failing - passing:.0f} MB more"
    show(f"MobileNetV2 with {len(norms)} wrong epsilons", figure, "at most 3x, 1000 MB")
