"""Keras 3, tf_keras and an old TensorFlow's Keras 2 each have classes of their own."""

import sys
from functools import cache
from typing import Any

PACKAGES = ("keras", "tf_keras")


def libraries() -> list[Any]:
    return [sys.modules[name] for name in PACKAGES if name in sys.modules]


def classes(*names: str) -> Any:
    """Those layer classes of these names that the imported libraries have."""
    return _classes(names, tuple(libraries()))


@cache
def _classes(names: tuple[str, ...], loaded: tuple[Any, ...]) -> tuple[type, ...]:
    found = (getattr(each.layers, n, getattr(each, n, None)) for each in loaded for n in names)
    return tuple(each for each in found if isinstance(each, type))


def is_libraries_own(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in PACKAGES


def class_with_the_call(kind: type) -> type:
    return next(base for base in kind.__mro__ if "call" in vars(base))


def has_a_stock_call(layer: Any) -> bool:
    """It goes by the class, since the method itself may be patched."""
    return is_libraries_own(class_with_the_call(type(layer)))
