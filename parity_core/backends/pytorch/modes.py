"""torch's own `with` blocks, in forms that an interrupt cannot leave open."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

from parity_core.undoing import undone_by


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
