"""Standing between a model and torch, in blocks that an interrupt cannot leave open."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from parity_core.backends.framework import LayerHandler
from parity_core.undoing import replaced, undone_by


def each_module_call(
    handler: LayerHandler, unless: Callable[[], bool]
) -> AbstractContextManager[None]:
    """torch's own hooks can neither see a module that is not yet known, nor stand in its place."""

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            return handler(module, partial(original, module), args, kwargs)

        return call

    return replaced(torch.nn.Module, "__call__", wrap, unless)


@contextmanager
def gradients_set(enabled: bool) -> Iterator[None]:
    with undone_by(torch.set_grad_enabled, torch.is_grad_enabled()):
        torch.set_grad_enabled(enabled)
        yield


@contextmanager
def in_mode(mode: TorchFunctionMode) -> Iterator[None]:
    with undone_by(_pop_modes_down_to, torch._C._len_torch_function_stack()):
        torch._C._push_on_torch_function_stack(mode)
        try:
            yield
        except KeyboardInterrupt as interrupt:
            # torch takes the mode off for each call, in a generator. One that the traceback kept
            # alive would put it back at some later time.
            traceback.clear_frames(interrupt.__traceback__)
            raise


def _pop_modes_down_to(depth: int) -> None:
    while torch._C._len_torch_function_stack() > depth:
        torch._C._pop_torch_function_stack()
