"""Running jobs in new processes that retire, and noticing when one dies.

ProcessPoolExecutor hangs where it should replace a retired worker (CPython gh-115634).
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from weight_transfer.stopping import always

Result = TypeVar("Result")

# Time to shut down, after which a thread that a job left running is not waited for.
GRACE_SECONDS = 10


class WorkerDied(ChildProcessError):
    pass


def in_workers(
    jobs: Sequence[Callable[[], Result]], count: int = 1, jobs_each: int = 1
) -> Iterator[Result]:
    """Each job's result, in order, from up to `count` processes that retire after `jobs_each`."""
    waiting = deque(enumerate(jobs))
    workers: list[_Worker] = []
    results: dict[int, Result] = {}

    def kill_all() -> None:
        for worker in workers:
            worker.kill()

    with always(kill_all):
        for index in range(len(jobs)):
            while index not in results:
                while waiting and len(workers) < count:
                    workers.append(_Worker())
                    workers[-1].give(*waiting.popleft())
                # A dead worker's own children may hold its pipe open, so look up now and then.
                wait([worker.pipe for worker in workers], timeout=1)
                for worker in [each for each in workers if each.has_news()]:
                    results[worker.index] = worker.result()
                    if waiting and worker.given < jobs_each:
                        worker.give(*waiting.popleft())
                    else:
                        worker.retire()
                        workers.remove(worker)
            yield results.pop(index)


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        self.index = self.given = 0
        with theirs:
            self.process.start()

    def give(self, index: int, job: Callable[[], object]) -> None:
        self.index, self.given = index, self.given + 1
        with suppress(ConnectionError):  # `result` will say how it died.
            self.pipe.send(job)

    def has_news(self) -> bool:
        return not self.process.is_alive() or bool(wait([self.pipe], 0))

    def result(self) -> Any:
        result, error = None, None
        try:
            if not self.pipe.poll():
                raise EOFError
            result, error = self.pipe.recv()
        except (EOFError, OSError):
            self.retire()
            error = WorkerDied(_how_it_ended(self.process.exitcode or 0))
        if error is not None:
            raise error
        return result

    def retire(self) -> None:
        self.pipe.close()
        if self.process.is_alive():
            self.process.join(GRACE_SECONDS)
        self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return (
            f"a worker process exited with status {status} before it finished; "
            "look for a call that ends the process, such as os._exit"
        )
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    remedy = (
        "if memory ran out, free some" if name == "SIGKILL" else "run it again to see if it recurs"
    )
    return f"a worker process was killed by {name} before it finished; {remedy}"


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches the parent too. That ends this process, and first finds its children by it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, frame: None)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError):
        while True:
            pipe.send(_outcome(pipe.recv()))


def _outcome(job: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return job(), None
    except Exception as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")  # Pickling drops the frames.
        return None, error
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
