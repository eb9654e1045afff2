"""Small tools on Python's syntax trees, and the marks that code carries until it is done."""

import ast
import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Tree = TypeVar("Tree", bound=ast.AST)
# Variables are this and a number until they get their names.
VARIABLE = "__v"
# Marks a number that may differ between the instances of a class: NUMBER(24, "its source").
NUMBER = "__number"


def parsed(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def rewritten(tree: Tree, change: Callable[[Any], ast.AST | None]) -> Tree:
    """A copy, in which each node that `change` answers for is replaced."""
    if (new := change(tree)) is not None:
        return new  # type: ignore[return-value]
    made = copy.copy(tree)
    for name, part in ast.iter_fields(tree):
        if isinstance(part, ast.AST):
            setattr(made, name, rewritten(part, change))
        elif isinstance(part, list):
            setattr(
                made, name, [rewritten(p, change) if isinstance(p, ast.AST) else p for p in part]
            )
    return made


def substituted(tree: Tree, meanings: dict[str, ast.expr]) -> Tree:
    return rewritten(
        tree, lambda node: meanings.get(node.id) if isinstance(node, ast.Name) else None
    )


def marked(node: ast.AST) -> list[ast.expr] | None:
    """The number and its sources, if this is a marked one."""
    is_marked = isinstance(node, ast.Call) and getattr(node.func, "id", None) == NUMBER
    return node.args if isinstance(node, ast.Call) and is_marked else None


def without_marks(tree: ast.expr) -> ast.expr:
    return rewritten(tree, lambda node: args[0] if (args := marked(node)) else None)


def variables_in(tree: ast.AST) -> Iterator[str]:
    """From left to right."""
    if isinstance(tree, ast.Name) and tree.id.startswith(VARIABLE):
        yield tree.id
    for child in ast.iter_child_nodes(tree):
        yield from variables_in(child)


def list_item(node: ast.AST) -> tuple[str, int] | None:
    """For `self.blocks[3]`, the list and the index."""
    match node:
        case ast.Subscript(ast.Attribute(ast.Name("self"), name), ast.Constant(int(index))):
            return name, index
    return None
