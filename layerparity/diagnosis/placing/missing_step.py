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
from typing import NamedTuple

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

# By operation, the number of a line.
Numbers = dict[Node | None, int]


class _Read(NamedTuple):
    statement: ast.stmt
    # What the value is called there.
    name: ast.Name


def line_of_the_missing_step(branch: Branch, call: LayerCall) -> str | None:
    """`call` is that of the user's own layer which lacks it."""
    if not (code := code_of(call)):
        return None
    source, function = code
    numbers = _line_numbers(branch, call, source.file, function)
    made, taken = numbers.get(_maker_of_the_value(branch)), numbers.get(branch.region.user)
    last = taken or math.inf
    ready = _line_of_an_unused_operand(branch, numbers, made or 0, last)
    computing = {number for node, number in numbers.items() if node and _changes_a_signal(node)}
    reads = _reads_of_the_value(function, made, computing)
    in_between = [read for read in reads if ready < read.statement.lineno <= last]
    for read in in_between:
        if _hands_on(read, in_between):
            return source.line(read.name)
    return source.line(in_between[0].name) if ready and in_between else None


def _maker_of_the_value(branch: Branch) -> Node | None:
    """The last operation that has changed it."""
    region = branch.region
    maker = next(iter(region.entering()), region.result).node
    while maker and maker.changes_nothing:
        _, operand = maker.data[0]
        maker = operand.before_moves().node
    return maker


def _line_of_an_unused_operand(branch: Branch, numbers: Numbers, first: int, last: float) -> int:
    """The last one between these lines, or 0."""
    unused = (numbers.get(node, 0) for node in branch.graph.unused())
    return max((number for number in unused if first < number < last), default=0)


def _changes_a_signal(node: Node) -> bool:
    return node.computes and any(x.is_signal for x in node.outputs) and not node.changes_nothing


def _line_numbers(branch: Branch, call: LayerCall, file: str, function: Function) -> Numbers:
    """For each operation of the call, the line of its function that leads there."""
    numbers: Numbers = {}
    for node in (each for each in branch.graph.nodes if call in calls_around(each)):
        places = (line.rpartition(":") for line in node.lines)
        own = [int(n) for f, _, n in places if f == file and int(n) in lines_of(function)]
        if own:
            numbers[node] = own[0]
    return numbers


def _reads_of_the_value(
    function: Function, made: int | None, computing: set[int]
) -> Iterator[_Read]:
    """Of the value that the line `made` makes. With no such line, it is an argument."""
    names = set() if made else {each.arg for each in function.args.args[1:]}
    for statement in simple_statements(function):
        if made in lines_of(statement):
            names = names_assigned(statement)
            continue
        read = [name for name in names_read(statement) if name.id in names]
        if read:
            yield _Read(statement, read[0])
        if read and computing.isdisjoint(lines_of(statement)):
            names |= names_assigned(statement)
        else:
            names -= names_assigned(statement)


def _hands_on(read: _Read, reads: list[_Read]) -> bool:
    """`residual = x` does not count. It only keeps the value for later, and `x` goes on."""
    statement, name = read
    if not (isinstance(statement, ast.Assign | ast.Return) and statement.value is name):
        return False
    after = next((each.name for each in reads if each.name.lineno > name.lineno), None)
    return after is None or after.id in names_assigned(statement)
