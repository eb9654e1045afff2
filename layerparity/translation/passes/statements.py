"""From one line for each step to the lines that a person would write."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from layerparity.translation.passes.syntax import (
    VARIABLE,
    list_item,
    parsed,
    rewritten,
    substituted,
    variables_in,
    without_marks,
)

# An unnamed value goes where it is used if its code is shorter than this. Among several results,
# it must be shorter still.
LONGEST_INLINED, LONGEST_INLINED_RESULT = 90, 40


@dataclass
class Line:
    """With no targets, it is run for its effect. The last line is what is returned."""

    targets: list[str]
    value: ast.expr
    # Then `value` holds a test and two blocks, and the targets get the results of one of those.
    is_an_if: bool = False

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
    is_a_block: bool = False
    # A body shares the rest with its blocks. A variable stands for each of those.
    names: dict[str, list[str]] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, "Body"] = field(default_factory=dict)
    # The variables that hold the size of a last axis.
    last_sizes: set[str] = field(default_factory=set)

    def variable(self, hint: str) -> str:
        self.hints[name := f"{VARIABLE}{len(self.hints)}"] = hint
        return name

    def new_block(self, hint: str) -> tuple[str, "Body"]:
        variable = self.variable(hint)
        self.blocks[variable] = replace(self, parameters={}, lines=[], is_a_block=True)
        return variable, self.blocks[variable]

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

    def reads(self, line: Line) -> Iterator[str]:
        for variable in variables_in(line.value):
            block = self.blocks.get(variable)
            yield from block.captured() if block else [variable]

    def captured(self) -> list[str]:
        """The variables from around it that it reads."""
        lines = self._needed()
        own = {*self.parameters, *(target for line in lines for target in line.targets)}
        return [*dict.fromkeys(v for line in lines for v in self.reads(line) if v not in own)]

    def tidied(self) -> list[Line]:
        return self._chained(self._inlined(self._needed()))

    def _needed(self) -> list[Line]:
        used, kept = set[str](), []
        for line in reversed(self.lines):
            if not line.targets or used.intersection(line.targets):
                used.update(self.reads(line))
                kept.append(line)
        return kept[::-1]

    def _inlined(self, lines: list[Line]) -> list[Line]:
        """What the user's code did not name, and is used once, goes where it is used. So does a
        block's result, whose name is given where the block is used."""
        uses = Counter(name for line in lines for name in self.reads(line))
        direct = Counter(name for line in lines for name in variables_in(line.value))
        meanings: dict[str, ast.expr] = {}
        kept, returned = [], lines[-1].value
        for line in lines:
            line = replace(line, value=substituted(line.value, meanings))
            target = line.targets[0] if len(line.targets) == 1 else ""
            is_returned = target in map(ast.unparse, getattr(returned, "elts", [returned]))
            is_one_of_several = isinstance(returned, ast.Tuple) and target in variables_in(returned)
            longest = LONGEST_INLINED_RESULT if is_one_of_several else LONGEST_INLINED
            is_short = len(ast.unparse(without_marks(line.value))) < longest
            is_named = self.names.get(target) and not (self.is_a_block and is_returned)
            stands_alone = line.item or not self.blocks.keys().isdisjoint(variables_in(line.value))
            if is_short and uses[target] == direct[target] == 1 and not (is_named or stands_alone):
                meanings[target] = line.value
            else:
                kept.append(line)
        return kept

    def _chained(self, lines: list[Line]) -> list[Line]:
        """Layers of one list that feed each other all assign to one name."""
        uses = Counter(name for line in lines for name in self.reads(line))
        result: list[Line] = []
        while lines:
            count = 1
            while count < len(lines) and _feeds(lines[count - 1], lines[count], uses):
                count += 1
            chain, lines = lines[:count], lines[count:]
            if count > 1 and isinstance(call := chain[0].value, ast.Call) and call.args:
                known = (self.names.get(line.targets[0]) for line in chain[::-1])
                names = next(filter(None, known), ["x"])
                result.append(Line([self.variable("x")], call.args[0]))
                call.args = [ast.Name(result[-1].targets[0]), *call.args[1:]]
                self.names |= {line.targets[0]: names for line in (result[-1], *chain)}
            result += chain
        return result


def _feeds(line: Line, following: Line, uses: Counter[str]) -> bool:
    if not (line.item and following.item == (line.item[0], line.item[1] + 1)):
        return False
    first = getattr(following.value, "args", [])[:1]
    return [getattr(each, "id", None) for each in first] == line.targets[:1] and uses[
        line.targets[0]
    ] == 1
