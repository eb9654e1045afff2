"""Running what `path/file.py:name` or `package.module:name` names, in a process of its own.

There, users' code cannot choose the command's exit status, nor meet another target's modules.
"""

import multiprocessing
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from layerparity.commands.loading import TargetError, place_and_name, value_of
from layerparity.commands.screen import BAD_INPUT, frameworks_silenced
from layerparity.translation.ir.program import TranslationError
from layerparity.views.text import printable
from layerparity.workers import Result, WorkerDied, in_workers
from parity_core.errors import summary_of

_OUR_PACKAGES = ("layerparity", "parity_core", "weight_transfer", "importlib")


def is_target(word: str) -> bool:
    return ":" in word or word.endswith(".py")


def with_target(target: str, use: Callable[[Any], Result], verbose: bool = False) -> Result:
    """`use(value)`, where a function stands for what it returns. `use` and its result must pickle.

    Every way of failing is a `TargetError`.
    """
    place, name = place_and_name(target)
    try:
        (result,) = in_workers([partial(_run, place, name, use, verbose)])
    except WorkerDied as death:
        raise TargetError(f"{target}: {death}") from None
    return result


def _run(place: str, name: str, use: Callable[[Any], Result], verbose: bool) -> Result:
    _become_a_script(place)
    is_loaded = False
    with frameworks_silenced(verbose):
        try:
            value = value_of(place, name)
            is_loaded = True
            return use(value)
        except TargetError:
            raise
        except BaseException as error:
            if is_loaded and isinstance(error, BAD_INPUT):
                failure = TargetError(str(error))
                failure.is_a_list = isinstance(error, TranslationError)
                raise failure from None
            remedy = "remove the call that exits" if isinstance(error, SystemExit) else "mend it"
            said = summary_of(error).removesuffix(": ")
            failure = TargetError(f"{place}:{name} raised {said}{_users_line(error)}; {remedy}")
            # Once it has loaded, any other error may be ours, and then our frames matter.
            failure.trace = _trace(error, is_whole=is_loaded and isinstance(error, Exception))
            raise failure from None


def _become_a_script(place: str) -> None:
    """Undo what a worker inherits or loses: arguments, the start method, stdin for a debugger."""
    sys.argv = [place]
    multiprocessing.set_start_method(None, force=True)
    with suppress(OSError):
        sys.stdin = os.fdopen(0, closefd=False)


def _users_line(error: BaseException) -> str:
    """The last one that lies in no installed library."""
    libraries = ("<", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    lines = [
        f" at {frame.f_code.co_filename}:{number}"
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not (_is_ours(frame) or frame.f_code.co_filename.startswith(libraries))
    ]
    return lines[-1] if lines else ""


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _OUR_PACKAGES


def _trace(error: BaseException, is_whole: bool) -> str:
    """From the first frame that is the user's."""
    frames = error.__traceback__
    while frames and not is_whole and _is_ours(frames.tb_frame):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return "\n".join(map(printable, text.split("\n")))
