"""The user's source as syntax: the expression that ran an operation, and what its names mean.

A file may have changed since it ran, or may be missing, so every question can go unanswered.
"""

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache

from parity_core.operations import LayerCall
from parity_core.source_lines import Span, is_users

Function = ast.FunctionDef


class Source:
    """One file."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        try:
            self.tree = ast.parse(text)
        except SyntaxError:
            self.tree = ast.parse("")
        self._parents = {
            child: parent
            for parent in ast.walk(self.tree)
            for child in ast.iter_child_nodes(parent)
        }

    def line(self, part: ast.expr | ast.stmt) -> str:
        return f"{self.file}:{part.lineno}"

    def expression_at(self, span: Span) -> ast.expr | None:
        end = span.end_line, span.end_column
        expressions = (each for each in self._parents if isinstance(each, ast.expr))
        ending_there = [x for x in expressions if (x.end_lineno, x.end_col_offset) == end]
        whole = (x for x in ending_there if (x.lineno, x.col_offset) == (span.line, span.column))
        # Python starts the span of a method call at the method's name, if that is on a later line.
        calls = (each for each in ending_there if isinstance(each, ast.Call))
        return next(whole, None) or next(calls, None)

    def function_at(self, number: int) -> Function | None:
        """The innermost one that holds this line."""
        functions = [x for x in self._parents if isinstance(x, Function) and number in lines_of(x)]
        return functions[-1] if functions else None

    def statement_of(self, part: ast.AST) -> ast.stmt:
        while not isinstance(part, ast.stmt):
            part = self._parents[part]
        return part

    def assignment_of(self, name: ast.Name) -> ast.stmt | None:
        """The last statement before it, in its function, that gives the name a value."""
        function, own = self.function_at(name.lineno), self.statement_of(name)
        before = (x for x in simple_statements(function) if x.lineno < own.lineno)
        assigning = [each for each in before if name.id in names_assigned(each)]
        return assigning[-1] if assigning else None


def source_at(line: str) -> tuple[Source, int]:
    """The file and the number that "path:number" gives."""
    file, _, number = line.rpartition(":")
    return _parsed(file, "".join(linecache.getlines(file))), int(number)


_parsed = lru_cache(maxsize=64)(Source)


def lines_of(part: ast.expr | ast.stmt) -> range:
    return range(part.lineno, (part.end_lineno or part.lineno) + 1)


def simple_statements(function: Function | None) -> list[ast.stmt]:
    """Those that hold no others, in the order in which they are written."""
    parts = ast.walk(function) if function else ()
    simple = [x for x in parts if isinstance(x, ast.stmt) and not hasattr(x, "body")]
    return sorted(simple, key=lambda statement: statement.lineno)


def code_of(call: LayerCall) -> tuple[Source, Function] | None:
    """The method that a call of the user's own layer runs."""
    method = getattr(call.layer, "forward", None) or getattr(call.layer, "call", None)
    code = getattr(inspect.unwrap(method), "__code__", None) if method else None
    if code is None or not is_users(code):
        return None
    source, _ = source_at(f"{code.co_filename}:{code.co_firstlineno}")
    last = max(number or 0 for _, _, number in code.co_lines())
    function = source.function_at(last)
    return (source, function) if function else None


def line_that_returns(call: LayerCall) -> str | None:
    """None unless the method has just one `return`."""
    if not (code := code_of(call)):
        return None
    source, function = code
    returns = [each for each in simple_statements(function) if isinstance(each, ast.Return)]
    return source.line(returns[0]) if len(returns) == 1 else None


def names_assigned(statement: ast.stmt) -> set[str]:
    return {name.id for name in _names(statement) if isinstance(name.ctx, ast.Store)}


def names_read(part: ast.AST) -> list[ast.Name]:
    """In the order in which they are written."""
    read = [name for name in _names(part) if isinstance(name.ctx, ast.Load)]
    return sorted(read, key=lambda name: (name.lineno, name.col_offset))


def operands_of(expression: ast.expr) -> list[ast.expr]:
    """What an operator or a function is given. The object of a method does not count."""
    match expression:
        case ast.Call(args=arguments, keywords=keywords):
            return [*arguments, *(keyword.value for keyword in keywords)]
        case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
            return [left, right]
    return []


def _names(part: ast.AST) -> Iterator[ast.Name]:
    return (each for each in ast.walk(part) if isinstance(each, ast.Name))
