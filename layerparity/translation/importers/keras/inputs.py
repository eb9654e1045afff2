"""What the port calls its inputs."""

import inspect
import re
from typing import Any

import tensorflow as tf

from layerparity.translation.importers.keras.catalog import is_flat
from layerparity.translation.importers.nests import nests_of
from layerparity.translation.passes.names import unused
from parity_core.arguments import items_in, own_names
from parity_core.space import Space


def input_names(model: Any, space: Space) -> list[str]:
    """The user's keywords, or else the model's own names."""
    if space.outline:
        return _names_within_nests(model, space)
    keywords = space.conventions()[0].keywords or [None] * len(space.inputs)
    own, names = iter(_own_names(model, keywords.count(None))), list[str]()
    for keyword in keywords:
        names.append(keyword or unused(next(own, "x"), [*names, *filter(None, keywords)]))
    return names


def nests_for(model: Any, space: Space) -> dict[str, Any]:
    args, kwargs = space.conventions()[0].split(range(len(space.inputs)))
    return nests_of([] if is_flat(model) else _own_names(model, len(args)), args, kwargs, int)


def _names_within_nests(model: Any, space: Space) -> list[str]:
    """A key in a dict, or else the name of the whole argument."""
    nests = nests_for(model, space).items()
    wanted = {place: name for name, nest in nests for place in items_in(nest)}
    wanted |= own_names(space.outline)
    return [wanted[place] for place in range(len(space.inputs))]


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
