"""The command line: its commands and its exit statuses."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack

import typer

from layerparity.commands.check import check
from layerparity.commands.convert import convert
from layerparity.commands.inspect import inspect
from layerparity.commands.loading import TargetError
from layerparity.commands.presets import presets
from layerparity.commands.record import record
from layerparity.commands.refresh import refresh
from layerparity.commands.screen import BAD_INPUT, frameworks_silenced
from layerparity.commands.translate import translate
from layerparity.report import EXIT_STATUS
from layerparity.views.text import printable
from weight_transfer.stopping import stopping_on_signals, temporary_files_gathered


class _Finished(Exception):
    """Carries a command's status past typer, whose own failures exit with 1, "not equal"."""


def _exit_with(status: int) -> None:
    raise _Finished(status)


app = typer.Typer(
    help="Check a port between TensorFlow and PyTorch, translate a model, or convert a front end."
    "\n\nExit status: 0 equal or done, 1 not equal, 2 could not run.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    result_callback=_exit_with,
    rich_markup_mode=None,
)
# These need the real stderr, and silence the frameworks in their workers.
for in_workers in (check, translate, refresh, record):
    app.command()(in_workers)
for command in (convert, inspect, presets):
    app.command()(frameworks_silenced()(command))


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with ExitStack() as undo:
            undo.enter_context(stopping_on_signals(is_whole_process=arguments is None))
            if arguments is None:  # A program that calls us keeps its own temporary files.
                undo.enter_context(temporary_files_gathered())
            app(arguments, prog_name="layerparity")
    except _Finished as finished:
        return finished.args[0]
    except SystemExit as early:  # typer's: users' code runs only in workers.
        if early.code == 0:  # --help
            return 0
    except BAD_INPUT as error:
        lines = error.lines if isinstance(error, TargetError) else [error]
        print("error:", "\n".join(map(printable, lines)), file=sys.stderr)
    except Exception:  # Python's own status for this would be 1, which means "not equal".
        traceback.print_exc()
    return EXIT_STATUS["could not run"]
