"""The parts of model.py that are alike in every framework."""

import ast
import keyword
import re
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from layerparity.translation.ir.program import Program
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.syntax import without_marks
from layerparity.views.text import printable
from parity_core.arguments import mapped


class Helpers:
    """A file of functions and classes that is never imported. A port gets the source of those that
    it uses."""

    def __init__(self, file: Path) -> None:
        self._source = file.read_text()
        self.trees = {
            each.name: each
            for each in ast.parse(self._source).body
            if isinstance(each, ast.FunctionDef | ast.ClassDef)
        }

    def used_by(self, code: str) -> list[str]:
        """And those that they use, in the file's order."""
        needed = names_in(ast.parse(code))
        while more := {
            name
            for helper in needed & self.trees.keys()
            for name in names_in(self.trees[helper]) - needed
        }:
            needed |= more
        return [self._plain_source(tree) for name, tree in self.trees.items() if name in needed]

    def _plain_source(self, helper: ast.stmt) -> str:
        """With its comments, and without its annotations."""
        source = ast.get_source_segment(self._source, helper) or ""
        fields = ("annotation", "returns")
        annotations = (getattr(node, field, None) for node in ast.walk(helper) for field in fields)
        for each in sorted({*map(ast.unparse, filter(None, annotations))}, key=len, reverse=True):
            source = re.sub(rf"(: | -> ){re.escape(each)}(?=[,):]| =)", "", source)
        return source


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def formatted(source: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def class_of(made: Class, bases: str, lines: list[str]) -> str:
    return (
        "\n    ".join([f"class {made.name}({bases}):", *_docstring(made.docstring), *lines]) + "\n"
    )


def defaults_of(model: Class) -> list[str]:
    """The parameters of its constructor, each with the original's value."""
    return [f"{n}={ast.unparse(without_marks(each[0]))}" for n, each in model.arguments.items()]


def _docstring(text: str) -> list[str]:
    """It stays text, whatever it holds."""
    escaped = (printable(line).replace("\\", "\\\\") for line in text.splitlines())
    lines = [re.sub('"(?=""|$)', r'\\"', line) for line in escaped]
    if len(lines) < 2:
        return [f'"""{line}"""\n' for line in lines]
    return [f'"""{lines[0]}', *lines[1:], '"""\n']


def input_names(program: Program, model: Class) -> Iterator[str]:
    """The user's own, which may be keywords of the call."""
    wanted = list(program.root.arguments.values())
    for name, given in zip(wanted, model.parameters, strict=True):
        is_possible = name.isidentifier() and not keyword.iskeyword(name)
        is_free = wanted.count(name) == 1 and name not in ("self", "training")
        yield name if is_possible and is_free else given


def parameters_of(program: Program, model: Class) -> list[str]:
    """Of the model's own method."""
    return list(program.nests) or list(model.parameters)


def inputs_within(program: Program, model: Class) -> list[str]:
    """Code that gets each of the program's inputs from those parameters."""
    found = dict(pair for name, nest in program.nests.items() for pair in _within(nest, name))
    return [found[place] for place in sorted(found)] or list(model.parameters)


def unpacking(program: Program) -> list[str]:
    """Keras gives all arguments as the first. With nests, only that there is no second says so."""
    first, *others = list(program.nests) or [""]
    if not others:
        return []
    return [f"if {others[0]} is None:", f"    {', '.join(program.nests)} = {first}"]


def nested_as_arguments(program: Program, items: Sequence[str]) -> list[str]:
    """Code for each argument, from code for each of the program's inputs."""
    return [nested(mapped(items.__getitem__, each)) for each in program.nests.values()] or [*items]


def nested(output: Any) -> str:
    """Code for dicts, lists and tuples whose items are code already."""
    if isinstance(output, dict):
        keys = (repr(key if type(key) is int else str(key)) for key in output)
        items = (f"{key}: {nested(each)}" for key, each in zip(keys, output.values(), strict=True))
        return "{" + ", ".join(items) + "}"
    if isinstance(output, list | tuple):
        listed = "".join(f"{nested(item)}, " for item in output)
        return f"[{listed}]" if isinstance(output, list) else f"({listed})"
    return f"{output}"


def _within(nest: Any, code: str) -> Iterator[tuple[int, str]]:
    if isinstance(nest, int):
        yield nest, code
    elif nest is not None:
        for key, inner in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from _within(inner, f"{code}[{key!r}]")


def with_input_names(source: str, program: Program, model: Class, method: str) -> str:
    if program.nests:  # Its parameters have their names already.
        return source
    for wanted, given in zip(input_names(program, model), model.parameters, strict=True):
        if wanted != given:
            source = _with_parameter_renamed(source, method, given, wanted)
    return source


def _with_parameter_renamed(source: str, method: str, old: str, new: str) -> str:
    """In the model's `method`. If that needs a helper or a module of this name, the two swap."""
    tree, swaps = ast.parse(source), {old: new, new: old}
    model = [each for each in tree.body if isinstance(each, ast.ClassDef)][-1]
    call = next(each for each in model.body if getattr(each, "name", "") == method)
    is_needed = any(isinstance(node, ast.Name) and node.id == new for node in ast.walk(call))
    for node in ast.walk(tree if is_needed else call):
        if isinstance(node, ast.alias) and (node.asname or node.name) == new:
            node.asname = old
        elif field := {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}.get(type(node)):
            setattr(node, field, swaps.get(getattr(node, field), getattr(node, field)))
    return ast.unparse(tree)


def method_of(name: str, statements: Sequence[str], parameters: Sequence[str]) -> list[str]:
    lines = (f"    {_without_brackets(line)}" for line in statements)
    return [f"def {name}({', '.join(['self', *parameters])}):", *lines]


def _without_brackets(line: str) -> str:
    """`return (a, b)` as `return a, b`."""
    indent, word, returned = line.partition("return ")
    if word and not indent.strip():
        tree = ast.parse(returned, mode="eval").body
        if isinstance(tree, ast.Tuple) and len(tree.elts) > 1:
            return indent + word + ", ".join(map(ast.unparse, tree.elts))
    return line


def by_position(code: str, reserved: Collection[str]) -> str:
    """`Block(width=width, heads=4)` as `Block(width, heads=4)`. Ours list all their arguments."""
    tree = ast.parse(code, mode="eval")
    for call in ast.walk(tree):
        while isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.keywords:
            if call.func.id in reserved:
                break
            if isinstance(call.keywords[0].value, ast.Constant | ast.Call):
                break
            call.args.append(call.keywords.pop(0).value)
    return ast.unparse(tree)
