"""What the user's running code shows: its line, its names, and whether it only checks its input."""

import ast
import linecache
import re
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from parity_core import source_lines
from parity_core.source_lines import is_users, is_users_file

# A framework's own composite layers are translated as the user's are. These folders hold them.
_LAYERS = ("/torch/nn/modules/", "keras/src/layers/")
# These only pass calls on.
_BASES = ("module.py", "layer.py")
_POSITIONS: dict[tuple[str, int, bytes], list[int]] = {}


def running_frames(outside: FrameType | None) -> list[FrameType]:
    """Those of model code, from the innermost out to `outside`."""
    return source_lines.running_frames(_is_model_code, until=outside)


def _is_model_code(code: CodeType) -> bool:
    return _is_a_models_file(code.co_filename)  # Hashing the code itself would be slow.


@lru_cache(maxsize=4096)
def _is_a_models_file(file: str) -> bool:
    path = Path(file)
    is_a_layer = any(folder in path.as_posix() for folder in _LAYERS) and path.name not in _BASES
    return is_a_layer or is_users_file(file)


def line_of(frames: list[FrameType]) -> str:
    frame = next((f for f in frames if is_users(f.f_code)), frames[0] if frames else None)
    return source_lines.line_of(frame) if frame else ""


def calls_of(frames: list[FrameType]) -> tuple[Any, ...]:
    """Where each frame stands, to the column. Which instruction makes a call may change as Python
    speeds it up, but its columns do not."""
    return tuple(_positions_of(frame.f_code)[frame.f_lasti // 2] for frame in frames)


def _positions_of(code: CodeType) -> list[int]:
    """One for each instruction."""
    if (key := (code.co_filename, code.co_firstlineno, code.co_linetable)) not in _POSITIONS:
        _POSITIONS[key] = [hash((code.co_filename, each)) for each in code.co_positions()]
    return _POSITIONS[key]


def names_of(frames: list[FrameType], wanted: set[int]) -> dict[int, list[str]]:
    """By object id. Names on the running line come first. A helper's parameters are left out."""
    found: dict[int, list[str]] = {}
    for depth, frame in enumerate(reversed(frames)):
        if (code := frame.f_code).co_qualname == "Sequential.forward":
            continue  # It calls every value "input".
        skipped = code.co_varnames[: code.co_argcount] if depth else ()
        own = [
            (n, id(v)) for n, v in frame.f_locals.items() if id(v) in wanted and n not in skipped
        ]
        words = (
            re.findall(r"\w+", linecache.getline(code.co_filename, frame.f_lineno)) if own else []
        )
        for name, key in sorted(own, key=lambda each: -_last_place(words, each[0])):
            if name.strip("_"):
                found.setdefault(key, []).append(name)
    return found


def _last_place(words: list[str], name: str) -> int:
    return max((index for index, word in enumerate(words) if word == name), default=-1)


def only_checks(frames: list[FrameType]) -> bool:
    """Whether the running line is an `assert`, or the test of an `if` that only raises."""
    return bool(frames) and frames[0].f_lineno in _checking_lines(frames[0].f_code.co_filename)


@lru_cache(maxsize=256)
def _checking_lines(file: str) -> set[int]:
    lines = set[int]()
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        raises = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        if isinstance(node, ast.Assert | ast.If) and (raises or isinstance(node, ast.Assert)):
            lines.update(range(node.lineno, (node.test.end_lineno or node.lineno) + 1))
    return lines
