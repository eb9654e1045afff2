"""What PyTorch lacks. This is never imported: a translation gets the source of those it uses."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def check_shape(x: Any, *sizes: Any) -> None:
    """None stands for any size."""
    if x.ndim != len(sizes) or any(n and x.shape[i] != n for i, n in enumerate(sizes)):
        raise ValueError(f"expected the shape {sizes}, as it was translated")


def unpacked(first: Any, *others: Any, names: Any) -> Any:
    """As in Keras, all inputs may come as the first: in a list, or by their names."""
    if isinstance(first, dict):
        return [first[name] for name in names]
    return first if isinstance(first, (list, tuple)) else (first, *others)


def refuse_training(training: bool, message: str) -> None:
    if training:
        raise NotImplementedError(message)


def loop(step: Any, count: Any, states: Any = (), axes: Any = ()) -> Any:
    """`step(index, *states)` gives the new states, and then a piece for each of `axes`.

    The loop gives the last states, and then those pieces joined along their axes.
    """
    pieces = []
    for index in range(count):
        results = step(index, *states)
        states = results[: len(states)]
        pieces.append(results[len(states) :])
    return (*states, *map(torch.cat, zip(*pieces, strict=True), axes))


def truncated_normal(std: float, mean: float = 0.0) -> Any:
    """Cut at two deviations of the whole curve, and with `std` left after that."""
    wide = std / 0.87962566
    return partial(nn.init.trunc_normal_, mean=mean, std=wide, a=mean - 2 * wide, b=mean + 2 * wide)


def variance_scaling(scale: float, fan: str, kind: str) -> Any:
    def initialize(weight: Any) -> Any:
        fan_in, fan_out = weight[0].numel(), weight[:, 0].numel()
        count = {"in": fan_in, "out": fan_out, "average": (fan_in + fan_out) / 2}[fan]
        std = math.sqrt(scale / count)
        if kind == "uniform":
            return nn.init.uniform_(weight, -std * math.sqrt(3), std * math.sqrt(3))
        if kind == "truncated":
            return truncated_normal(std)(weight)
        return nn.init.normal_(weight, std=std)

    return initialize


def initialized(layer: Any, **initializers: Any) -> Any:
    """`bias_initializer` is for each weight whose name starts with "bias", and so on."""
    for name, weight in layer.named_parameters():
        for keyword, initialize in initializers.items():
            if name.startswith(keyword.removesuffix("_initializer")):
                initialize(weight)
    layer.is_initialized = True
    return layer


def init_weights(model: Any, kernel: Any = nn.init.xavier_uniform_) -> None:
    """Start the dense and convolutional layers as the original's start."""
    for layer in model.modules():
        is_usual = not hasattr(layer, "is_initialized")
        if is_usual and isinstance(layer, (nn.Linear, nn.modules.conv._ConvNd)):
            kernel(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def recurrent(rnn: Any, forget_bias: float = 0.0, **initializers: Any) -> Any:
    """It starts and trains as Keras's does, where only a GRU has a second bias."""
    usual = {
        "weight_ih_initializer": nn.init.xavier_uniform_,
        "weight_hh_initializer": nn.init.orthogonal_,
        "bias_initializer": nn.init.zeros_,
    }
    for name, weight in initialized(rnn, **(usual | initializers)).named_parameters():
        if name.startswith("bias_hh") and not isinstance(rnn, nn.GRU):
            nn.init.zeros_(weight).requires_grad_(False)
        elif name.startswith("bias_ih") and forget_bias:
            nn.init.constant_(weight[rnn.hidden_size : 2 * rnn.hidden_size], forget_bias)
    return rnn


def stored_table(name: str) -> Any:
    """One of the original's constant tables."""
    with np.load(Path(__file__).with_name("tables.npz")) as tables:
        return torch.tensor(tables[name])


def frozen(layer: Any) -> Any:
    return layer.requires_grad_(False)


def without(name: str, norm: Any) -> Any:
    """torch's norms have either a weight and a bias, or neither."""
    setattr(norm, name, None)
    return norm


def penalty(l1: float = 0.0, l2: float = 0.0) -> Any:
    return l1, l2


def regularized(layer: Any, **penalties: Any) -> Any:
    """Each penalty is for the weights whose names start with its keyword."""
    layer.penalties = penalties
    return layer


def penalties_of(model: Any) -> Any:
    return [
        l1 * weight.abs().sum() + l2 * weight.square().sum()
        for layer in model.modules()
        for start, (l1, l2) in getattr(layer, "penalties", {}).items()
        for name, weight in layer.named_parameters()
        if name.startswith(start)
    ]


def same_pad(x: Any, size: Any, stride: Any, value: float = 0.0) -> Any:
    """Keras's "same", which at a stride above 1 depends on the length of each axis."""
    widths: list[int] = []
    for length, reach, step in zip(x.shape[2:], size, stride, strict=True):
        total = max(reach - 1 - (length - 1) % step, 0)
        widths = [total // 2, total - total // 2, *widths]
    return F.pad(x, widths, value=value)


def mirrored(x: Any, dim: int, before: int, after: int, repeats_edge: bool = False) -> Any:
    """Padded along any one axis with its own values, in reverse."""
    skipped, flipped = 0 if repeats_edge else 1, x.flip(dim)
    start = flipped.narrow(dim, x.shape[dim] - before - skipped, before)
    return torch.cat([start, x, flipped.narrow(dim, skipped, after)], dim)


def assigned(x: Any, index: Any, value: Any) -> Any:
    """A copy of `x` after `x[index] = value`."""
    x = x.clone()
    x[index] = value
    return x


def masked_rnn(rnn: Any, x: Any, mask: Any, state: Any = None, repeats: bool = False) -> Any:
    """Skip the frames where `mask` is False, wherever they lie.

    Their outputs are zero, or with `repeats` those of the real frame before.
    """
    counts, real_first = mask.sum(1), (~mask).argsort(dim=1, stable=True)
    x = x.take_along_dim(real_first.unsqueeze(-1), 1)
    packed = nn.utils.rnn.pack_padded_sequence(x, counts.clamp(min=1).cpu(), True, False)
    y, last = rnn(packed, state)
    y, _ = nn.utils.rnn.pad_packed_sequence(y, True, total_length=x.shape[1])
    places = (mask.cumsum(1) - 1).unsqueeze(-1)
    is_shown = places >= 0 if repeats else mask.unsqueeze(-1)
    y = torch.where(is_shown, y.take_along_dim(places.clamp(min=0), 1), 0.0)

    def kept(new: Any, old: Any) -> Any:  # An item with no real frame keeps its first state.
        return torch.where(counts.unsqueeze(-1) > 0, new, 0.0 if old is None else old)

    if isinstance(last, tuple):
        return y, tuple(map(kept, last, state or (None, None)))
    return y, kept(last, state)


class FrozenBatchNorm(nn.BatchNorm2d):
    """It uses its stored statistics in training too, on an input of any rank."""

    def forward(self, x: Any) -> Any:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class SharedDropout(nn.Dropout):
    """One random number decides for all values that have the same place along `dims`."""

    def __init__(self, p: float, dims: Any) -> None:
        super().__init__(p)
        self.dims = dims

    def forward(self, x: Any) -> Any:
        if not self.training:
            return x
        front = tuple(range(len(self.dims)))
        moved = x.movedim(self.dims, front)
        rows = moved.reshape(1, math.prod(moved.shape[: len(front)]), -1)
        return F.dropout1d(rows, self.p).reshape(moved.shape).movedim(front, self.dims)
