"""From instances to classes. What differs between those of one class becomes an argument."""

import ast
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from layerparity.translation.writing import sources
from layerparity.translation.writing.arguments import Arguments, Opening
from layerparity.translation.writing.instances import Instance
from layerparity.translation.writing.loops import as_list
from layerparity.translation.writing.names import RESERVED, identifier, unused
from layerparity.translation.writing.operands import NUMBER
from layerparity.translation.writing.statements import (
    marked,
    parsed,
    rewritten,
    substituted,
    without_marks,
)

# Keras's, for the settings that rules leave out.
_DEFAULTS = {
    **dict.fromkeys(("use_bias", "scale", "center", "trainable"), "True"),
    **dict.fromkeys(("strides", "dilation_rate", "depth_multiplier"), "1"),
    "padding": "'valid'",
}
_OPEN = "__open"


@dataclass
class Class:
    """`arguments` has each one's value in every instance. Members and statements are code."""

    name: str
    arguments: dict[str, list[ast.expr]] = field(default_factory=dict)
    members: dict[str, str] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


def classes_of(root: Instance) -> list[Class]:
    """Each before the first that uses it."""
    try:
        groups = _grouped(root, by_height=False)
    except CycleError:  # A class is nested in itself.
        groups = _grouped(root, by_height=True)
    names: dict[Any, str] = {}
    for key in sorted(groups, key=lambda key: (root not in groups[key], -len(groups[key]))):
        own = identifier(key[0].__name__)
        names[key] = unused(own[0].upper() + own[1:], [*names.values(), *RESERVED], "")
    classes, made = [], dict[Instance, tuple[Class, int]]()
    for key, group in groups.items():
        classes.append(_merged(names[key], group, made))
        made |= {instance: (classes[-1], index) for index, instance in enumerate(group)}
    return classes


def _class_of(module: Any) -> type:
    """torch makes a subclass for each module that it parametrizes, as with weight norm."""
    return type(module).__mro__[hasattr(module, "parametrizations")]


def _grouped(root: Instance, by_height: bool) -> dict[Any, list[Instance]]:
    groups: dict[Any, list[Instance]] = {}
    inner: dict[Any, dict[Any, None]] = {}

    def visit(instance: Instance) -> tuple[Any, int]:
        children = [visit(child) for child in instance.children()]
        height = 1 + max((each for _, each in children), default=0)
        masked = (
            rewritten(s, lambda n: ast.Name("n") if marked(n) else None)
            for s in instance.statements
        )
        outline = (*instance.parameters, *instance.members, *map(ast.unparse, masked))
        key = (_class_of(instance.module), outline, height * by_height)
        groups.setdefault(key, []).append(instance)
        inner.setdefault(key, {}).update(dict.fromkeys(child for child, _ in children))
        return key, height

    visit(root)
    TopologicalSorter(inner).prepare()
    ordered: dict[Any, list[Instance]] = {}

    def place(key: Any) -> None:
        for child in (each for each in inner[key] if each not in ordered):
            place(child)
        ordered[key] = groups[key]

    place(next(key for key, group in groups.items() if root in group))
    return ordered


def _merged(name: str, group: list[Instance], made: dict[Instance, tuple[Class, int]]) -> Class:
    first, openings = group[0], list[Opening]()
    mentioned = {
        n.attr for s in first.statements for n in ast.walk(s) if isinstance(n, ast.Attribute)
    }
    members = {}
    for member in first.members:
        trees = [_built(each, member, each.members[member], made) for each in group]
        if member in mentioned or not marked(trees[0]):
            members[member] = _unified(trees, member, openings)
            if marked(trees[0]):
                openings[-1].attribute = member
    bodies = [[n for s in each.statements for n in _marks(s)] for each in group]
    lifted: dict[tuple[str, ...], str] = {}
    meanings: dict[int, ast.expr] = {}
    for marks in zip(*bodies, strict=True):
        values = tuple(ast.unparse(without_marks(mark)) for mark in marks)
        if len(set(values)) > 1 and values not in lifted:
            lifted[values] = unused(
                "size" if values[0].isdigit() else "factor", [*members, *first.reserved]
            )
            members[lifted[values]] = _unified(list(marks), lifted[values], openings)
        meanings[id(marks[0])] = parsed(f"self.{lifted[values]}" if values in lifted else values[0])
    result = Class(name, parameters=first.parameters)
    arguments = Arguments(openings)
    filled = {f"{_OPEN}{index}": code for index, code in enumerate(arguments.codes)}
    usual = [*inspect.signature(type(first.module).__init__).parameters, *arguments.own]
    result.arguments = {n: arguments.own[n].values for n in sorted(arguments.own, key=usual.index)}
    codes = {name: ast.unparse(substituted(tree, filled)) for name, tree in members.items()}
    ranks = {
        opening.attribute: int("self." in codes[opening.attribute])
        for opening in openings
        if opening.attribute
    }
    result.members = {
        name: codes[name] for name in sorted(codes, key=lambda name: ranks.get(name, 2))
    }
    for statement in first.statements:
        result.statements += ast.unparse(
            rewritten(statement, lambda n: meanings.get(id(n)))
        ).splitlines()
    return result


