"""A size that follows from others, such as "past + time". It is parsed, and never run as code."""

import ast
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import product

# Far longer than any real one. It bounds how deep a formula nests, and how many names it has.
LONGEST_FORMULA = 80

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS = {"min": min, "max": max}
_ALLOWED = "use the names of other axes, whole numbers, + - * //, brackets, min() and max()"


def names_in(formula: str) -> list[str]:
    """The axes that it follows from. It raises ValueError if it is no formula."""
    nodes = list(ast.walk(_parsed(formula)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return sorted({node.id for node in nodes if isinstance(node, ast.Name) and node not in called})


def size_of(formula: str, sizes: Mapping[str, int]) -> int:
    try:
        return _value(_parsed(formula), sizes)
    except ZeroDivisionError:
        raise ValueError(f"the size {formula!r} can divide by 0; narrow the ranges") from None


def range_of(formula: str, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Its least and its greatest value, with each axis at either end of its own range."""
    names = names_in(formula)
    if unknown := [name for name in names if name not in ranges]:
        raise ValueError(
            f"the size {formula!r} needs {unknown[0]!r}, and no Input has an axis of that name "
            f"with an int or a range; there are {', '.join(ranges) or 'none'}"
        )
    corners = product(*({*ranges[name]} for name in names))
    sizes = [size_of(formula, dict(zip(names, corner, strict=True))) for corner in corners]
    if min(sizes) < 0:
        raise ValueError(
            f"the size {formula!r} can be {min(sizes)}; narrow the ranges, or use max()"
        )
    return min(sizes), max(sizes)


@cache
def _parsed(formula: str) -> ast.expr:
    if len(formula) > LONGEST_FORMULA:
        raise ValueError(f"a size may be a formula of up to {LONGEST_FORMULA} characters")
    with suppress(SyntaxError, ValueError):
        if _is_allowed(tree := ast.parse(formula.strip(), mode="eval").body):
            return tree
    raise ValueError(f"the size {formula!r} cannot be read; {_ALLOWED}")


def _is_allowed(node: ast.expr) -> bool:
    match node:
        case ast.Name():
            return True
        case ast.Constant(value):
            return type(value) is int
        case ast.BinOp(left, sign, right):
            return type(sign) in _OPERATORS and _is_allowed(left) and _is_allowed(right)
        case ast.Call(ast.Name(name), [_, _, *_] as arguments, []):
            return name in _FUNCTIONS and all(map(_is_allowed, arguments))
    return False


def _value(node: ast.expr, sizes: Mapping[str, int]) -> int:
    match node:
        case ast.Name(name):
            return sizes[name]
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_value(left, sizes), _value(right, sizes))
        case ast.Call(ast.Name(name), arguments):
            return _FUNCTIONS[name](_value(each, sizes) for each in arguments)
    return ast.literal_eval(node)
