"""The value of each tensor of a run, where a write to one changes all that share its memory.

A program has no writes. So a write to a view also gives its base a new value, and every other view
is taken from that again when it is next read. Where there is no way back from a view to its base,
the step for it has no rule, and the model is refused only if it goes on to read the base.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from layerparity.translation.ir.program import Step, Value, mapped
from parity_core.backends.pytorch.operations import storage_of

_RESHAPES = frozenset("view reshape flatten unflatten squeeze unsqueeze view_as reshape_as".split())
NO_WAY_BACK = "a write through such a view; assign to a slice of the tensor itself"
# (a function's name, its arguments, values that its results are like) -> those results
Emit = Callable[[str, Any, dict[str, Any], list[Value]], list[Value]]


@dataclass
class _View:
    """`step` has made it from `base`, whose value then was `source`."""

    base: Tensor
    source: Value
    step: Step
    index: int


class TensorValues:
    """`stored` gives the value of a tensor that no step has made."""

    def __init__(self, stored: Callable[[Tensor], Value], emit: Emit) -> None:
        self._stored, self._emit = stored, emit
        # Each tensor's value, and for a view the value of its base that it agrees with.
        self._values = WeakTensorKeyDictionary()
        self._agrees_with = WeakTensorKeyDictionary()
        self._views = WeakTensorKeyDictionary()
        self._last_written: Tensor | None = None

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._values

    def __getitem__(self, tensor: Tensor) -> Value:
        if view := self._views.get(tensor):
            base = self[view.base]
            if base is not self._agrees_with[tensor] and view.base in self:
                args, kwargs = mapped(
                    lambda leaf: base if leaf is view.source else leaf,
                    (view.step.arguments["args"], view.step.arguments["kwargs"]),
                )
                again = self._emit(view.step.spelling, args, kwargs, view.step.outputs)
                self._values[tensor], self._agrees_with[tensor] = again[view.index], base
        return self._values[tensor] if tensor in self else self._stored(tensor)

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._values[tensor] = value

    def note_views(self, step: Step, given: list[Tensor], made: list[Tensor]) -> None:
        base = given[0] if given else None
        for index, tensor in enumerate(made):
            if base is not None and storage_of(tensor) and storage_of(tensor) == storage_of(base):
                self._views[tensor] = _View(base, self[base], step, index)
                self._agrees_with[tensor] = self._views[tensor].source

    def note_write(self, tensor: Tensor) -> None:
        """It has been bound to its new value."""
        if not (view := self._views.get(tensor)):
            return
        old, part, name = self[view.base], self._values[tensor], view.step.spelling
        if name == "getitem":
            index = view.step.arguments["args"][1]
            (new,) = self._emit("setitem", (old, index, part), {}, [old])
        elif name in _RESHAPES:
            (new,) = self._emit("reshape_as", (part, old), {}, [old])
        else:
            (new,) = self._emit(NO_WAY_BACK, (old, part), {}, [old])
        self.bind(view.base, new)
        self._agrees_with[tensor] = new
        self.note_write(view.base)
        self._last_written = tensor

    def is_written_back(self, base: Tensor, index: Any, part: Any) -> bool:
        """Python ends `x[i] += y` by assigning the view to where it is already."""
        if part is not self._last_written or not isinstance(part, Tensor):
            return False
        return self._views[part].base is base and part.is_set_to(base[index])
