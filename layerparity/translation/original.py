"""The model that is translated: finding it, its inputs, and the state in which it runs."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from layerparity import hub
from layerparity.opening import opened
from layerparity.translation.directions import TO_KERAS, direction_of
from layerparity.translation.importers.keras.files import model_in
from layerparity.translation.importers.pytorch.functions import as_a_module
from parity_core.arguments import mapped
from parity_core.arrays import is_float_type
from parity_core.backends.generators import generators_kept
from parity_core.backends.inventory import Inventory
from parity_core.backends.loaded import foreign_keras_backend, wrong_backend
from parity_core.inputs import Input, Lengths
from parity_core.space import Space
from parity_core.undoing import attribute_set, undone_by


def original_in(given: Any) -> tuple[Any, list[Path]]:
    """The live model, and the file or folder that it comes from, if any."""
    if not isinstance(given, str | os.PathLike):
        return as_a_module(given), []
    path = Path(given).expanduser()
    return hub.resolved(given) if hub.is_on_the_hub(given) else model_in(path), [path]


def inputs_for(module: Any, inputs: Sequence[Any], samples: Any) -> tuple[Space, Any, list[str]]:
    """The space, the samples, and the inputs that were taken from the model, in words."""
    with in_inference(module), generators_kept(), ExitStack() as undo:
        given = opened(undo, [module], inputs, samples)
    if not given.inputs:
        raise ValueError("there is nothing to run; pass an Input for each argument of the module")
    space = Space(mapped(_as_the_original_takes_it, tuple(given.inputs)), is_compact=True)
    return space, given.samples, given.own_inputs


def require_translatable(module: Any) -> None:
    direction = direction_of(module)
    if foreign_keras_backend():
        raise wrong_backend()
    layers = Inventory(module).layers()
    types = {each.dtype for layer in layers for each in layer.weights if each.is_parameter}
    if any(is_float_type(each) and each != np.float32 for each in types):
        remedy = "call .float() on it first" if direction is TO_KERAS else "build it in float32"
        raise ValueError(f"only float32 models are translated; {remedy}")


def parts_of(model: Any) -> list[Any]:
    return [entry.layer for entry in Inventory(model).entries.values()]


def _as_the_original_takes_it(item: Any) -> Any:
    if isinstance(item, Input):
        item = item.port_order(*item.axes)
    return item.keyword(item.keywords[0]) if isinstance(item, Input | Lengths) else item


@contextmanager
def in_inference(module: Any) -> Iterator[None]:
    with ExitStack() as undo:
        for each in parts_of(module) if direction_of(module) is TO_KERAS else ():
            undo.enter_context(attribute_set(each, "training", False))
        yield


@contextmanager
def without_warnings() -> Iterator[None]:
    with undone_by(setattr, warnings, "filters", warnings.filters):
        warnings.filters = list(warnings.filters)
        warnings.simplefilter("ignore")
        yield
