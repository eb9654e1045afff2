"""Taking arguments away again, since a plain number is better than a false argument.

The model keeps those that are known to be true. Any other class keeps one only if it is given one
of those, or different values in different places.
"""

import ast
from collections.abc import Collection, Sequence

from layerparity.translation.passes.arguments import FUNCTIONS
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.syntax import parsed, rewritten, substituted, without_marks


def prune(classes: Sequence[Class], kept: Collection[str]) -> None:
    """In place. The last class is the model's, and `kept` are those of its arguments that stay."""
    trees = {each.name: {n: parsed(code) for n, code in each.members.items()} for each in classes}
    for made in reversed(classes):
        calls = _calls_of(made.name, [tree for own in trees.values() for tree in own.values()])
        if made is classes[-1]:
            plain = {
                n: without_marks(each[0]) for n, each in made.arguments.items() if n not in kept
            }
        else:
            plain = _always_the_same(calls)
        for call in calls:
            call.keywords = [each for each in call.keywords if each.arg not in plain]
        made.arguments = {n: each for n, each in made.arguments.items() if n not in plain}
        own = trees[made.name]
        own |= {name: _folded(substituted(tree, plain)) for name, tree in own.items()}
    for made in classes:
        made.members = {name: ast.unparse(tree) for name, tree in trees[made.name].items()}


def _calls_of(name: str, trees: list[ast.expr]) -> list[ast.Call]:
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == name]


def _always_the_same(calls: list[ast.Call]) -> dict[str, ast.expr]:
    given: dict[str, dict[str, ast.expr]] = {}
    for keyword in (each for call in calls for each in call.keywords):
        given.setdefault(keyword.arg or "", {})[ast.unparse(keyword.value)] = keyword.value
    only = {name: next(iter(each.values())) for name, each in given.items() if len(each) == 1}
    return {name: value for name, value in only.items() if _is_constant(value)}


def _is_constant(tree: ast.AST) -> bool:
    return all(node.id in FUNCTIONS for node in ast.walk(tree) if isinstance(node, ast.Name))


def _folded(tree: ast.expr) -> ast.expr:
    """`4 * 16` as 64. What gives a float stays as it is, since `16 ** -0.5` says more."""

    def as_a_number(node: ast.AST) -> ast.expr | None:
        is_arithmetic = isinstance(node, ast.BinOp) or (
            isinstance(node, ast.Call) and ast.unparse(node.func) == "int"
        )
        if not (is_arithmetic and _is_constant(node)):
            return None
        value = eval(ast.unparse(node), dict(FUNCTIONS))
        return ast.Constant(value) if isinstance(value, int) else None

    return rewritten(tree, as_a_number)
