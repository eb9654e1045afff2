"""A plain function that uses torch modules, as a module that holds them."""

import inspect
import re
from typing import Any

from torch import nn

from parity_core.backends.inventory import held_by
from parity_core.backends.state import State


def as_a_module(model: Any) -> Any:
    """Anything else is left as it is."""
    if not inspect.isfunction(model):
        return model
    held = {name: each for name, each in held_by(model, State()) if isinstance(each, nn.Module)}
    if not held:
        return model
    name = "".join(word.capitalize() for word in re.findall("[a-zA-Z0-9]+", model.__name__))
    members = {"forward": staticmethod(model), "__doc__": model.__doc__}
    module = type(name.replace("Lambda", "Model"), (nn.Module,), members)()
    for name, each in held.items():
        module.add_module(name, each)
    module.training = False
    return module
