"""Repeated statements as loops, and repeated layers as comprehensions."""

import ast
from collections.abc import Mapping
from itertools import groupby

from layerparity.translation.writing.names import identifier, unused
from layerparity.translation.writing.operands import NUMBER
from layerparity.translation.writing.statements import list_item, parsed, rewritten, without_marks

LONGEST_BODY = 24


def rolled(statements: list[ast.stmt], lengths: Mapping[str, int]) -> list[ast.stmt]:
    """`lengths` are those of the lists of layers."""
    items = [
        [i for n in ast.walk(s) if (i := list_item(n)) and i[0] in lengths] for s in statements
    ]
    outlines = [
        ast.unparse(_with_names(s, {name: f"{name}[]" for name in lengths})) for s in statements
    ]
    taken = {node.id for s in statements for node in ast.walk(s) if isinstance(node, ast.Name)}

    def repeats(start: int, size: int, stride: int) -> int:
        count = 1
        while (at := start + count * size) + size <= len(statements) and all(
            outlines[at + k] == outlines[start + k]
            and items[at + k]
            == [(name, index + count * stride) for name, index in items[start + k]]
            for k in range(size)
        ):
            count += 1
        return count

    result, start = [], 0
    while start < len(statements):
        best = (0, 1, 1, 1)
        for size in range(1, min(LONGEST_BODY, len(statements) - start) + 1):
            used = {item for each in items[start : start + size] for item in each}
            for stride in (1, 0) if used and len(dict(used)) == len(used) else (0,):
                count = repeats(start, size, stride)
                if count > 2 - stride:
                    best = max(best, (count * size, -size, count, stride))
        covered, size, count, stride = best[0], abs(best[1]), *best[2:]
        body = statements[start : start + size]
        firsts = (
            dict(item for each in items[start : start + size] for item in each) if stride else {}
        )
        result += [_loop(body, firsts, count, lengths, taken)] if covered else body
        start += covered or 1
    return result


def _loop(
    body: list[ast.stmt],
    firsts: dict[str, int],
    count: int,
    lengths: Mapping[str, int],
    taken: set[str],
) -> ast.stmt:
    names: dict[str, str] = {}
    for name in firsts:
        is_plural = name.rstrip("_").endswith("s") and not name.endswith("ss")
        one = name.rstrip("_")[:-1] if is_plural else "layer"
        names[name] = unused(identifier(one), {*taken, *names.values()})
    parts = [
        f"self.{name}"
        + f"[{first or ''}:{first + count if first + count < lengths[name] else ''}]"
        * (count < lengths[name])
        for name, first in firsts.items()
    ]
    over = f"zip({', '.join(parts)}, strict=True)" if len(parts) > 1 else "".join(parts)
    (loop,) = ast.parse(
        f"for {', '.join(names.values()) or '_'} in {over or f'range({count})'}: pass"
    ).body
    assert isinstance(loop, ast.For)
    loop.body = [_with_names(statement, names) for statement in body]
    return loop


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
