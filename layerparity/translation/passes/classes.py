"""From instances to classes. What differs between those of one class becomes an argument.

Instances of one of the original's classes are grouped if their statements and layers are the same,
numbers aside. The code that builds their members is then laid side by side. Each size in it, and
each place where it differs, is an opening, and `arguments` decides what fills each opening.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from layerparity.translation.passes.arguments import Arguments, Opening
from layerparity.translation.passes.instances import Instance
from layerparity.translation.passes.loops import as_list
from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.syntax import (
    NUMBER,
    marked,
    parsed,
    rewritten,
    substituted,
    without_marks,
)
from layerparity.translation.passes.target import Target

_OPEN = "__open"


@dataclass
class Class:
    """`arguments` has each one's value in every instance. Members and statements are code."""

    name: str
    docstring: str = ""
    arguments: dict[str, list[ast.expr]] = field(default_factory=dict)
    members: dict[str, str] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


# Each instance's class, and its place among that class's instances.
Made = dict[Instance, tuple[Class, int]]


def classes_of(root: Instance, target: Target) -> list[Class]:
    """Each before the first that uses it."""
    try:
        groups = _grouped(root, by_height=False)
    except CycleError:  # A class is nested in itself.
        groups = _grouped(root, by_height=True)
    own_name = _class_name(root, target)
    taken = [own_name, *target.reserved]
    classes, made = [], dict[Instance, tuple[Class, int]]()
    for group in groups.values():
        for alike in _by_their_layers(group, made, target):
            name = own_name if root in alike else unused(_class_name(alike[0], target), taken, "")
            taken.append(name)
            classes.append(_merged(name, alike, made, target))
            made |= {instance: (classes[-1], index) for index, instance in enumerate(alike)}
    return classes


def _class_name(instance: Instance, target: Target) -> str:
    name = identifier(instance.module.class_name, target.reserved)
    return name[0].upper() + name[1:]


def _by_their_layers(group: list[Instance], made: Made, target: Target) -> list[list[Instance]]:
    """A layer is an argument only where the original takes one. Passed anywhere else, it could end
    up in several places at once."""
    found: dict[Any, list[Instance]] = {}
    for each in group:
        own = (n for n in each.members if each.origins[n] not in each.module.passed_layers)
        trees = (_built(each, name, each.members[name], made) for name in own)
        found.setdefault(tuple(_layers_in(tree, target) for tree in trees), []).append(each)
    return sorted(found.values(), key=len, reverse=True)


def _layers_in(tree: ast.AST, target: Target) -> Any:
    """The form of the code, as far as it builds layers."""
    if isinstance(tree, ast.keyword) and (tree.arg or "").endswith("initializer"):
        return None
    inner = tuple(filter(None, (_layers_in(part, target) for part in ast.iter_child_nodes(tree))))
    if isinstance(tree, ast.Call) and ast.unparse(tree.func) not in (NUMBER, "range"):
        keywords = [each.arg for each in tree.keywords if each.arg not in target.defaults]
        return ast.unparse(tree.func), len(tree.args), *keywords, *inner
    return (type(tree), *inner) if inner else None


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
        key = (instance.module.class_key, outline, height if by_height else 0)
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


def _merged(name: str, group: list[Instance], made: Made, target: Target) -> Class:
    first, unifier = group[0], _Unifier(target.defaults)
    members = _shared_members(group, made, unifier)
    meanings = _lift_numbers(group, members, unifier)
    arguments = Arguments(unifier.openings, [each.module.given for each in group], target.reserved)
    filled = {f"{_OPEN}{index}": code for index, code in enumerate(arguments.codes)}
    codes = {name: ast.unparse(substituted(tree, filled)) for name, tree in members.items()}
    numbers = {opening.attribute for opening in unifier.openings}

    usual = [*first.module.parameter_names, *arguments.own]
    statements = (rewritten(each, lambda node: meanings.get(id(node))) for each in first.statements)
    return Class(
        name,
        first.module.docstring,
        {each: arguments.own[each].values for each in sorted(arguments.own, key=usual.index)},
        {member: codes[member] for member in sorted(codes, key=lambda name: name not in numbers)},
        first.parameters,
        [line for statement in statements for line in ast.unparse(statement).splitlines()],
    )


