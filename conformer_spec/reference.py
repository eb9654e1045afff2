"""The float64 NumPy reference. It is slow and literal: each item runs alone, never padded."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from einops import rearrange
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from conformer_spec.spec import Norm, Spec, Stage

Array = NDArray[Any]


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _glu(x: Array) -> Array:
    values, gates = np.split(x, 2, axis=-1)
    return values * _sigmoid(gates)


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "swish": lambda x: x * _sigmoid(x),
    "glu": _glu,
    "none": lambda x: x,
}


def _activate(stage: Stage, x: Array) -> Array:
    if stage.activation == "leaky_relu":
        return np.maximum(x, stage.slope * x)
    return _ACTIVATIONS[stage.activation](x)


def forward(
    spec: Spec,
    weights: Mapping[str, Array],
    x: Array,
    lengths: Sequence[int] | Array | None = None,
    training: bool = False,
) -> tuple[Array, Array]:
    """What both twins must return, with dropout off."""
    outputs, out_lengths, _ = forward_with_statistics(spec, weights, x, lengths, training)
    return outputs, out_lengths


def forward_with_statistics(
    spec: Spec,
    weights: Mapping[str, Array],
    x: Array,
    lengths: Sequence[int] | Array | None,
    training: bool,
) -> tuple[Array, Array, dict[str, Array]]:
    """`forward`, and the running statistics that a training step leaves."""
    weights = {name: np.asarray(value, np.float64) for name, value in weights.items()}
    x = np.asarray(x, np.float64)
    lengths = [x.shape[1]] * len(x) if lengths is None else lengths
    as_image = "t f -> t f 1" if spec.layout == "image" else "t f -> t 1 f"
    items = [rearrange(item[:length], as_image) for item, length in zip(x, lengths, strict=True)]
    statistics: dict[str, Array] = {}
    for index, stage in enumerate(spec.stages):
        kernel, bias = (weights[f"stages.{index}.conv.{role}"] for role in ("kernel", "bias"))
        items = [_convolve(spec, stage, item, kernel) + bias for item in items]
        if stage.norm:
            prefix = f"stages.{index}.norm."
            items, updated = _normalize(stage.norm, items, weights, prefix, training)
            statistics |= updated
        items = [_activate(stage, item) for item in items]

    flat = "t f c -> t (c f)" if spec.flatten == "channel" else "t f c -> t (f c)"
    items = [rearrange(item, flat) for item in items]
    if spec.projection:
        items = [item @ weights["projection.kernel"] + weights["projection.bias"] for item in items]
    frames = x.shape[1]
    for stage in spec.stages:
        frames = len(_windows(stage, np.zeros(frames), axis=0))
    padded = [np.pad(item, [(0, frames - len(item)), (0, 0)]) for item in items]
    return np.stack(padded), np.array([len(item) for item in items]), statistics


def _windows(stage: Stage, values: Array, axis: int) -> Array:
    """Pad one axis and cut it into the kernel's windows, which become the last axis."""
    size = values.shape[axis]
    widths = [(0, 0)] * values.ndim
    if stage.padding == "same":
        last_start = range(0, size, stage.stride)[-1]
        overhang = max(last_start + stage.kernel - size, 0)
        widths[axis] = (math.floor(overhang / 2), math.ceil(overhang / 2))
    else:
        widths[axis] = stage.padding
    padded = np.pad(values, widths, "reflect" if stage.pad_mode == "reflect" else "constant")
    every = sliding_window_view(padded, stage.kernel, axis)
    return every.take(range(0, every.shape[axis], stage.stride), axis)


def _convolve(spec: Spec, stage: Stage, item: Array, kernel: Array) -> Array:
    windows = _windows(stage, item, axis=0)
    if spec.layout == "sequence":
        windows, kernel = windows[..., None], kernel[:, None]
    else:
        windows = _windows(stage.along_features, windows, axis=1)
    if spec.layout == "row":
        kernel = rearrange(kernel, "height time i o -> time height i o")
    if stage.depthwise:
        return np.einsum("tfcab,abc->tfc", windows, kernel[:, :, 0])
    return np.tensordot(windows, kernel, axes=([3, 4, 2], [0, 1, 2]))


def _normalize(
    norm: Norm, items: list[Array], weights: Mapping[str, Array], prefix: str, training: bool
) -> tuple[list[Array], dict[str, Array]]:
    values = np.concatenate(items)
    updated = {}
    if norm.kind != "batch":
        axes = (1, 2) if norm.kind == "frame" else (2,)
        mean, variance = values.mean(axes, keepdims=True), values.var(axes, keepdims=True)
    elif training:
        mean, variance = values.mean((0, 1)), values.var((0, 1))
        corrected = norm.unbiased and values[..., 0].size > 1
        for role, seen in {"mean": mean, "variance": values.var((0, 1), ddof=corrected)}.items():
            kept = norm.momentum * weights[prefix + role]
            updated[prefix + role] = kept + (1 - norm.momentum) * seen
    else:
        mean, variance = weights[prefix + "mean"], weights[prefix + "variance"]
    values = (values - mean) / np.sqrt(variance + norm.epsilon)
    values = values * weights[prefix + "scale"] + weights[prefix + "offset"]
    return np.split(values, np.cumsum([len(item) for item in items])[:-1]), updated
