"""The keys that a number may be looked up among.

A dict or a set compares a number only with the key that has its hash. So a lookup that finds
nothing decides against every key, and yet makes no comparison that could be followed.
"""

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType
from typing import Any

from layerparity.translation.ir.program import leaves_in


def keys_in_sight(frame: FrameType) -> list[int]:
    """The integers in the keys of each dict and set that the running statement names or spells."""
    expressions = _expressions_in(frame.f_code.co_filename)
    running = [each for each in expressions if _spans(each, frame.f_lineno)]
    keys = [key for each in running for node in ast.walk(each) for key in _keys_of(node, frame)]
    return sorted({leaf for leaf in leaves_in(keys) if type(leaf) is int})


def _keys_of(node: ast.AST, frame: FrameType) -> Iterator[Any]:
    if isinstance(node, ast.Dict | ast.Set):
        for key in filter(None, node.keys if isinstance(node, ast.Dict) else node.elts):
            yield from (_value_of(part, frame) for part in ast.walk(key))
    elif isinstance(table := _value_of(node, frame), dict | set | frozenset):
        yield from table


def _value_of(node: ast.AST, frame: FrameType) -> Any:
    """Of a constant, a name or a chain of attributes. No code is run for it."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, frame), node.attr, None)
    return None


def _spans(expression: ast.expr, line: int) -> bool:
    return expression.lineno <= line <= (expression.end_lineno or expression.lineno)


@lru_cache(maxsize=256)
def _expressions_in(file: str) -> list[ast.expr]:
    """Those that are part of no other."""
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    parts = (ast.iter_child_nodes(node) for node in nodes if isinstance(node, ast.stmt))
    return [part for own in parts for part in own if isinstance(part, ast.expr)]
