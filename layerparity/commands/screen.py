"""What reaches stderr: one line for bad input, and none of the frameworks' logs."""

import faulthandler
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr

from parity_core.errors import WrongBackend

# These carry their remedy. Any other error is a bug, and keeps its traceback.
BAD_INPUT = (ValueError, TypeError, OSError, ImportError, WrongBackend)


@contextmanager
def frameworks_silenced() -> Iterator[None]:
    """TensorFlow's C++ always logs to descriptor 2, so Python's output moves to a copy of it."""
    with ExitStack() as undo:
        screen = undo.enter_context(os.fdopen(os.dup(2), "w", 1, errors="backslashreplace"))
        undo.callback(os.dup2, screen.fileno(), 2)
        os.dup2(undo.enter_context(open(os.devnull, "w")).fileno(), 2)  # noqa: PTH123
        if sys.stderr is sys.__stderr__:
            undo.enter_context(redirect_stderr(screen))
            faulthandler.enable(screen)
            undo.callback(faulthandler.disable)
        logging.disable(logging.WARNING)
        undo.callback(logging.disable, logging.NOTSET)
        yield
