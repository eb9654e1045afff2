"""Running what `path/file.py:name` or `package.module:name` names, in a process of its own.

There, users' code cannot choose the command's exit status, nor meet another target's modules.
"""

import importlib
import multiprocessing
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from layerparity.commands.screen import BAD_INPUT, frameworks_silenced
from layerparity.views.text import printable
from layerparity.workers import Result, WorkerDied, in_workers
from parity_core.backends.loaded import framework_of
from parity_core.errors import summary_of

_OUR_PACKAGES = ("layerparity", "parity_core", "weight_transfer", "importlib")


class TargetError(ValueError):
    """`trace` is a traceback that is safe to print, or empty."""

    trace = ""


def is_target(word: str) -> bool:
    return ":" in word or word.endswith(".py")


def with_target(target: str, use: Callable[[Any], Result]) -> Result:
    """`use(value)`, where a function stands for what it returns. `use` and its result must pickle.

    Every way of failing is a `TargetError`.
    """
    place, _, name = target.rpartition(":")
    if not (place and name.isidentifier()):
        raise TargetError(
            f"{target} names nothing; write it as path/to/file.py:name or package.module:name"
        )
    is_module = not place.endswith(".py") and all(map(str.isidentifier, place.split(".")))
    if not (is_module or Path(place).is_file()):
        raise TargetError(f"{place}: no such file; check the path")
    try:
        (result,) = in_workers([partial(_run, place, name, use)])
    except WorkerDied as death:
        raise TargetError(f"{target}: {death}") from None
    return result


def _run(place: str, name: str, use: Callable[[Any], Result]) -> Result:
    _become_a_script(place)
    is_loaded = False
    with frameworks_silenced():
        try:
            value = _value(place, name)
            is_loaded = True
            return use(value)
        except TargetError:
            raise
        except BaseException as error:
            if is_loaded and isinstance(error, BAD_INPUT):
                raise TargetError(str(error)) from None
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


def _value(place: str, name: str) -> Any:
    if Path(place).is_file():
        sys.path.append(str(Path.cwd()))
        module = _from_file(Path(place).resolve())
    else:
        sys.path.insert(0, str(Path.cwd()))
        module = _imported(place)
    if not hasattr(module, name):
        raise TargetError(f"{name} is not defined in {place}; check the name")
    value = getattr(module, name)
    return value() if callable(value) and framework_of(value) is None else value


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # Something that the module imports.
        raise TargetError(
            f"{name}: no such module; install it, or run this from the folder that holds it"
        ) from None


def _from_file(file: Path) -> ModuleType:
    root = _import_root(file)
    sys.path.insert(0, str(root))
    parts = file.relative_to(root).with_suffix("").parts
    if root != file.parent and file.suffix == ".py" and "." not in "".join(parts):
        # Last, because a package may well have a torch.py or a keras.py.
        sys.path.append(str(file.parent))
        return _imported(".".join(parts).removesuffix(".__init__"))
    sys.path.insert(0, str(file.parent))
    module = ModuleType("__target__" if file.stem in sys.modules else file.stem)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _import_root(file: Path) -> Path:
    """The folder from which `python -m` would run the file."""
    # A package needs no __init__.py, so the file's relative imports count as well.
    dots = re.findall(rb"^\s*from +(\.+)[\w. ]*\bimport\b", file.read_bytes(), re.MULTILINE)
    root = file.parents[min(max(map(len, dots), default=0), len(file.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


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