def _shared_members(group: list[Instance], made: Made, unifier: "_Unifier") -> dict[str, Any]:
    """A number that no statement reads is left out."""
    nodes = (node for statement in group[0].statements for node in ast.walk(statement))
    mentioned = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    members = {}
    for member in group[0].members:
        trees = [_built(each, member, each.members[member], made) for each in group]
        if member in mentioned or not marked(trees[0]):
            members[member] = unifier.unified(trees, member)
            if marked(trees[0]):
                unifier.openings[-1].attribute = member
    return members


def _lift_numbers(
    group: list[Instance], members: dict[str, Any], unifier: "_Unifier"
) -> dict[int, ast.expr]:
    """A number in the statements that differs between the instances becomes a member. It gives the
    code for each number of the first instance, by the id of its node."""
    bodies = [[mark for s in each.statements for mark in _marks(s)] for each in group]
    lifted: dict[tuple[str, ...], str] = {}
    meanings: dict[int, ast.expr] = {}
    for marks in zip(*bodies, strict=True):
        values = tuple(ast.unparse(without_marks(mark)) for mark in marks)
        if len(set(values)) > 1 and values not in lifted:
            wanted = "size" if values[0].isdigit() else "factor"
            lifted[values] = unused(wanted, [*members, *group[0].reserved])
            members[lifted[values]] = unifier.unified(list(marks), lifted[values])
        meanings[id(marks[0])] = parsed(f"self.{lifted[values]}" if values in lifted else values[0])
    return meanings


def _marks(tree: ast.AST) -> list[ast.expr]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.expr) and marked(node)]


def _built(owner: Instance, name: str, member: Any, made: Made) -> ast.expr:
    """The code that builds a member, with this instance's own numbers."""
    origin = owner.origins[name]
    if isinstance(member, list):
        layers = [_built(owner, name, each, made) for each in member]
        return as_list(layers, f"{owner.module.count_sources.get(origin, '')!r}, {'num_' + name!r}")
    if isinstance(member, str):
        return parsed(member)
    own, index = made[member]
    given = []
    for argument, values in own.arguments.items():
        value = ast.unparse(values[index])
        if args := marked(values[index]):
            # One that the user's class does not take, such as a config's field, keeps its name.
            is_own = argument in member.module.parameter_names
            source = member.module.argument_sources.get(argument, "") if is_own else argument
            value = f"{NUMBER}({ast.unparse(args[0])}, {source!r}, {argument!r})"
        given.append(f"{argument}={value}")
    return parsed(f"{own.name}({', '.join(given)})")


class _Unifier:
    """It finds what trees have in common, with an opening at each size and wherever they differ."""

    def __init__(self, defaults: Mapping[str, str]) -> None:
        self._defaults, self.openings = defaults, list[Opening]()

    def unified(self, trees: Sequence[Any], name: str) -> Any:
        trees = _with_the_same_keywords(trees, self._defaults)
        first = trees[0]
        if marked(first) or len({_outline(tree) for tree in trees}) > 1:
            hints = [ast.literal_eval(each) for each in (marked(first) or ())[1:]]
            source, usual = hints or ("", name)
            self.openings.append(Opening(list(trees), source, usual))
            return ast.Name(f"{_OPEN}{len(self.openings) - 1}")
        if isinstance(first, list):
            return [self.unified(each, name) for each in zip(*trees, strict=True)]
        if not isinstance(first, ast.AST):
            return first
        if isinstance(first, ast.keyword) and first.arg:
            name = first.arg
        parts = {part: [getattr(tree, part, None) for tree in trees] for part in first._fields}
        return type(first)(**{part: self.unified(each, name) for part, each in parts.items()})


def _with_the_same_keywords(trees: Sequence[Any], defaults: Mapping[str, str]) -> Sequence[Any]:
    if not all(isinstance(t, ast.Call) and isinstance(t.func, ast.Attribute) for t in trees):
        return trees
    given = [{keyword.arg: keyword.value for keyword in tree.keywords} for tree in trees]
    names = dict.fromkeys(name for each in given for name in each)
    if any(name not in each and name not in defaults for each in given for name in names):
        return trees
    if len({ast.dump(tree.func) for tree in trees}) > 1:
        return trees
    return [
        ast.Call(
            tree.func,
            tree.args,
            [ast.keyword(n, each.get(n) or parsed(defaults[n])) for n in names],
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
