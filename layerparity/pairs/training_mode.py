"""Training mode with dropout off: two frameworks can never draw the same masks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from weight_transfer.running.frameworks import attribute_set, library_classes
from weight_transfer.running.intercept import each_torch_function
from weight_transfer.running.side import Side

_RATES = ("dropout", "_dropout", "recurrent_dropout")


def _rates(layer: Any) -> dict[str, float]:
    is_dropout = any("Dropout" in name for name in library_classes(layer))
    names = (*_RATES, "p", "rate") if is_dropout else _RATES
    return {name: rate for name in names if isinstance(rate := vars(layer).get(name), float)}


def dropout_notes(reference: Side, port: Side) -> Iterator[str]:
    """No verdict, because either side may also drop values in code of its own."""
    ours, theirs = (
        sorted({rate for layer in side.inventory.layers for rate in _rates(layer).values()} - {0})
        for side in (reference, port)
    )
    if ours != theirs:
        yield f"Dropout rates differ: the reference's layers have {ours}, and the port's {theirs}."


@contextmanager
def dropout_off(*sides: Side) -> Iterator[None]:
    with ExitStack() as undo:
        for layer in (layer for side in sides for layer in side.inventory.layers):
            for name in _rates(layer):
                undo.enter_context(attribute_set(layer, name, 0.0))
        undo.enter_context(each_torch_function(_skipping_dropout))
        yield


def _skipping_dropout(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return args[0] if "dropout" in getattr(function, "__name__", "") else function(*args, **kwargs)
