"""torch's stock layers in neutral terms."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd, _ConvTransposeNd
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.instancenorm import _InstanceNorm
from torch.nn.modules.pooling import _AvgPoolNd, _MaxPoolNd

from parity_core.arrays import Array
from parity_core.backends.describing import Parts, fill_in, slots
from parity_core.layers import Kind, Layer


def _kernel_last(weight: Array) -> Array:
    return weight.transpose(*range(2, weight.ndim), 1, 0)


def _linear(layer: Layer) -> Parts:
    return {"": slots(layer, _kernel_last, kernel="weight") + slots(layer, bias="bias")}


def _norm(layer: Layer) -> Parts:
    roles = {"scale": "weight", "offset": "bias", "mean": "running_mean", "variance": "running_var"}
    return {"": slots(layer, np.asarray, **roles)}


def _gru_gates(weight: Array) -> Array:
    reset, update, new = np.split(weight, 3)
    return np.concatenate([update, reset, new]).T


def _recurrent(layer: Layer) -> Parts:
    native, is_gru = layer.native, layer.kind is Kind.GRU
    directions = ["", "_reverse"] if getattr(native, "bidirectional", False) else [""]
    depth = getattr(native, "num_layers", 0)
    suffixes = [f"_l{index}{way}" for index in range(depth) for way in directions] or [""]
    arrange: Callable[[Array], Array] = _gru_gates if is_gru else np.transpose
    parts = {}
    for suffix in suffixes:
        roles = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih"}
        found = slots(layer, arrange, **{role: name + suffix for role, name in roles.items()})
        # A GRU's reset gate multiplies the second bias, so only there the two stay apart.
        found += slots(
            layer, arrange, **{"recurrent_bias" if is_gru else "bias": f"bias_hh{suffix}"}
        )
        parts[suffix.lstrip("_") if len(suffixes) > 1 else ""] = found
    return parts


def _third(index: int, packed: Array) -> Array:
    return np.split(packed, 3)[index].T


def _attention(layer: Layer) -> Parts:
    return {
        name: slots(layer, np.transpose, kernel=f"{name[0]}_proj_weight")
        + slots(layer, partial(_third, index), kernel="in_proj_weight", bias="in_proj_bias")
        for index, name in enumerate(("query", "key", "value"))
    }


# The first class that a layer is an instance of decides.
KINDS: list[tuple[Any, Kind, Callable[[Layer], Parts] | None]] = [
    (_ConvTransposeNd, Kind.TRANSPOSED, _linear),
    ((nn.Linear, _ConvNd), Kind.LINEAR, _linear),
    (_BatchNorm, Kind.BATCH_NORM, _norm),
    ((_InstanceNorm, nn.GroupNorm), Kind.GROUP_NORM, _norm),
    ((nn.LayerNorm, nn.RMSNorm), Kind.LAYER_NORM, _norm),
    (nn.Embedding, Kind.EMBEDDING, lambda layer: {"": slots(layer, table="weight")}),
    (nn.MultiheadAttention, Kind.ATTENTION, _attention),
    ((nn.LSTM, nn.LSTMCell), Kind.LSTM, _recurrent),
    ((nn.GRU, nn.GRUCell), Kind.GRU, _recurrent),
    ((nn.RNN, nn.RNNCell), Kind.RNN, _recurrent),
    ((_MaxPoolNd, _AvgPoolNd), Kind.POOLING, None),
    (_DropoutNd, Kind.DROPOUT, None),
]
# Neutral name -> torch's.
_SETTINGS = {
    "epsilon": "eps",
    "strides": "stride",
    "kernel_size": "kernel_size",
    "dilation_rate": "dilation",
    "groups": "num_groups",
    "num_heads": "num_heads",
    "rate": "p",
}


def kept_share(momentum: float) -> float:
    """torch's momentum is the share of the new statistics, and ours that of the old."""
    return round(1 - momentum, 12)  # So that 1 - 0.9 reads as 0.1.


def describe(layer: Layer) -> None:
    native = layer.native
    fill_in(layer, KINDS)
    layer.stores_unbiased_variance = layer.is_stock or layer.kind is Kind.BATCH_NORM
    if layer.kind is Kind.BATCH_NORM and native.momentum is not None:  # A subclass's counts too.
        layer.settings = {"momentum": kept_share(native.momentum)}
    if not layer.is_stock:
        return
    own = {name: value for name, value in vars(native).items() if not name.startswith("_")}
    shown = (bool, int, float, str, tuple)
    layer.written = {n: v for n, v in own.items() if isinstance(v, shown) and n != "training"}
    settings = {
        neutral: own[name] for neutral, name in _SETTINGS.items() if own.get(name) is not None
    }
    if layer.kind.is_recurrent:
        settings["activation"] = own.get("nonlinearity", "tanh")
    if layer.kind in (Kind.LSTM, Kind.GRU):
        settings["recurrent_activation"] = "sigmoid"
    if layer.kind is Kind.GRU:
        settings["reset_after"] = True
    layer.settings = settings | dict(layer.settings)
