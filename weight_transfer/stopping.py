"""Ending a command on a signal, with nothing left half done.

The handler tidies up and ends the process itself. An exception would not do: libraries swallow
KeyboardInterrupt, and so does Python when it lands in a finalizer.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_pending: list[Callable[[], object]] = []


@contextmanager
def always(tidy: Callable[[], object]) -> Iterator[None]:
    """A `finally` that runs on a signal too. `tidy` must bear being run twice."""
    _pending.append(tidy)
    try:
        yield
    finally:
        try:
            tidy()
        finally:
            _pending.remove(tidy)


class _Stop:
    def __init__(self, screen: int) -> None:
        self.screen = screen

    def __call__(self, number: int, frame: object) -> None:
        ignore_signals()
        for tidy in reversed(_pending):
            with suppress(Exception):
                tidy()
        with suppress(OSError):  # After SIGHUP there may be no terminal.
            line = f"stopped by {signal.Signals(number).name}; nothing was written\n"
            os.write(self.screen, line.encode())
        os._exit(128 + number)


@contextmanager
def stopping_on_signals(is_whole_process: bool) -> Iterator[None]:
    """A whole process ignores signals after the block, while the frameworks shut down."""
    stop = _Stop(os.dup(2))
    # What is ignored, as under nohup, stays so.
    before = {each: old for each, old in _handlers().items() if old not in (signal.SIG_IGN, None)}
    for each in before:
        signal.signal(each, stop)
    try:
        yield
    finally:
        for each, old in before.items():
            signal.signal(each, signal.SIG_IGN if is_whole_process else old)
        os.close(stop.screen)


def ignore_signals() -> None:
    """From here a command runs to its end, so that its status tells whether it wrote."""
    for each, handler in _handlers().items():
        if isinstance(handler, _Stop):
            signal.signal(each, signal.SIG_IGN)


def _handlers() -> dict[signal.Signals, "signal._HANDLER"]:
    """Those that this thread may replace."""
    is_main = threading.current_thread() is threading.main_thread()
    return {each: signal.getsignal(each) for each in _SIGNALS} if is_main else {}
