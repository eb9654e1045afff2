"""Repeated statements as loops, and repeated layers as comprehensions.

From each statement on, bodies of every length are tried. A body repeats if the statements after it
are the same, but for taking the next item of each list of layers, or the very same item again. The
repeat that covers the most statements becomes a loop, and of equals the one with the shortest body.
"""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import groupby

from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.syntax import (
    NUMBER,
    list_item,
    parsed,
    rewritten,
    without_marks,
)

LONGEST_BODY = 24
# Two layers of a list are worth a loop. The same statement twice reads better as it is.
FEWEST_OVER_LISTS, FEWEST_OVER_A_RANGE = 2, 3


@dataclass(frozen=True)
class _Repeat:
    """A body of `size` statements. `firsts` has the first item of each list that it runs over."""

    size: int
    count: int
    firsts: dict[str, int]


def rolled(
    statements: list[ast.stmt], lengths: Mapping[str, int], reserved: Collection[str]
) -> list[ast.stmt]:
    """`lengths` are those of the lists of layers."""
    for each in statements:
        if isinstance(each, ast.If):
            each.body, each.orelse = (
                rolled(s, lengths, reserved) for s in (each.body, each.orelse)
            )
    finder = _Finder(statements, lengths)
    taken = {node.id for s in statements for node in ast.walk(s) if isinstance(node, ast.Name)}
    result, start = [], 0
    while start < len(statements):
        repeat = finder.best_from(start)
        if repeat is None:
            result.append(statements[start])
            start += 1
            continue
        names: dict[str, str] = {}
        for name in repeat.firsts:
            names[name] = unused(identifier(_singular(name), reserved), {*taken, *names.values()})
        result.append(_loop(statements[start : start + repeat.size], repeat, lengths, names))
        start += repeat.size * repeat.count
    return result


class _Finder:
    def __init__(self, statements: list[ast.stmt], lengths: Mapping[str, int]) -> None:
        # For each statement: the items of lists that it uses, and its text without their places.
        self._items = [
            [item for node in ast.walk(s) if (item := list_item(node)) and item[0] in lengths]
            for s in statements
        ]
        blanks = {name: f"{name}[]" for name in lengths}
        self._outlines = [ast.unparse(_with_names(each, blanks)) for each in statements]

    def best_from(self, start: int) -> _Repeat | None:
        found = []
        for size in range(1, min(LONGEST_BODY, len(self._items) - start) + 1):
            used = dict.fromkeys(i for each in self._items[start : start + size] for i in each)
            firsts = dict(iter(used))
            takes_one_of_each = bool(used) and len(firsts) == len(used)
            if takes_one_of_each and (count := self._count(start, size, 1)) >= FEWEST_OVER_LISTS:
                found.append(_Repeat(size, count, firsts))
            if (count := self._count(start, size, 0)) >= FEWEST_OVER_A_RANGE:
                found.append(_Repeat(size, count, {}))
        return max(found, key=lambda each: (each.size * each.count, -each.size), default=None)

    def _count(self, start: int, size: int, stride: int) -> int:
        def repeats(first: int, count: int) -> bool:
            later = first + count * size
            moved = [(name, place + count * stride) for name, place in self._items[first]]
            return self._outlines[later] == self._outlines[first] and self._items[later] == moved

        count = 1
        while start + (count + 1) * size <= len(self._items):
            if not all(repeats(first, count) for first in range(start, start + size)):
                break
            count += 1
        return count


def _singular(name: str) -> str:
    is_plural = name.rstrip("_").endswith("s") and not name.endswith("ss")
    return name.rstrip("_")[:-1] if is_plural else "layer"


def _loop(
    body: list[ast.stmt], repeat: _Repeat, lengths: Mapping[str, int], names: dict[str, str]
) -> ast.stmt:
    parts = [_part_of(n, first, repeat.count, lengths[n]) for n, first in repeat.firsts.items()]
    if len(parts) > 1:
        over = f"zip({', '.join(parts)}, strict=True)"
    else:
        over = parts[0] if parts else f"range({repeat.count})"
    (loop,) = ast.parse(f"for {', '.join(names.values()) or '_'} in {over}: pass").body
    assert isinstance(loop, ast.For)
    loop.body = [_with_names(statement, names) for statement in body]
    return loop


def _part_of(name: str, first: int, count: int, length: int) -> str:
    if count == length:
        return f"self.{name}"
    return f"self.{name}[{first or ''}:{first + count if first + count < length else ''}]"


def _with_names(statement: ast.stmt, names: Mapping[str, str]) -> ast.stmt:
    def change(node: ast.AST) -> ast.AST | None:
        item = list_item(node)
        return ast.Name(names[item[0]]) if item and item[0] in names else None

    return rewritten(statement, change)


def as_list(layers: list[ast.expr], hints: str) -> ast.expr:
    runs = [
        list(run) for _, run in groupby(layers, key=lambda layer: ast.dump(without_marks(layer)))
    ]
    parts = [
        f"{ast.unparse(run[0])} for _ in range({NUMBER}({len(run)}, {hints}))"
        if len(run) > 1
        else ast.unparse(run[0])
        for run in runs
    ]
    if len(runs) > 1:
        parts = [
            f"*({part})" if len(run) > 1 else part for part, run in zip(parts, runs, strict=True)
        ]
    return parsed(f"[{', '.join(parts)}]")
