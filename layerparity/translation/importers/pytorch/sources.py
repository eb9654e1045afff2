"""What the user's constructors call their sizes. A name is only a hint, and may be missing."""

import ast
import inspect
from typing import Any

from parity_core.source_lines import assignments_to, calls_within


def of_attribute(owner: Any, attribute: str) -> str:
    """As "width // heads", for `self.size = width // heads`."""
    return next((_arithmetic(value) for value, _, _ in assignments_to(owner, attribute)), "")


def of_arguments(owner: Any, attribute: str, child: Any) -> dict[str, str]:
    """With "4 * width" as the `out_features`, for `self.up = nn.Linear(width, 4 * width)`."""
    for value, _, _ in assignments_to(owner, attribute):
        if calls := calls_within(value, type(child).__name__):
            call = calls[_place_among_its_like(owner, attribute, child) % len(calls)]
            names = list(inspect.signature(type(child).__init__).parameters)[1:]
            given = dict(zip(names, call.args, strict=False))
            given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
            return {name: _arithmetic(each) for name, each in given.items()}
    return {}


def _place_among_its_like(owner: Any, attribute: str, child: Any) -> int:
    holder: Any = getattr(owner, attribute, None)
    siblings = holder.modules() if hasattr(holder, "modules") else []
    alike = [each for each in siblings if type(each) is type(child)]
    return alike.index(child) if child in alike else 0


def of_shape(owner: Any, attribute: str, rank: int) -> list[str]:
    """As ["heads", "size"], for `self.bias = nn.Parameter(torch.zeros(heads, size))`."""
    for value, _, _ in assignments_to(owner, attribute):
        for node in reversed(list(ast.walk(value))):
            parts = getattr(node, "elts", None) or getattr(node, "args", None)
            if (
                isinstance(parts, list)
                and len(parts) == rank
                and all(found := [*map(_arithmetic, parts)])
            ):
                return found
    return [""] * rank


def of_count(owner: Any, attribute: str) -> str:
    """As "depth", for a list that is made over `range(depth)`."""
    ranges = (
        c for value, _, _ in assignments_to(owner, attribute) for c in calls_within(value, "range")
    )
    return next((_arithmetic(call.args[0]) for call in ranges if len(call.args) == 1), "")


def _arithmetic(node: ast.AST) -> str:
    """Empty, unless it is plain arithmetic on names and numbers. `config.size` is `size`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Call(function, [argument], []) if ast.unparse(function) in ("int", "math.sqrt"):
            return f"{ast.unparse(function)}({inner})" if (inner := _arithmetic(argument)) else ""
        case ast.Constant(int() | float() as number):
            return repr(number)
        case ast.BinOp(
            left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.FloorDiv() as op, right
        ):
            if (a := _arithmetic(left)) and (b := _arithmetic(right)):
                return ast.unparse(
                    ast.BinOp(ast.parse(a, mode="eval").body, op, ast.parse(b, mode="eval").body)
                )
    return ""
