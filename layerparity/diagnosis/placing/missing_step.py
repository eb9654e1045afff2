"""The line on which a missing step belongs, where the source shows that.

A side that lacks a step hands a value straight from the operation that makes it to the one that
takes it. The step could go on the line of either. But the source often says more:

1. The side may compute the step's other operand and never use it, as with a lost residual. The step
   then belongs where the value is first read after that.
2. A statement on the way may run no operation and only hand the value on, as `return x` does.
"""

import ast
import math
from collections.abc import Iterator

from layerparity.diagnosis.branches import Branch
from layerparity.diagnosis.placing.places import calls_around
from layerparity.diagnosis.placing.source import (
    Function,
    code_of,
    lines_of,
    names_assigned,
    names_read,
    simple_statements,
)
from parity_core.graph.nodes import Node
from parity_core.operations import LayerCall


def line_of_the_missing_step(branch: Branch, call: LayerCall) -> str | None:
    """`call` is that of the user's own layer which lacks it."""
    if not (code := code_of(call)):
        return None
    source, function = code
    numbers = _line_numbers(branch, call, source.file, function)
    region = branch.region
    maker = next(iter(region.entering()), region.result).node
    while maker and maker.changes_nothing:
        maker = maker.data[0][1].before_moves().node
    made = numbers.get(maker) if maker else None
    taken = numbers.get(region.user) if region.user else None
    unused = [numbers[node] for node in branch.graph.unused() if node in numbers]
    ready = max((n for n in unused if (made or 0) < n < (taken or math.inf)), default=None)
    computing = {number for node, number in numbers.items() if _changes_a_signal(node)}
    reads = [
        (statement, name)
        for statement, name in _reads_of_the_value(function, made, computing)
        if (ready or 0) < statement.lineno <= (taken or math.inf)
    ]
    names = [name for _, name in reads]
    handing_on = [name for statement, name in reads if _hands_on(statement, name, names)]
    if handing_on:
        return source.line(handing_on[0])
    return source.line(reads[0][1]) if ready and reads else None


def _changes_a_signal(node: Node) -> bool:
    return node.computes and any(x.is_signal for x in node.outputs) and not node.changes_nothing


def _line_numbers(
    branch: Branch, call: LayerCall, file: str, function: Function
) -> dict[Node, int]:
    """For each operation of the call, the line of its function that leads there."""
    numbers = {}
    for node in (each for each in branch.graph.nodes if call in calls_around(each)):
        places = (line.rpartition(":") for line in node.lines)
        own = [int(n) for f, _, n in places if f == file and int(n) in lines_of(function)]
        if own:
            numbers[node] = own[0]
    return numbers


def _reads_of_the_value(
    function: Function, made: int | None, computing: set[int]
) -> Iterator[tuple[ast.stmt, ast.Name]]:
    """Each statement that reads the value which that line makes, with the name that it has there.
    One that is not made in the function is an argument."""
    names = set() if made else {each.arg for each in function.args.args[1:]}
    for statement in simple_statements(function):
        if made in lines_of(statement):
            names = names_assigned(statement)
            continue
        read = [name for name in names_read(statement) if name.id in names]
        if read:
            yield statement, read[0]
        if read and computing.isdisjoint(lines_of(statement)):
            names |= names_assigned(statement)
        else:
            names -= names_assigned(statement)


def _hands_on(statement: ast.stmt, name: ast.Name, following: list[ast.Name]) -> bool:
    """`residual = x` does not count. It only keeps the value for later, and `x` goes on."""
    if not (isinstance(statement, ast.Assign | ast.Return) and statement.value is name):
        return False
    after = next((each for each in following if each.lineno > name.lineno), None)
    return after is None or after.id in names_assigned(statement)
