"""What reaches stderr: one line for bad input, no logs of the frameworks, and ours on request."""

import faulthandler
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Annotated

from typer import Option

from layerparity.views.text import printable
from parity_core.errors import WrongBackend

# These carry their remedy. Any other error is a bug, and keeps its traceback.
BAD_INPUT = (ValueError, TypeError, OSError, ImportError, WrongBackend)
OUR_LOGGERS = ("layerparity", "parity_core", "weight_transfer")

Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Show each guess and each excuse on stderr.")
]


@contextmanager
def frameworks_silenced(verbose: bool = False) -> Iterator[None]:
    """TensorFlow's C++ always logs to descriptor 2, so Python's output moves to a copy of it.

    Python's logging can be switched off only as a whole. So with `verbose`, which shows our own
    records, the warnings that the frameworks log in Python come through as well.
    """
    with ExitStack() as undo:
        screen = undo.enter_context(os.fdopen(os.dup(2), "w", 1, errors="backslashreplace"))
        undo.callback(os.dup2, screen.fileno(), 2)
        os.dup2(undo.enter_context(open(os.devnull, "w")).fileno(), 2)  # noqa: PTH123
        if sys.stderr is sys.__stderr__:
            undo.enter_context(redirect_stderr(screen))
            faulthandler.enable(screen)
            undo.callback(faulthandler.disable)
        if verbose:
            for name in OUR_LOGGERS:
                undo.enter_context(_shown(logging.getLogger(name)))
        else:
            logging.disable(logging.WARNING)
            undo.callback(logging.disable, logging.NOTSET)
        yield


class _PrintableFormatter(logging.Formatter):
    """A record holds names and errors from users' models, which must not steer the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{record.name}: {record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n".join(map(printable, lines))


@contextmanager
def _shown(logger: logging.Logger) -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PrintableFormatter())
    level, propagates = logger.level, logger.propagate
    try:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False  # A handler of the user's would show each record again, raw.
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates
