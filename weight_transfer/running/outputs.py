"""Nested outputs as one flat dict, whatever containers each side uses."""

import dataclasses
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

from weight_transfer.running.frameworks import is_tensor


def leaves(value: Any, path: str = "output") -> dict[str, Any]:
    """Mappings are matched by key. Sequences are matched by order, however they are nested."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        parts = {f"{path}[{key!r}]": item for key, item in value.items()}
    elif isinstance(value, list | tuple):
        items = list(_unnested(value))
        parts = {path if len(items) == 1 else f"{path}[{i}]": item for i, item in enumerate(items)}
    elif value is None:
        return {}
    else:
        return {path: value}
    return {name: leaf for at, item in parts.items() for name, leaf in leaves(item, at).items()}


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value).values() if is_tensor(leaf)]


def numeric_leaves(value: Any) -> dict[str, Any]:
    """`leaves`, refusing what cannot be compared: skipping it could hide a difference."""
    found = leaves(value)
    for path, leaf in found.items():
        if not (is_tensor(leaf) or isinstance(leaf, Number) or hasattr(leaf, "__array__")):
            raise TypeError(
                f"{path} is a {type(leaf).__name__}, not a tensor; wrap the model in a function "
                "that returns only tensors"
            )
    return found


def _unnested(items: Any) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple):
            yield from _unnested(item)
        elif item is not None:
            yield item
