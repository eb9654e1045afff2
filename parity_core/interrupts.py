"""Ctrl-C while TensorFlow's Python is running.

There it may be swallowed, turned into another error, or abort the whole process if C++ has called
that Python. So it is held back, and sent again every few milliseconds until it lands elsewhere.
"""

import _thread
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SECONDS_BETWEEN_TRIES = 0.002
# After this long it is raised wherever it lands, so that nothing is beyond stopping.
MOST_SECONDS = 2
# TensorFlow's Python may be in a helper of the standard library or of NumPy, this many calls deep.
_HELPER_DEPTH = 3


@contextmanager
def interrupts_kept_out_of_tensorflow() -> Iterator[None]:
    """For every signal that raises KeyboardInterrupt. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.default_int_handler
    numbers = [each for each in signal.Signals if signal.getsignal(each) is usual]
    holder = _Holder(numbers)
    try:
        for number in numbers:
            signal.signal(number, holder)
        yield
    finally:
        holder.end()
    if holder.held_since is not None:
        raise KeyboardInterrupt


class _Holder:
    def __init__(self, numbers: list[signal.Signals]) -> None:
        self.numbers = numbers
        self.held_since: float | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        self.held_since = self.held_since or now
        if _is_in_tensorflow(frame) and now - self.held_since < MOST_SECONDS:
            _thread.start_new_thread(self._send_again, (number,))
            return
        self.end()
        self.held_since = None
        raise KeyboardInterrupt

    def end(self) -> None:
        for number in self.numbers:
            if signal.getsignal(number) is self:
                signal.signal(number, signal.default_int_handler)

    def _send_again(self, number: int) -> None:
        time.sleep(SECONDS_BETWEEN_TRIES)
        if signal.getsignal(number) is self:
            _thread.interrupt_main(signal.Signals(number))


def _is_in_tensorflow(frame: FrameType | None) -> bool:
    for _ in range(_HELPER_DEPTH):
        if frame is None:
            return False
        if frame.f_globals.get("__name__", "").startswith("tensorflow."):
            return True
        frame = frame.f_back
    return False
