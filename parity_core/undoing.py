"""Changing something for a while, and putting it back whatever happens.

A check patches the frameworks and switches models' modes. A `finally` alone cannot promise to undo
that: Ctrl-C may land just before the block is entered, or in the middle of its clean-up. So each
change is written in a journal before it is made, and struck out only once it has been undone.
Whatever an interrupt leaves in the journal is undone by the next block further out, and last by
`exclusive`. Every undo must therefore bear being run twice, or with no change made.

Patches act only in the thread that made them, so that other threads' models run as they always do.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from parity_core.interrupts import interrupts_kept_out_of_tensorflow

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ONE_AT_A_TIME = threading.RLock()
_ABSENT = object()


class _Journal(threading.local):
    def __init__(self) -> None:
        self.undos: list[Callable[[], object]] = []


_journal = _Journal()


def exclusive(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a public function that runs models. Calls from several threads take turns, since they
    patch the same classes and may share a model."""

    @wraps(function)
    def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with _ONE_AT_A_TIME, interrupts_kept_out_of_tensorflow():
            depth = len(_journal.undos)
            try:
                return function(*args, **kwargs)
            finally:
                _undo_down_to(depth)

    return guarded


@contextmanager
def undone_by(undo: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """Call `undo(*arguments)` after the block. Make the change inside the block."""
    undos, entry = _journal.undos, partial(undo, *arguments)
    depth = len(undos)
    undos.append(entry)
    try:
        yield
    finally:
        # A block that an interrupt cut off gets here late, when it is collected.
        is_pending = undos is _journal.undos and entry in undos[depth : depth + 1]
        if is_pending:
            _undo_down_to(depth)


def _undo_down_to(depth: int) -> None:
    undos = _journal.undos
    while len(undos) > depth:
        try:
            undos[-1]()
        except Exception:  # Trying again would not help, but the rest must still be undone.
            undos.pop()
            _undo_down_to(depth)
            raise
        undos.pop()


@contextmanager
def attribute_set(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Shadow an attribute for a while, unseen by either framework's attribute tracking."""
    table = vars(owner)
    with undone_by(_put_back, table, name, table.get(name, _ABSENT)):
        table[name] = value
        yield


def _put_back(table: dict[str, Any], name: str, before: Any) -> None:
    if before is _ABSENT:
        table.pop(name, None)
    else:
        table[name] = before


@contextmanager
def replaced(
    owner: Any, name: str, wrap: Callable[[Any], Any], unless: Callable[[], bool] | None = None
) -> Iterator[None]:
    """In this thread, have `wrap(original)` stand for a class's or module's own function.

    `unless` is asked before anything else, which keeps the patch out of a compiler's sight.
    """
    original = vars(owner)[name]
    wrapped, thread = wrap(original), threading.get_ident()

    def either(*args: Any, **kwargs: Any) -> Any:
        if (unless is not None and unless()) or threading.get_ident() != thread:
            return original(*args, **kwargs)
        return wrapped(*args, **kwargs)

    with undone_by(setattr, owner, name, original):
        setattr(owner, name, either)
        yield


@contextmanager
def setting_changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    """In this thread, have a library read `value` for one of its global settings."""
    setting = _ByThread(value, vars(owner)[name])
    with undone_by(setting.end), attribute_set(owner, name, setting):
        yield


class _ByThread:
    """Passes for one value in the thread that made it, and for another everywhere else."""

    def __init__(self, here: Any, elsewhere: Any) -> None:
        self._here, self._elsewhere, self._thread = here, elsewhere, threading.get_ident()

    def end(self) -> None:
        """Another thread may have saved this object, to restore the setting with it later."""
        self._here = self._elsewhere

    def _value(self) -> Any:
        return self._here if threading.get_ident() == self._thread else self._elsewhere

    def __bool__(self) -> bool:
        return bool(self._value())

    def __or__(self, other: Any) -> Any:
        return self._value() | other

    def __and__(self, other: Any) -> Any:
        return self._value() & other

    __ror__, __rand__ = __or__, __and__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value(), name)
