"""Progress on stderr: one line that changes on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from layerparity.results import PropertyResult
from parity_core.undoing import undone_by
from weight_transfer.stopping import always

# Seconds before a check shows progress, and between two lines of it in a log.
PATIENCE, LOG_INTERVAL = 3, 15
# Seconds between two looks at the stage that is running.
TICK = 0.5


class _Line:
    """It stays silent at first, so that quick work shows nothing."""

    def __init__(self) -> None:
        self._due, self._shown = time.monotonic() + PATIENCE, ""

    def show(self, text: str) -> None:
        if time.monotonic() < self._due:
            return
        line = f"layerparity: {text}"
        if sys.stderr.isatty():
            self._shown = f"\r{line}".ljust(len(self._shown))
            print(self._shown, end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)
            self._due = time.monotonic() + LOG_INTERVAL

    def hasten(self) -> None:
        self._due = min(self._due, time.monotonic() + PATIENCE)

    def clear(self) -> None:
        if self._shown:
            print("\r".ljust(len(self._shown)), end="\r", file=sys.stderr, flush=True)


class _Stages(threading.Thread):
    """A thread of its own, since a stage may be one long call into a framework."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.line, self.is_over = _Line(), threading.Event()
        self.stage = self.detail = ""

    def begin(self, stage: str) -> None:
        self.stage, self.detail = stage, ""
        self.line.hasten()

    def run(self) -> None:
        start = time.monotonic()
        while not self.is_over.wait(TICK):
            with suppress(OSError, ValueError):  # Nobody is left to read it.
                self.line.show(f"{self.stage}{self.detail} ({time.monotonic() - start:.0f} s)")


_stages: ContextVar[_Stages | None] = ContextVar("stages", default=None)


@contextmanager
def stage_progress() -> Iterator[Callable[[str], None]]:
    """It gives a function that names the stage which begins. A check within adds its cases."""
    stages = _Stages()
    with undone_by(_end, stages):
        _stages.set(stages)
        stages.start()
        yield stages.begin


def _end(stages: _Stages) -> None:
    _stages.set(None)
    stages.is_over.set()
    if stages.is_alive():
        stages.join()
    stages.line.clear()


@contextmanager
def case_progress(total: int) -> Iterator[Callable[[int], None]]:
    line, stages = _Line(), _stages.get()

    def show(done: int) -> None:
        text = f"case {done} of {max(done, total)}"
        if stages:
            stages.detail = f", {text} done"
        else:
            line.show(text)

    try:
        yield show
    finally:
        line.clear()
        if stages:
            stages.detail = ""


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
