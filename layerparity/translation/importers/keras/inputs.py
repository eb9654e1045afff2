"""What the port calls its inputs."""

import inspect
import re
from typing import Any

import tensorflow as tf

from layerparity.translation.importers.keras.catalog import is_flat
from layerparity.translation.passes.names import unused
from parity_core.space import Space


def input_names(model: Any, space: Space) -> list[str]:
    """The user's keywords, or else the model's own names."""
    keywords = space.conventions()[0].keywords or [None] * len(space.inputs)
    own, names = iter(_own_names(model, keywords.count(None))), list[str]()
    for keyword in keywords:
        names.append(keyword or unused(next(own, "x"), [*names, *filter(None, keywords)]))
    return names


def _own_names(model: Any, count: int) -> list[str]:
    if is_flat(model):
        names = [
            each.name.removesuffix(":0")
            for each in tf.nest.flatten(getattr(model, "inputs", None) or [])
        ]
        return [
            "x" if re.fullmatch(r"(\w*input|input_layer|keras_tensor)(_\d+)?", n) else n
            for n in names
        ]
    parameters = inspect.signature(model.call).parameters.values()
    names = [
        p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "training"
    ]
    return names if len(names) >= count else []
