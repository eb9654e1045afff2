"""The state that `train()` leaves, for a while.

A module's own `train` may keep a norm in inference mode, freeze weights, or take a merged low-rank
update out of them. Only calling it tells. So it is called, and all that it can change is put back.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from parity_core.backends.pytorch.modes import in_mode
from parity_core.backends.pytorch.operations import storage_of
from parity_core.backends.pytorch.signatures import Call
from parity_core.undoing import attribute_set, undone_by

# These leave the values of a tensor alone.
_HARMLESS = ("__get__", "__set__", "requires_grad_")


def switches_itself(module: nn.Module) -> bool:
    is_overridden = type(module).train is not nn.Module.train or "train" in vars(module)
    return is_overridden and not isinstance(module, torch.fx.GraphModule)


@contextmanager
def in_training(layers: Sequence[nn.Module]) -> Iterator[None]:
    """As after `train()` on each of `layers` that is within no other."""
    with ExitStack() as undo:
        if not any(map(switches_itself, layers)):
            for layer in layers:
                if not layer.training:
                    undo.enter_context(attribute_set(layer, "training", True))
        else:
            within = {id(child) for layer in layers for child in layer.children()}
            roots = [layer for layer in layers if id(layer) not in within]
            before = _Before([module for root in roots for module in root.modules()])
            undo.enter_context(undone_by(before.put_back))
            with in_mode(before):
                for root in roots:
                    _train(root)
        yield


def _train(module: nn.Module) -> None:
    if isinstance(module, torch.fx.GraphModule):  # An exported one refuses.
        nn.Module.train(module)
    else:
        module.train()


class _Before(TorchFunctionMode):
    """The modules as they were. A weight is copied only once something computes with it, since
    most overrides touch none, and a large model should not be copied for each run."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        tables: list[Any] = []
        tensors: list[Tensor] = []
        for module in modules:
            tensors += [*module.parameters(recurse=False), *module.buffers(recurse=False)]
            tables += [each for each in vars(module).values() if isinstance(each, dict)]
            tables.append(vars(module))
        self._modes = [(module, module.training) for module in modules]
        self._tables = [(table, dict(table)) for table in tables]
        built = [each for each in tensors if not nn.parameter.is_lazy(each)]
        self._tensors = [(each, each.data, each.requires_grad) for each in built]
        self._untouched: dict[int, list[Tensor]] = {}
        for _, data, _ in self._tensors:
            self._untouched.setdefault(storage_of(data), []).append(data)
        self._copies: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") not in _HARMLESS:
            for tensor in Call(function, args, kwargs or {}).tensors:
                touched = self._untouched.pop(storage_of(tensor), [])
                self._copies += [(data, data.clone()) for data in touched]
        return function(*args, **(kwargs or {}))

    def put_back(self) -> None:
        for data, values in self._copies:
            data.copy_(values)
        for tensor, data, requires_grad in self._tensors:
            if storage_of(tensor) != storage_of(data):
                tensor.data = data
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)
        for table, before in self._tables:
            table.update(before)
            for key in table.keys() - before.keys():
                if not isinstance(table[key], nn.Module | nn.Parameter):  # A first run built it.
                    del table[key]
        for module, training in self._modes:
            if module.training != training:  # TorchScript keeps it outside the table.
                module.training = training