def _marks(tree: ast.AST) -> list[ast.expr]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.expr) and marked(node)]


def _built(
    owner: Instance, name: str, member: Any, made: dict[Instance, tuple[Class, int]]
) -> ast.expr:
    """The code that builds a member, with this instance's own numbers."""
    origin = owner.origins[name]
    if isinstance(member, list):
        layers = [_built(owner, name, each, made) for each in member]
        return as_list(layers, f"{sources.of_count(owner.module, origin)!r}, {'num_' + name!r}")
    if isinstance(member, str):
        return parsed(member)
    own, index = made[member]
    given = []
    for argument, values in own.arguments.items():
        value = ast.unparse(values[index])
        if args := marked(values[index]):
            source = sources.of_argument(owner.module, origin, member.module, argument)
            value = f"{NUMBER}({ast.unparse(args[0])}, {source!r}, {argument!r})"
        given.append(f"{argument}={value}")
    return parsed(f"{own.name}({', '.join(given)})")


def _unified(trees: Sequence[Any], name: str, openings: list[Opening]) -> Any:
    """What the trees have in common, with an opening at each size and wherever they differ."""
    trees = _with_the_same_keywords(trees)
    first = trees[0]
    if not marked(first) and len({_outline(tree) for tree in trees}) == 1:
        if not isinstance(first, ast.AST):
            return (
                [_unified(each, name, openings) for each in zip(*trees, strict=True)]
                if isinstance(first, list)
                else first
            )
        name = first.arg or name if isinstance(first, ast.keyword) else name
        parts = {
            f: _unified([getattr(t, f, None) for t in trees], name, openings) for f in first._fields
        }
        return type(first)(**parts)
    hints = [ast.literal_eval(each) for each in (marked(first) or ())[1:]]
    source, usual = hints or ("", name)
    openings.append(Opening(list(trees), source, usual))
    return ast.Name(f"{_OPEN}{len(openings) - 1}")


def _with_the_same_keywords(trees: Sequence[Any]) -> Sequence[Any]:
    if not all(isinstance(t, ast.Call) and isinstance(t.func, ast.Attribute) for t in trees):
        return trees
    given = [{keyword.arg: keyword.value for keyword in tree.keywords} for tree in trees]
    names = dict.fromkeys(name for each in given for name in each)
    if any(name not in each and name not in _DEFAULTS for each in given for name in names):
        return trees
    if len({ast.dump(tree.func) for tree in trees}) > 1:
        return trees
    return [
        ast.Call(
            tree.func,
            tree.args,
            [ast.keyword(n, each.get(n) or parsed(_DEFAULTS[n])) for n in names],
        )
        for tree, each in zip(trees, given, strict=True)
    ]


def _outline(tree: Any) -> Any:
    """Trees with one outline differ only in parts that are expressions."""
    match tree:
        case ast.Call(function, args, keywords):
            return ast.dump(function), len(args), *(keyword.arg for keyword in keywords)
        case ast.List(items) | ast.Tuple(items):
            return type(tree), *(isinstance(item, ast.Starred) for item in items)
        case ast.Constant() | ast.UnaryOp():
            return ast.dump(tree)
    return type(tree)
