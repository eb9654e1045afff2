"""The frameworks that this process has imported. Nothing can be an object of any other."""

import importlib
import sys
from functools import cache
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.backends.framework import Framework
from parity_core.errors import WrongBackend

_BACKENDS = {"torch": "pytorch", "tensorflow": "tensorflow_keras"}


def frameworks() -> list[Framework]:
    return [_backend(package) for module, package in _BACKENDS.items() if module in sys.modules]


@cache
def _backend(package: str) -> Framework:
    return importlib.import_module(f"parity_core.backends.{package}").FRAMEWORK


def framework_of(layer: object) -> Framework | None:
    if foreign_keras_backend() and isinstance(layer, sys.modules["keras"].layers.Layer):
        raise wrong_backend()
    return next((framework for framework in frameworks() if framework.is_layer(layer)), None)


def framework_of_tensor(value: object) -> Framework | None:
    return next((framework for framework in frameworks() if framework.is_tensor(value)), None)


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or framework_of_tensor(value) is not None


def to_numpy(value: Any) -> Array:
    """A copy, which a later in-place operation cannot change."""
    framework = framework_of_tensor(value)
    return framework.to_numpy(value) if framework else np.array(value)


def foreign_keras_backend() -> str | None:
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else "tensorflow"
    return None if backend == "tensorflow" else backend


def wrong_backend() -> WrongBackend:
    return WrongBackend(
        f"Keras is running on its {foreign_keras_backend()} backend, so a Keras side would not be "
        "TensorFlow. Set KERAS_BACKEND=tensorflow before Keras is imported."
    )
