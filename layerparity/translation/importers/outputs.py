"""What a model returns, in plain containers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from parity_core.backends.loaded import framework_of_tensor


def as_containers(output: Any) -> Any:
    """What is no tensor, such as a cache, is left out of a dict and is None in a sequence."""
    if dataclasses.is_dataclass(output) and not isinstance(output, Mapping | type):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if isinstance(output, Mapping):
        items = ((key, as_containers(item)) for key, item in output.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(output, list | tuple):
        return (list if isinstance(output, list) else tuple)(map(as_containers, output))
    return output if framework_of_tensor(output) or isinstance(output, int | float) else None
