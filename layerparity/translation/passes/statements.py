"""From one line for each step to the statements that a person would write."""

import ast
import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from layerparity.translation.passes.names import identifier, unused

Tree = TypeVar("Tree", bound=ast.AST)
# Variables are this and a number until they get their names.
VARIABLE = "__v"
# Marks a number that may differ between the instances of a class: NUMBER(24, "its source").
NUMBER = "__number"
# An unnamed value goes where it is used if its code is shorter than this. Among several results,
# it must be shorter still.
LONGEST_INLINED, LONGEST_INLINED_RESULT = 90, 40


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


@dataclass
class Line:
    """With no targets, it is run for its effect. The last line is what is returned."""

    targets: list[str]
    value: ast.expr

    @property
    def item(self) -> tuple[str, int] | None:
        """The item of a list of layers that it calls."""
        return list_item(self.value.func) if isinstance(self.value, ast.Call) else None


@dataclass
class Body:
    """`names` are those that the user's code has for a variable, and `hints` are for the others."""

    reserved: Collection[str]
    parameters: dict[str, str] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    # The variables that hold the size of a last axis.
    last_sizes: set[str] = field(default_factory=set)

    def variable(self, hint: str) -> str:
        self.hints[name := f"{VARIABLE}{len(self.hints)}"] = hint
        return name

    def add(self, code: str, *hints: str) -> list[str]:
        """A call of a list's item gets a line of its own, so that it can become a loop."""

        def lifted(node: ast.AST) -> ast.AST | None:
            if node is not tree and isinstance(node, ast.Call) and list_item(node.func):
                return ast.Name(self.add(ast.unparse(node), "x")[0])
            return None

        tree = parsed(code)
        value = rewritten(tree, lifted)
        self.lines.append(Line([self.variable(hint) for hint in hints], value))
        return self.lines[-1].targets

    def statements(self) -> list[ast.stmt]:
        named = list(self._named(self._chained(self._inlined(self._needed()))))
        return _with_sizes_unpacked(named)

    def _needed(self) -> list[Line]:
        used, kept = set[str](), []
        for line in reversed(self.lines):
            if not line.targets or used.intersection(line.targets):
                used.update(variables_in(line.value))
                kept.append(line)
        return kept[::-1]

    def _inlined(self, lines: list[Line]) -> list[Line]:
        """What the user's code did not name, and is used once, goes where it is used."""
        uses = Counter(name for line in lines for name in variables_in(line.value))
        meanings: dict[str, ast.expr] = {}
        kept, returned = [], lines[-1].value
        for line in lines:
            line = Line(line.targets, substituted(line.value, meanings))
            target = line.targets[0] if len(line.targets) == 1 else None
            is_one_of_several = isinstance(returned, ast.Tuple) and target in [
                *variables_in(returned)
            ]
            length = len(ast.unparse(without_marks(line.value)))
            longest = LONGEST_INLINED_RESULT if is_one_of_several else LONGEST_INLINED
            is_short = length < longest and not line.item
            if target and is_short and uses[target] == 1 and not self.names.get(target):
                meanings[target] = line.value
            else:
                kept.append(line)
        return kept

    def _chained(self, lines: list[Line]) -> list[Line]:
        """Layers of one list that feed each other all assign to one name."""
        uses = Counter(name for line in lines for name in variables_in(line.value))
        result: list[Line] = []
        while lines:
            count = 1
            while count < len(lines) and _feeds(lines[count - 1], lines[count], uses):
                count += 1
            chain, lines = lines[:count], lines[count:]
            if count > 1 and isinstance(call := chain[0].value, ast.Call) and call.args:
                first = next(variables_in(call.args[0]), "")
                known = [*(line.targets[0] for line in chain[::-1]), first]
                names = next(
                    filter(None, map(self.names.get, known)), [self.parameters.get(first, "x")]
                )
                result.append(Line([self.variable("x")], call.args[0]))
                call.args = [ast.Name(result[-1].targets[0]), *call.args[1:]]
                self.names |= {line.targets[0]: names for line in (result[-1], *chain)}
            result += chain
        return result

    def _named(self, lines: list[Line]) -> Iterator[tuple[ast.stmt, bool]]:
        """A name is used again once its value is no longer needed, as the user's code does. Each
        statement comes with whether it takes the size of a last axis."""
        last_use = {name: i for i, line in enumerate(lines) for name in variables_in(line.value)}
        held = dict(self.parameters)
        for index, line in enumerate(lines):
            value = substituted(line.value, {v: ast.Name(name) for v, name in held.items()})
            fed = [held[name] for name in variables_in(line.value) if last_use[name] == index]
            held = {v: name for v, name in held.items() if last_use.get(v, -1) > index}
            for target in (each for each in line.targets if each in last_use):
                own = self._own_names(target)
                if not own and self._carries_on(target, line):
                    own = fed[:1]
                if own and (renaming := self._freed(own[0], held, value)):
                    yield renaming, False
                held[target] = self._free_name(own, self.hints[target], [*held.values()])
            targets = [held.get(target, "_") for target in line.targets]
            if not targets:
                yield ast.Return(value) if line is lines[-1] else ast.Expr(value), False
            elif targets != [getattr(value, "id", None)]:
                yield _assignment(targets, value), line.targets[0] in self.last_sizes

    def _carries_on(self, target: str, line: Line) -> bool:
        """Whether it is the line's main result, and may take over the name of what fed it."""
        return self.hints[target] == "x" and target == line.targets[0]

    def _own_names(self, variable: str) -> list[str]:
        return [identifier(name, self.reserved) for name in self.names.get(variable, ())]

    def _freed(self, wanted: str, held: dict[str, str], value: ast.expr) -> ast.stmt | None:
        """The value that holds a wanted name moves to another of its own, as in `skip = x`."""
        holder = next((variable for variable, name in held.items() if name == wanted), "")
        other = next((name for name in self._own_names(holder) if name not in held.values()), None)
        if other is None or other in {n.id for n in ast.walk(value) if isinstance(n, ast.Name)}:
            return None
        held[holder] = other
        return _assignment([other], ast.Name(wanted))

    def _free_name(self, own: list[str], hint: str, taken: list[str]) -> str:
        wanted, *others = *own, identifier(hint, self.reserved)
        if wanted not in taken:
            return wanted
        free = (name for name in others if name not in taken and name != "x")
        return next(free, unused(wanted, taken))


