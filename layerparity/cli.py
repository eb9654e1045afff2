"""The command line: its commands, its exit statuses, and keeping the frameworks' logs off it."""

import faulthandler
import logging
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr

import typer

from layerparity.commands.check import check
from layerparity.commands.convert import convert
from layerparity.commands.inspect import inspect
from layerparity.commands.presets import presets
from layerparity.report import EXIT_STATUS
from layerparity.views.text import printable
from weight_transfer.running.inventory import WrongBackend


def _exit_with(status: int) -> None:
    raise typer.Exit(status)


app = typer.Typer(
    help="Check that TensorFlow and PyTorch agree, and convert Conformer front ends between them."
    "\n\nExit status: 0 equal or done, 1 not equal, 2 could not run.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    result_callback=_exit_with,
    rich_markup_mode=None,
)
for command in (check, convert, inspect, presets):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with _frameworks_silenced():
            app(arguments, prog_name="layerparity")
    except SystemExit as done:
        return int(done.code or 0)
    except (ValueError, TypeError, OSError, ImportError, WrongBackend) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
    except Exception:  # Python's own status for this would be 1, which means "not equal".
        traceback.print_exc()
    return EXIT_STATUS["could not run"]


@contextmanager
def _frameworks_silenced() -> Iterator[None]:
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
