"""Telling which activation a region applies, from its values alone.

Each known function is applied to what enters the region, and the first that gives the values of its
result is the answer. A leaky ReLU's slope is read off the lowest value.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from parity_core.arrays import Array, is_float
from parity_core.graph.likeness import Content

Function = Callable[[Array], Array]
NO_ACTIVATION = "no activation"


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _elu(alpha: float, x: Array) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _leaky(slope: float, x: Array) -> Array:
    return np.where(x > 0, x, slope * x)


ACTIVATIONS: dict[str, Function] = {
    NO_ACTIVATION: lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "exact (erf) GELU": lambda x: x * np.vectorize(math.erfc, otypes="d")(-x / math.sqrt(2)) / 2,
    "tanh GELU": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "sigmoid GELU": lambda x: x * _sigmoid(1.702 * x),
    "SiLU (swish)": lambda x: x * _sigmoid(x),
    "ReLU6": lambda x: np.clip(x, 0, 6),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "ELU": partial(_elu, 1.0),
    "SELU": lambda x: 1.0507009873554805 * _elu(1.6732632423543772, x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hard tanh": lambda x: np.clip(x, -1, 1),
    "hard sigmoid, x / 6 + 0.5": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard sigmoid, x / 5 + 0.5": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "softmax": lambda x: np.exp(x - np.logaddexp.reduce(x, axis=-1, keepdims=True)),
    "log softmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
}


def activation_between(given: Array, result: Array, tolerance: float) -> str | None:
    """The function that makes `result` of `given`, in whatever layout."""
    if given.size != result.size or given.size < 2 or not (is_float(given) and is_float(result)):
        return None
    x, wanted = given.astype(np.float64), Content(result, tolerance)
    with np.errstate(all="ignore"):
        for name, function in _candidates(x, result):
            if wanted.is_like(Content(function(x), tolerance)):
                return name
    return None


def gated_activation(given: Array, gate: Array, tolerance: float) -> str | None:
    """The function of which `gate` is the factor beside `given`, as in GELU's x / 2 * (1 + erf)."""
    if given.shape != gate.shape:
        return None
    product = given * gate
    halved = activation_between(given, product / 2, tolerance)
    return halved or activation_between(given, product, tolerance)


def _candidates(x: Array, result: Array) -> Iterator[tuple[str, Function]]:
    yield from ACTIVATIONS.items()
    if x.min() < 0:
        slope = float(f"{float(result.min()) / x.min():.4g}")
        yield f"LeakyReLU({slope:g})", partial(_leaky, slope)
