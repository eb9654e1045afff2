"""Training mode with dropout off: two frameworks can never draw the same masks."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from weight_transfer.running.frameworks import attribute_set, library_classes
from weight_transfer.running.side import Side

_RATES = ("dropout", "_dropout", "recurrent_dropout")


def _rate_attributes(layer: Any) -> list[str]:
    is_dropout = any("Dropout" in name for name in library_classes(layer))
    names = ("p", "rate") if is_dropout else _RATES
    return [name for name in names if isinstance(vars(layer).get(name), float)]


@contextmanager
def dropout_off(*sides: Side) -> Iterator[None]:
    with ExitStack() as undo:
        for layer in (layer for side in sides for layer in side.inventory.layers):
            for name in _rate_attributes(layer):
                undo.enter_context(attribute_set(layer, name, 0.0))
        if torch := sys.modules.get("torch"):
            undo.enter_context(_without_functional_dropout(torch))
        yield


def _without_functional_dropout(torch: Any) -> Any:
    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if "dropout" in getattr(function, "__name__", ""):
                return args[0]
            return function(*args, **(kwargs or {}))

    return Mode()
