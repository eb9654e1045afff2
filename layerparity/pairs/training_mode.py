"""Training mode with dropout off: two frameworks can never draw the same masks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from weight_transfer.running.frameworks import attribute_set, library_classes
from weight_transfer.running.intercept import each_torch_function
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
        undo.enter_context(each_torch_function(_skipping_dropout))
        yield


def _skipping_dropout(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return args[0] if "dropout" in getattr(function, "__name__", "") else function(*args, **kwargs)
