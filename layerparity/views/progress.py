"""Progress on stderr: one line that changes on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from layerparity.results import PropertyResult
from weight_transfer.stopping import always

# Seconds before a check shows progress, and between two lines of it in a log.
PATIENCE, LOG_INTERVAL = 3, 15


@contextmanager
def case_progress(total: int) -> Iterator[Callable[[int], None]]:
    due, shown = time.monotonic() + PATIENCE, ""

    def show(done: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            line = f"layerparity: case {done} of {max(done, total)}"
            if sys.stderr.isatty():
                print(shown := f"\r{line}", end="", file=sys.stderr, flush=True)
            else:
                print(line, file=sys.stderr, flush=True)
                due = time.monotonic() + LOG_INTERVAL

    try:
        yield show
    finally:
        if shown:
            print("\r".ljust(len(shown)), end="\r", file=sys.stderr, flush=True)


@contextmanager
def shown_progress() -> Iterator[Callable[[PropertyResult, float], None]]:
    if not sys.stderr.isatty():
        seen = set()

        def log(result: PropertyResult, done: float) -> None:
            if done not in seen:
                seen.add(done)
                print(f"{done:4.0%}  checking {result.preset}", file=sys.stderr, flush=True)

        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), BarColumn(), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=Console(file=sys.stderr), transient=True)
    with always(bar.stop):  # It hides the cursor.
        bar.start()
        task = bar.add_task("loading TensorFlow and PyTorch", total=1)
        yield lambda result, done: bar.update(
            task, completed=done, description=f"{result.preset}: {result.property}"
        )
