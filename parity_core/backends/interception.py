"""Passing what a framework reports of one run through that run's hooks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from parity_core.arrays import Array
from parity_core.errors import raise_any_interrupt
from parity_core.operations import Draw, Dropout, HeldDropout, Hook, LayerCall, Operation, Tensors
from parity_core.rounding import Upcast

Result = TypeVar("Result")


class HookFailure(BaseException):
    """A fault of ours inside a model's call. No `except Exception` on the way can take it."""


class Interception:
    """The first hook is the outermost."""

    def __init__(self, hooks: Sequence[Hook], lines: Callable[[], tuple[str, ...]]) -> None:
        self.hooks, self.lines = hooks, lines
        self.call: LayerCall | None = None
        self.is_detailed = any(hook.is_detailed for hook in hooks)
        self.is_upcast = any(isinstance(hook, Upcast) for hook in hooks)
        self.watches_randomness = any(type(hook).draw is not Hook.draw for hook in hooks)
        # Whether the model called compiled code, in whose place its Python ran.
        self.skipped_compiled_code = False
        # Whether it watches a backward pass.
        self.is_backward = False
        self._is_busy = False

    @property
    def is_on(self) -> bool:
        """Not for the operations that hooks run themselves."""
        return not self._is_busy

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
        self, rate: float, size: int, shape: tuple[int, ...], values: Callable[[], Array]
    ) -> HeldDropout | None:
        dropout = Dropout(shape, self.call, self.lines, rate, size, values)
        return self._first_answer([partial(hook.dropout, dropout) for hook in self.hooks])

    def held_draw(self, shape: tuple[int, ...]) -> Array | float | None:
        draw = Draw(shape, self.call, self.lines)
        return self._first_answer([partial(hook.draw, draw) for hook in self.hooks])

    def _first_answer(self, questions: Sequence[Callable[[], Result | None]]) -> Result | None:
        answers = [self.unseen(ask) for ask in questions]  # Each hook must hear of it.
        return next((answer for answer in answers if answer is not None), None)

    def unseen(self, work: Callable[[], Result], raised: Sequence[Exception] = ()) -> Result:
        before, self._is_busy = self._is_busy, True
        try:
            return work()
        except Exception as error:
            if any(error is each for each in raised):
                raise
            raise_any_interrupt(error)
            raise HookFailure from error
        finally:
            self._is_busy = before
