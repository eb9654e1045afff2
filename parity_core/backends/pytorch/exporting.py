"""What writing down a model's run needs of the insides of torch and einops."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from einops import einops

from parity_core.undoing import attribute_set, replaced, setting_changed


def version_of(tensor: torch.Tensor) -> int:
    """It grows with each write to the tensor or to a view of it."""
    return 0 if tensor.is_inference() else tensor._version


def has_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def held_in_inference(module: torch.nn.Module) -> AbstractContextManager[None]:
    """By a hook, in a new table of hooks, so that the module's own is never changed."""

    def hook(own: torch.nn.Module, given: Any) -> None:
        own.training = False

    return attribute_set(module, "_forward_pre_hooks", {**module._forward_pre_hooks, -1: hook})


@contextmanager
def as_if_exporting() -> Iterator[None]:
    """Libraries then leave out the short cuts that they take by a tensor's values or sizes."""
    with ExitStack() as undo:
        for flag in ("_is_compiling_flag", "_is_exporting_flag"):
            undo.enter_context(setting_changed(torch.compiler, flag, True))
        undo.enter_context(replaced(torch, "vmap", lambda original: _by_broadcasting))
        # Its cache would answer with the sizes of an earlier call, as plain numbers.
        uncached = einops._reconstruct_from_shape_uncached
        undo.enter_context(replaced(einops, "_reconstruct_from_shape", lambda original: uncached))
        yield


def _by_broadcasting(function: Callable[..., Any], in_dims: Any = 0, out_dims: int = 0) -> Any:
    """`vmap` as transformers builds its masks with it: nested, over one vector of indices each."""

    def mapped(*args: Any) -> Any:
        places = (
            [i for i, dim in enumerate(in_dims) if dim == 0] if isinstance(in_dims, tuple) else []
        )
        if out_dims or len(places) != 1 or args[places[0]].ndim != 1:
            raise NotImplementedError("vmap cannot be translated; write it with broadcasting")
        result = function(*(x[..., None] if i < places[0] else x for i, x in enumerate(args)))
        return result.expand(*(x.shape[0] for x in args)) if places == [len(args) - 1] else result

    return mapped
