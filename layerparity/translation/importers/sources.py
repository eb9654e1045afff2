"""What the user's constructors call their sizes. It is only a hint, and may be missing.

A hint is arithmetic on the constructor's own parameters, or on the fields of its config.
"""

import ast
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any, TypeVar

from parity_core.backends.loaded import framework_of
from parity_core.source_lines import assignments_to, calls_within, constructors_of, is_users_file

Result = TypeVar("Result")

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Pow)
_FUNCTIONS = ("int", "float", "math.sqrt")
# From such a heading on, a docstring is about the original's constructor and tensors.
_SECTION = re.compile(
    r"^\s*(Args|Arguments|Parameters|Attributes|Examples?|:param)\b", re.MULTILINE
)


def _once_for_each_class(function: Callable[..., Result]) -> Callable[..., Result]:
    """For one that reads only the source of the modules that it is given."""
    known: dict[tuple[Any, ...], Result] = {}

    @wraps(function)
    def remembering(*given: Any) -> Result:
        key = tuple(type(each) if framework_of(each) else each for each in given)
        if key not in known:
            known[key] = function(*given)
        return known[key]

    return remembering


@_once_for_each_class
def parameters_of(module: Any) -> list[inspect.Parameter]:
    """Those of its constructor that have names."""
    found = list(inspect.signature(type(module).__init__).parameters.values())[1:]
    return [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


@_once_for_each_class
def of_attribute(owner: Any, attribute: str) -> str:
    """As "width // heads", for `self.size = width // heads`."""
    return next((_hint(value, owner) for value, _, _ in assignments_to(owner, attribute)), "")


def of_arguments(
    owner: Any, attribute: str, child: Any, place: int | None = None
) -> dict[str, str]:
    """With "4 * width" as the `out_features`, for `self.up = nn.Linear(width, 4 * width)`.
    `place` is the child's among those of its class in that attribute. torch's know it."""
    calls = _of_each_call(owner, attribute, child)
    if place is None:
        place = _place_among_its_like(owner, attribute, child) if calls[1:] else 0
    return dict(calls[place % len(calls)]) if calls else {}


@_once_for_each_class
def _of_each_call(owner: Any, attribute: str, child: Any) -> list[dict[str, str]]:
    """The class may also be a parameter of the constructor, as in `block_class(width)`."""

    def hints_of(call: ast.Call) -> dict[str, str]:
        given = dict(zip((each.name for each in parameters_of(child)), call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        return {name: _hint(each, owner) for name, each in given.items()}

    for value, _, _ in assignments_to(owner, attribute):
        for name in (type(child).__name__, *(each.name for each in parameters_of(owner))):
            if calls := calls_within(value, name):
                return list(map(hints_of, calls))
    return []


def _place_among_its_like(owner: Any, attribute: str, child: Any) -> int:
    holder: Any = getattr(owner, attribute, None)
    siblings = holder.modules() if hasattr(holder, "modules") else []
    alike = [each for each in siblings if type(each) is type(child)]
    return alike.index(child) if child in alike else 0


@_once_for_each_class
def of_shape(owner: Any, attribute: str, rank: int) -> list[str]:
    """As ["heads", "size"], for `self.bias = nn.Parameter(torch.zeros(heads, size))`."""
    for value, _, _ in assignments_to(owner, attribute):
        for node in reversed(list(ast.walk(value))):
            parts = getattr(node, "elts", None) or getattr(node, "args", None)
            if isinstance(parts, list) and len(parts) == rank:
                found = [_hint(each, owner) for each in parts]
                if all(found):
                    return found
    return [""] * rank


@_once_for_each_class
def of_count(owner: Any, attribute: str) -> str:
    """As "depth", for a list that is made over `range(depth)`."""
    ranges = (
        c for value, _, _ in assignments_to(owner, attribute) for c in calls_within(value, "range")
    )
    return next((_hint(call.args[0], owner) for call in ranges if len(call.args) == 1), "")


def docstring_of(kind: type) -> str:
    """The one in the user's own source, up to its list of arguments."""
    file = getattr(inspect.getmodule(kind), "__file__", None)
    written = _docstrings_in(file).get(kind.__name__) if file else None
    text = written if written is not None else inspect.cleandoc(vars(kind).get("__doc__") or "")
    return _SECTION.split(text)[0].strip() if not file or is_users_file(file) else ""


@lru_cache(maxsize=64)
def _docstrings_in(file: str) -> dict[str, str]:
    """A decorator may have added to a class's own."""
    top = ast.parse("".join(linecache.getlines(file))).body
    return {n.name: ast.get_docstring(n) or "" for n in top if isinstance(n, ast.ClassDef)}


def _hint(node: ast.expr, owner: Any) -> str:
    """Empty if the constructor also decides by one of its names, since a port would not."""
    kind: type = type(owner)
    found = _arithmetic(node, _definitions_in(kind))
    names = {each.id for each in ast.walk(found) if isinstance(each, ast.Name)} if found else set()
    return ast.unparse(found) if found and names.isdisjoint(_tested_in(kind)) else ""


def _arithmetic(node: ast.expr, defined: dict[str, ast.expr]) -> ast.expr | None:
    """None, unless it is plain arithmetic on names and numbers. `config.size` is `size`."""
    if (text := ast.unparse(node)) in defined:
        others = {name: each for name, each in defined.items() if name != text}
        return _arithmetic(defined[text], others)
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return ast.Name(name)
        case ast.Constant(int() | float()):
            return node
        case ast.Call(function, [argument], []) if ast.unparse(function) in _FUNCTIONS:
            return (inner := _arithmetic(argument, defined)) and ast.Call(function, [inner], [])
        case ast.UnaryOp(ast.USub() as op, operand):
            return (inner := _arithmetic(operand, defined)) and ast.UnaryOp(op, inner)
        case ast.BinOp(left, op, right) if isinstance(op, _OPERATORS):
            a, b = _arithmetic(left, defined), _arithmetic(right, defined)
            return a and b and ast.BinOp(a, op, b)
        case ast.BoolOp(ast.Or(), [_, fallback]):  # As in `size or width // heads`.
            return _arithmetic(fallback, defined)
    return None


@lru_cache(maxsize=256)
def _definitions_in(kind: type) -> dict[str, ast.expr]:
    """What its constructors assign to each variable and attribute, but for their parameters."""
    found: dict[str, ast.expr] = {}
    for tree in constructors_of(kind):
        parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        for target, value in _assignments_in(tree):
            if target not in parameters:
                found.setdefault(target, value)
    return found


def _assignments_in(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.Assign)):
        for target in node.targets:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from zip(map(ast.unparse, target.elts), node.value.elts, strict=False)
            else:
                yield ast.unparse(target), node.value


@lru_cache(maxsize=256)
def _tested_in(kind: type) -> set[str]:
    """The names that its constructors compare with a number, other than to raise."""
    found = set()
    for node in (each for tree in constructors_of(kind) for each in ast.walk(tree)):
        raises = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        tests = [node.test] if isinstance(node, ast.If | ast.IfExp) and not raises else []
        tests += [node.value] if isinstance(node, ast.Assign) else []
        for each in (part for test in tests for part in ast.walk(test)):
            if isinstance(each, ast.Compare) and not isinstance(each.ops[0], ast.Is | ast.IsNot):
                found |= {getattr(n, "id", None) or getattr(n, "attr", "") for n in ast.walk(each)}
    return found
