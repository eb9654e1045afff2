"""The line on which a wrong number or setting is written.

That need not be the line of the operation that uses it. So each of the operation's operands is
followed back: a local name to its assignment, a helper's parameter to the argument that its caller
gives, and an attribute to the constructor. A line is given only if the wrong value is there, and on
no other line.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from layerparity.diagnosis.placing.source import Source, operands_of, source_at
from parity_core.graph.nodes import Node
from parity_core.source_lines import Span, assignments_to

# A traced constant has float32's digits.
SAME_NUMBER_WITHIN = 1e-6
_ARITHMETIC = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.List)
# A line of the user's, and the expression that was running on it.
Frame = tuple[str, Span]


def line_of_the_value(node: Node, wrong: Any) -> str | None:
    frames = list(zip(node.lines, node.spans, strict=False))
    source, expression = _running(frames)
    if source is None or expression is None:
        return None
    layer = node.call.layer if node.call else None
    lines = {
        line
        for operand in operands_of(expression)
        for line, value in _origins(operand, source, frames[1:], layer)
        if _is_the_same(value, wrong)
    }
    return lines.pop() if len(lines) == 1 else None


def line_of_the_arguments(node: Node) -> str | None:
    """A formatter puts all the arguments of a long call on one line of their own."""
    source, expression = _running(list(zip(node.lines, node.spans, strict=False)))
    if source is None or not isinstance(expression, ast.Call):
        return None
    lines = {source.line(argument) for argument in operands_of(expression)}
    return lines.pop() if len(lines) == 1 else None


def _running(frames: Sequence[Frame]) -> tuple[Source | None, ast.expr | None]:
    """The file and the expression of the innermost frame."""
    if not frames:
        return None, None
    line, span = frames[0]
    source, _ = source_at(line)
    return source, source.expression_at(span)


def _origins(
    expression: ast.expr, source: Source, callers: Sequence[Frame], layer: Any
) -> Iterator[tuple[str, Any]]:
    """The line that gives an expression its value, with that value, if it is a constant."""
    match expression:
        case ast.Attribute(value=ast.Name(id="self"), attr=attribute):
            for value, file, offset in assignments_to(layer, attribute):
                if not isinstance(value, ast.Name):  # Or else it is given from outside.
                    yield f"{file}:{offset + value.lineno}", getattr(layer, attribute, None)
        case ast.Name():
            assignment = source.assignment_of(expression)
            if isinstance(assignment, ast.Assign):
                yield from _origins(assignment.value, source, callers, layer)
            elif assignment is None:
                yield from _origins_in_the_caller(expression, source, callers, layer)
        case ast.BoolOp(values=values):  # As in `scale or default`.
            for value in values:
                yield from _origins(value, source, callers, layer)
        case _:
            yield source.line(expression), _constant(expression)


def _origins_in_the_caller(
    parameter: ast.Name, source: Source, callers: Sequence[Frame], layer: Any
) -> Iterator[tuple[str, Any]]:
    function = source.function_at(parameter.lineno)
    outer, call = _running(callers)
    if function is None or outer is None or not isinstance(call, ast.Call):
        return
    names = [each.arg for each in function.args.args if each.arg != "self"]
    given = dict(zip(names, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if parameter.id in given:
        yield from _origins(given[parameter.id], outer, callers[1:], layer)


def _constant(expression: ast.expr) -> Any:
    """The value of arithmetic on literals, which the model has computed too. Otherwise None."""
    parts = (each for each in ast.walk(expression) if isinstance(each, ast.expr))
    if not all(isinstance(part, _ARITHMETIC) for part in parts):
        return None
    try:
        return eval(compile(ast.Expression(expression), "<constant>", "eval"), {})
    except (ArithmeticError, TypeError):  # It lies in a branch that did not run.
        return None


def _is_the_same(value: Any, wrong: Any) -> bool:
    if isinstance(value, tuple | list) and isinstance(wrong, tuple | list):
        return len(value) == len(wrong) and all(map(_is_the_same, value, wrong))
    if isinstance(value, int | float) and isinstance(wrong, int | float):
        return bool(np.isclose(value, wrong, rtol=SAME_NUMBER_WITHIN, atol=0))
    return isinstance(value, str) and value == wrong
