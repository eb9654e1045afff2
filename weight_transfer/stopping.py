"""Ending a command on a signal, with nothing left half done.

The handler tidies up and ends the process itself. An exception would not do: libraries swallow
KeyboardInterrupt, and so does Python when it lands in a finalizer.
"""

import getpass
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SECONDS_TO_DIE = 2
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


@contextmanager
def temporary_files_gathered() -> Iterator[None]:
    """All that this process and its children make go into one folder, which always goes.

    A library removes its own only if it is left to finish. This is for a whole process.
    """
    usual = Path(tempfile.gettempdir())
    folder = usual / f"layerparity-{secrets.token_hex(6)}"
    with always(lambda: shutil.rmtree(folder, ignore_errors=True)):
        folder.mkdir(mode=0o700)
        # torch keeps what it has compiled among the temporary files, to use it again.
        with suppress(KeyError, OSError):  # A user may have no name.
            if (cache := usual / f"torchinductor_{getpass.getuser()}").is_dir():
                os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache))
        tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
        yield


def _kill_descendants() -> None:
    import psutil  # Only a command that is stopped pays for it.

    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(descendants, _SECONDS_TO_DIE)


class _Stop:
    def __init__(self, screen: int) -> None:
        self.screen = screen

    def __call__(self, number: int, frame: object) -> None:
        ignore_signals()
        # First, so that nothing writes to a folder while it is being removed.
        for tidy in (_kill_descendants, *reversed(_pending)):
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
