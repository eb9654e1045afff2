"""Passing what a framework reports of one run through that run's hooks."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from parity_core.arrays import Array
from parity_core.operations import Dropout, Hook, LayerCall, Operation, Tensors
from parity_core.rounding import Widened

Result = TypeVar("Result")


class HookFailure(BaseException):
    """A fault of ours inside a model's call. No `except Exception` on the way can take it."""


class Interception:
    """The first hook is the outermost."""

    def __init__(self, hooks: Sequence[Hook], lines: Callable[[], tuple[str, ...]]) -> None:
        self.hooks, self.lines = hooks, lines
        self.call: LayerCall | None = None
        self.is_detailed = any(hook.is_detailed for hook in hooks)
        self.is_wide = any(isinstance(hook, Widened) for hook in hooks)
        self.watches_randomness = any(type(hook).draw is not Hook.draw for hook in hooks)
        self._thread, self._is_busy = threading.get_ident(), False

    @property
    def is_on(self) -> bool:
        """Not for other threads, nor for the operations that hooks run themselves."""
        return not self._is_busy and threading.get_ident() == self._thread

    def dispatch(self, operation: Operation, raised: list[Exception]) -> Tensors:
        """`raised` collects what the framework itself raises, which is the model's error."""

        def proceed(index: int, operation: Operation) -> Tensors:
            if index == len(self.hooks):
                return operation.run(operation.operands, {})
            return self.hooks[index].operation(operation, partial(proceed, index + 1))

        return self.unseen(partial(proceed, 0, operation), raised)

    def returned(self, call: LayerCall, outputs: Tensors) -> None:
        for hook in self.hooks:
            self.unseen(partial(hook.layer, call, outputs))

    def dropout(
        self, rate: float, size: int, draws: int, values: Callable[[], Array]
    ) -> tuple[float, float] | None:
        dropout = Dropout(rate, size, draws, values, self.call, self.lines)
        answers = [self.unseen(partial(hook.dropout, dropout)) for hook in self.hooks]
        return next(filter(None, answers), None)

    def holds_draw(self, shape: tuple[int, ...]) -> bool:
        return any([hook.draw(shape) for hook in self.hooks])  # noqa: C419  Each must hear of it.

    def unseen(self, work: Callable[[], Result], raised: Sequence[Exception] = ()) -> Result:
        before, self._is_busy = self._is_busy, True
        try:
            return work()
        except Exception as error:
            if any(error is each for each in raised):
                raise
            raise HookFailure from error
        finally:
            self._is_busy = before
