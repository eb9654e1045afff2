"""The suite's progress on stderr: a bar on a terminal, and a line for each round in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from layerparity.report import PropertyResult
from weight_transfer.stopping import always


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
