"""What a verdict and a transfer cost on large models, against running or holding them."""

from functools import partial

import keras
import torch
from torch import nn

from benchmarks.measuring import medians, peak_growth, seconds, show
from layerparity import Input, assert_parity, check
from layerparity.search.planning import DEFAULT_EXAMPLES, cases_for
from parity_core.space import Space
from weight_transfer import transfer


def transformer(width, depth):
    """(reference, unfilled port, input), with 12 * width ** 2 weights in each block."""
    torch.manual_seed(0)
    block = partial(
        nn.TransformerEncoderLayer, width, 8, 4 * width, activation="gelu", batch_first=True
    )
    reference = nn.Sequential(*(block() for _ in range(depth))).eval()
    layers = keras.layers
    x = given = keras.Input((None, width))
    for _ in range(depth):
        x = layers.LayerNormalization(epsilon=1e-5)(
            x + layers.MultiHeadAttention(8, width // 8)(x, x)
        )
        wide = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.Dense(width)(wide))
    return reference, keras.Model(given, x), Input(batch=(1, 4), time=(1, 64), features=width)


def filled(width, depth):
    reference, port, x = transformer(width, depth)
    transfer(reference, port, example=torch.randn(2, 5, width))
    return reference, port, x


def megabytes_of(module):
    return sum(weight.nbytes for weight in module.parameters()) / 1e6


@torch.no_grad()
def forward_passes(run_reference, run_port, *inputs):
    """One pass of each side on each case that a check plans."""
    space = Space(inputs)
    for case in cases_for(space, (), DEFAULT_EXAMPLES, 0):
        arrays = space.arrays(case)
        run_reference(*map(torch.from_numpy, arrays))
        run_port(*arrays)


def passing_check():
    reference, port, x = filled(1024, 8)
    forward_passes(reference, port, x)
    taken = []
    growth = peak_growth(lambda: taken.append(seconds(partial(assert_parity, reference, port, x))))
    bare = seconds(partial(forward_passes, reference, port, x))
    figure = f"{taken[0] / bare:.2f}x the forward passes ({taken[0]:.1f} s against {bare:.1f})"
    show("passing check at 100M weights", figure, "at most 1.5x")
    show(
        "its extra memory",
        f"{growth / megabytes_of(reference):.2f}x one side's weights",
        "at most 1x",
    )


def gradients():
    pair = filled(144, 4)
    plain, learning = medians(
        partial(check, *pair), partial(check, *pair, gradients=True), repeats=3, warm_ups=1
    )
    show(
        "gradients=True at 1M weights",
        f"{learning / plain:.1f}x the check without ({plain:.1f} s)",
        "at most 5x",
    )


def large_transfer():
    reference, port, _ = transformer(1024, 4)
    x, taken = torch.randn(2, 5, 1024), []
    port(x.numpy())
    growth = peak_growth(
        lambda: taken.append(seconds(partial(transfer, reference, port, example=x)))
    )
    figure = f"{growth / megabytes_of(reference):.2f}x one side's weights, {taken[0]:.1f} s"
    show("transfer at 50M weights: extra memory", figure, "at most 2.5x")


if __name__ == "__main__":
    gradients()
    large_transfer()
    passing_check()
