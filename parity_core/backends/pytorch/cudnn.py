"""cuDNN differentiates a recurrent layer only if it ran in training mode."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import _VF
from torch.compiler import is_dynamo_compiling

from parity_core.backends.pytorch.composites import RECURRENT, is_packed
from parity_core.undoing import attribute_set, replaced


@contextmanager
def recurrence_differentiable() -> Iterator[None]:
    """Training without dropout computes what inference does. The layer's own mode stays, since a
    subclass may act on it, and so does cuDNN's switch, which all threads share."""
    with ExitStack() as undo:
        for name in RECURRENT if torch.cuda.is_initialized() else ():
            undo.enter_context(attribute_set(_VF, name, getattr(_VF, name)))
            undo.enter_context(replaced(_VF, name, _as_in_training, unless=is_dynamo_compiling))
        yield


def _as_in_training(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and torch.backends.cudnn.is_acceptable(args[0]):
            rate = 5 + is_packed(args)  # The mode comes next.
            if not args[rate + 1]:
                args = (*args[:rate], 0.0, True, *args[rate + 2 :])
        return function(*args, **kwargs)

    return call
