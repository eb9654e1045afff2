"""Running the models that a command names, in a process of its own.

There, users' code cannot choose the command's exit status, nor meet another target's modules.
"""

import multiprocessing
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from layerparity.commands.loading import TargetError, place_and_name, value_of
from layerparity.commands.screen import BAD_INPUT, frameworks_silenced
from layerparity.translation.folder import is_a_translation
from layerparity.translation.ir.program import TranslationError
from layerparity.translation.loading import port_in
from layerparity.views.text import printable
from layerparity.workers import Result, WorkerDied, in_workers
from parity_core.errors import summary_of

_OUR_PACKAGES = ("layerparity", "parity_core", "weight_transfer", "importlib")


def is_target(word: str) -> bool:
    """Whether it names Python of the user's. A path that exists may have a colon too."""
    return word.endswith(".py") or (":" in word and not os.path.lexists(word))


def with_models(words: Sequence[str], use: Callable[..., Result], verbose: bool = False) -> Result:
    """`use(*values)`, which must pickle, as must its result. A target stands for what it names or
    returns, and a translation's folder for its port. Any other word is a path or a hub name.

    Every way of failing is a `TargetError`.
    """
    for word in filter(is_target, words):
        place_and_name(word)
    try:
        (result,) = in_workers([partial(_run, words, use, verbose)])
    except WorkerDied as death:
        raise TargetError(f"{' '.join(words)}: {death}") from None
    return result


def _value_of(word: str) -> Any:
    if is_target(word):
        return value_of(*place_and_name(word))
    if not is_a_translation(folder := Path(word).expanduser()):
        return word
    try:
        return port_in(folder)
    except ValueError as error:
        raise TargetError(str(error)) from None


def _run(words: Sequence[str], use: Callable[..., Result], verbose: bool) -> Result:
    word = words[0]
    _become_a_script(word.rpartition(":")[0] or word)
    is_loaded = False
    with frameworks_silenced(verbose):
        try:
            values = []
            for word in words:
                values.append(_value_of(word))
            is_loaded, word = True, " ".join(words)
            return use(*values)
        except TargetError:
            raise
        except BaseException as error:
            if is_loaded and isinstance(error, BAD_INPUT):
                failure = TargetError(str(error))
                failure.is_a_list = isinstance(error, TranslationError)
                raise failure from None
            remedy = "remove the call that exits" if isinstance(error, SystemExit) else "mend it"
            said = summary_of(error).removesuffix(": ")
            failure = TargetError(f"{word} raised {said}{_users_line(error)}; {remedy}")
            # Once it has loaded, any other error may be ours, and then our frames matter.
            failure.trace = _trace(error, is_whole=is_loaded and isinstance(error, Exception))
            raise failure from None


def _become_a_script(place: str) -> None:
    """Undo what a worker inherits or loses: arguments, the start method, stdin for a debugger."""
    sys.argv = [place]
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not os.isatty(2))))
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
