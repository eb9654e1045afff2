"""Which calls of one run are traced as their expansions."""

import inspect
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from layerparity.translation.importers.pytorch.expansions import EXPANSIONS
from layerparity.translation.importers.pytorch.spectra import OF_COMPLEX, TO_COMPLEX, Parts
from layerparity.translation.ir.program import leaves_in, mapped
from parity_core.backends.pytorch.signatures import name_of
from parity_core.undoing import attribute_set


class Expander:
    """`kept` are the names that have a rule of the user's."""

    def __init__(
        self,
        tracing: AbstractContextManager[Any],
        overwrite: Callable[[Tensor, Tensor], Tensor],
        kept: Collection[str],
    ) -> None:
        self._tracing, self._overwrite, self._kept = tracing, overwrite, kept
        self._parts = WeakTensorKeyDictionary()
        self.is_running = False

    def __call__(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """The call's result, or `NotImplemented` if it has to be a step itself."""
        name, is_in_place, _ = name_of(function)
        if "input" in kwargs:
            kwargs = dict(kwargs)
            args = (kwargs.pop("input"), *args)
        is_complex = any(map(_is_complex, leaves_in(args)))
        own = "im2col" if function is torch.nn.functional.unfold else name
        if is_in_place and f"{name}_" in EXPANSIONS:
            own = f"{name}_"
        expansion = TO_COMPLEX.get(name) or (OF_COMPLEX if is_complex else EXPANSIONS).get(own)
        if not expansion or name in self._kept or not takes(expansion, args, kwargs):
            return NotImplemented
        given = mapped(self._in_parts, tuple(args)) if is_complex else args
        with self._tracing, attribute_set(self, "is_running", True):
            result = expansion(*given, **kwargs)
        if is_in_place and isinstance(result, Tensor):
            return self._overwrite(args[0], result)
        if not isinstance(result, Parts):
            return result
        whole = args[0] if is_in_place else torch.complex(result.real, result.imag)
        self._parts[whole] = result
        return whole

    def real_part(self, tensor: Tensor) -> Tensor:
        return self._parts[tensor].real if tensor in self._parts else tensor

    def _in_parts(self, leaf: Any) -> Any:
        if _is_complex(leaf) and leaf not in self._parts:  # The model stores it.
            self._parts[leaf] = Parts(leaf.real.clone(), leaf.imag.clone())
        return self._parts[leaf] if _is_complex(leaf) else leaf


def _is_complex(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.is_complex()


def takes(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
