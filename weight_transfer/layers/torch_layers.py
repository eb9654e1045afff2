"""Where torch's layers keep their weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from einops import rearrange

from weight_transfer.layers.unit import Parts, slots
from weight_transfer.running.frameworks import Array


def _kernel_last(weight: Array) -> Array:
    return rearrange(weight, "out inputs ... -> ... inputs out")


def _linear(layer: Any, kind: str = "linear") -> Parts:
    return [("", kind, slots(layer, _kernel_last, kernel="weight") + slots(layer, bias="bias"))]


def _norm(layer: Any, kind: str) -> Parts:
    roles = {"scale": "weight", "offset": "bias", "mean": "running_mean", "variance": "running_var"}
    return [("", kind, slots(layer, np.asarray, **roles))]


def _recurrent(layer: Any, kind: str) -> Parts:
    def arrange(weight: Array) -> Array:
        if kind == "GRU":
            reset, update, new = np.split(weight, 3)
            weight = np.concatenate([update, reset, new])
        return weight.T

    directions = ["", "_reverse"] if getattr(layer, "bidirectional", False) else [""]
    depth = getattr(layer, "num_layers", 0)
    suffixes = [f"_l{index}{way}" for index in range(depth) for way in directions] or [""]
    parts: Parts = []
    for suffix in suffixes:
        roles = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih"}
        found = slots(layer, arrange, **{role: name + suffix for role, name in roles.items()})
        # A GRU's reset gate multiplies the second bias, so only there the two stay apart.
        second = "recurrent_bias" if kind == "GRU" else "bias"
        found += slots(layer, arrange, **{second: f"bias_hh{suffix}"})
        parts.append((suffix.lstrip("_") if len(suffixes) > 1 else "", kind, found))
    return parts


def _attention(layer: Any) -> Parts:
    def third(index: int, packed: Array) -> Array:
        return np.split(packed, 3)[index].T

    parts: Parts = []
    for index, name in enumerate(("query", "key", "value")):
        found = slots(layer, np.transpose, kernel=f"{name[0]}_proj_weight")
        found += slots(layer, partial(third, index), kernel="in_proj_weight", bias="in_proj_bias")
        parts.append((name, "linear", found))
    return [*parts, ("output", "linear", _linear(layer.out_proj)[0][2])]


# By class name. The first class in a layer's ancestry that is listed here decides.
TORCH_LAYERS: dict[str, Callable[[Any], Parts]] = {
    "Linear": _linear,
    "_ConvNd": _linear,
    "_ConvTransposeNd": partial(_linear, kind="transposed convolution"),
    "_BatchNorm": partial(_norm, kind="batch norm"),
    "_InstanceNorm": partial(_norm, kind="group norm"),
    "GroupNorm": partial(_norm, kind="group norm"),
    "LayerNorm": partial(_norm, kind="layer norm"),
    "RMSNorm": partial(_norm, kind="layer norm"),
    "Embedding": lambda layer: [("", "embedding", slots(layer, table="weight"))],
    "MultiheadAttention": _attention,
    **{
        kind + form: partial(_recurrent, kind=kind)
        for kind in ("LSTM", "GRU", "RNN")
        for form in ("", "Cell")
    },
}
