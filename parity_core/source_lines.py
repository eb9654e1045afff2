"""Which line of the user's own code an operation comes from."""

import ast
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from types import CodeType, FrameType
from typing import NamedTuple

_OURS = str(Path(__file__).parent)
_OUR_CALLERS = tuple(str(Path(_OURS).with_name(n)) for n in ("layerparity", "weight_transfer"))
_FRAMEWORKS = {"torch", "tensorflow", "keras", "tf_keras", "numpy", "einops", "optree", "wrapt"}
_INSTALLED = frozenset(("site-packages", "dist-packages"))
_STANDARD = sysconfig.get_path("stdlib")


class Span(NamedTuple):
    """Where an expression stands in its file, as `ast` counts lines and columns."""

    line: int | None
    end_line: int | None
    column: int | None
    end_column: int | None


def is_users(code: CodeType) -> bool:
    return is_users_file(code.co_filename)


@lru_cache(maxsize=4096)
def is_users_file(file: str) -> bool:
    """Model libraries such as transformers count as the user's: the model's code is there."""
    parts = PurePath(file).parts
    for folder in _INSTALLED:
        if folder in parts[:-1]:
            package = parts[parts.index(folder) + 1]
            return package not in _FRAMEWORKS and not _is_ours(file)
    return not (file.startswith((_STANDARD, "<frozen", "<eval_with_key>")) or _is_ours(file))


def is_in_the_project(file: str) -> bool:
    """Whether it is the user's and no installed library's."""
    return is_users_file(file) and _INSTALLED.isdisjoint(PurePath(file).parts)


def _is_ours(file: str) -> bool:
    return any(PurePath(file).is_relative_to(folder) for folder in (_OURS, *_OUR_CALLERS))


def current_lines(outermost: CodeType) -> tuple[str, ...]:
    """The user's lines now running, innermost first, as far out as the function `outermost`."""
    return tuple(map(line_of, users_frames(outermost)))


def users_frames(outermost: CodeType) -> list[FrameType]:
    frames: list[FrameType] = []
    for frame in running_frames(is_users, until=outermost):
        if frames and _is_a_library_helper(frames[-1].f_code, frame.f_code):
            frames.pop()
        frames.append(frame)
    return frames


def running_frames(
    is_wanted: Callable[[CodeType], bool], until: FrameType | CodeType | None
) -> list[FrameType]:
    """From the innermost out to a frame, or to the nearest one of some code."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame is not until and frame.f_code is not until:
        if is_wanted(frame.f_code):
            frames.append(frame)
        frame = frame.f_back
    return frames


def line_of(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def span_of(frame: FrameType) -> Span:
    """That of the expression which it is evaluating."""
    return _span_at(frame.f_code, frame.f_lasti)


@lru_cache(maxsize=4096)
def _span_at(code: CodeType, offset: int) -> Span:
    # There is one position for every two bytes of code.
    return Span(*next(islice(code.co_positions(), offset // 2, None)))


@lru_cache(maxsize=4096)
def _is_a_library_helper(code: CodeType, caller: CodeType) -> bool:
    """A function that an installed library shares among its models is like a framework's."""
    is_installed = not _INSTALLED.isdisjoint(PurePath(code.co_filename).parts)
    is_shared = code.co_filename != caller.co_filename and code.co_varnames[:1] != ("self",)
    return is_installed and is_shared


def assignments_to(owner: object, attribute: str) -> Iterator[tuple[ast.expr, str, int]]:
    """What its constructors assign to an attribute, each with the file and the lines before."""
    for base in type(owner).__mro__:
        _, file, offset = _parsed(base)
        for statement in _assignments_in(base):
            if value := _assigned(statement, attribute):
                yield value, file, offset


def constructors_of(kind: type) -> list[ast.AST]:
    """Its own and its bases', as far as they are the user's."""
    return [_parsed(base)[0] for base in kind.__mro__]


def calls_within(tree: ast.AST, name: str) -> list[ast.Call]:
    """In the order in which they are written."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    named = (
        c for c in calls if name in (getattr(c.func, "attr", None), getattr(c.func, "id", None))
    )
    return sorted(named, key=lambda call: (call.lineno, call.col_offset))


@lru_cache(maxsize=256)
def _parsed(owner: type) -> tuple[ast.AST, str, int]:
    try:
        file = inspect.getfile(owner.__init__)  # type: ignore[misc]
        lines, first = inspect.getsourcelines(owner.__init__)  # type: ignore[misc]
        if is_users_file(file):
            return ast.parse(textwrap.dedent("".join(lines))), file, first - 1
    except (OSError, TypeError, SyntaxError):  # Built in, or typed at a prompt.
        pass
    return ast.Pass(), "", 0


@lru_cache(maxsize=256)
def _assignments_in(owner: type) -> list[ast.Assign]:
    return [node for node in ast.walk(_parsed(owner)[0]) if isinstance(node, ast.Assign)]


def _assigned(statement: ast.Assign, attribute: str) -> ast.expr | None:
    for target in statement.targets:
        for position, each in enumerate(getattr(target, "elts", [target])):
            if isinstance(each, ast.Attribute) and each.attr == attribute:
                is_unpacked = each is not target and isinstance(statement.value, ast.Tuple)
                return statement.value.elts[position] if is_unpacked else statement.value  # type: ignore[attr-defined]
    return None