def _feeds(line: Line, following: Line, uses: Counter[str]) -> bool:
    if not (line.item and following.item == (line.item[0], line.item[1] + 1)):
        return False
    first = getattr(following.value, "args", [])[:1]
    return [getattr(each, "id", None) for each in first] == line.targets[:1] and uses[
        line.targets[0]
    ] == 1


def _assignment(targets: list[str], value: ast.expr) -> ast.stmt:
    names: list[ast.expr] = [ast.Name(name) for name in targets]
    return ast.Assign([names[0] if len(names) == 1 else ast.Tuple(names)], value, lineno=0)


def _with_sizes_unpacked(statements: list[tuple[ast.stmt, bool]]) -> list[ast.stmt]:
    """`a = ops.shape(x)[0]` and `b = ops.shape(x)[1]` become `a, b = ops.shape(x)[:2]`."""
    result: list[ast.stmt] = []
    source, names = "", dict[int, str]()
    is_whole = False
    for statement, is_last in statements:
        match statement:
            case ast.Assign(
                [ast.Name(name)],
                ast.Subscript(ast.Call(ast.Attribute(_, "shape")) as call, ast.Constant(int(axis))),
            ):
                if ast.unparse(call) == source and name not in names.values():
                    names[axis], is_whole = name, is_whole or is_last
                    targets = [names.get(each, "_") for each in range(max(names) + 1)]
                    sizes = source if is_whole else f"{source}[:{len(targets)}]"
                    result[-1] = _assignment(targets, parsed(sizes))
                    continue
                source, names, is_whole = ast.unparse(call), {axis: name}, is_last
            case _:
                source = ""
        result.append(statement)
    return result
