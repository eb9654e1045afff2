"""The line to edit, where that is not simply the line of the operation at fault."""

import ast
from collections.abc import Sequence
from typing import Any

from layerparity.diagnosis.branches import Branch, other_side, stock_call
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.placing.missing_step import line_of_the_missing_step
from layerparity.diagnosis.placing.places import Place
from layerparity.diagnosis.placing.source import lines_of, operands_of, source_at
from layerparity.diagnosis.placing.wrong_value import line_of_the_value
from parity_core.layers import Layer
from parity_core.source_lines import assignments_to


def exact_line(
    branch: Branch, place: Place, finding: Finding, layers: Sequence[Layer]
) -> str | None:
    side = branch.side
    if not place.is_known:
        return None
    if line := _line_of_a_table(branch, layers):
        return line
    if place.call and place.call.is_stock:
        return None
    if line := _line_of_a_wrong_value(side, place, finding):
        return line
    if branch.computing or finding.cures[side]:
        return None
    if place.call and (line := line_of_the_missing_step(branch, place.call)):
        return line
    return _line_of_the_operand(branch, place)


def _line_of_a_table(branch: Branch, layers: Sequence[Layer]) -> str | None:
    """Where a constructor makes the stored table that this branch gives as it is."""
    result = branch.region.result
    if not result.is_bare_weight or len(result.made_of) != 1 or result.made_of[0].is_parameter:
        return None
    (table,) = result.made_of
    for layer in (each for each in layers if table.key in {x.key for x in each.weights}):
        for value, file, offset in assignments_to(layer.native, table.own_name):
            written_out = (node for node in ast.walk(value) if isinstance(node, ast.List))
            return f"{file}:{offset + next(written_out, value).lineno}"
    return None


def _line_of_a_wrong_value(side: int, place: Place, finding: Finding) -> str | None:
    own, other = finding.cures[side], finding.cures[other_side(side)]
    wrong: Any
    if own and own.knob:
        wrong = own.old
    elif other and other.knob:
        wrong = other.new
    else:
        return None
    if place.node is None or stock_call(place.node):
        return None
    return line_of_the_value(place.node, wrong)


def _line_of_the_operand(branch: Branch, place: Place) -> str | None:
    """In a statement of several lines, the one on which the value at the cut comes in."""
    if place.line is None:
        return None
    source, number = source_at(place.line)
    for node in [*branch.region.nodes, *filter(None, [branch.region.result.node])]:
        is_in_the_file = node.spans and node.lines[0].startswith(f"{source.file}:")
        expression = source.expression_at(node.spans[0]) if is_in_the_file else None
        if expression and number in lines_of(source.statement_of(expression)):
            is_a_call = isinstance(expression, ast.Call)
            return source.line(
                next(iter(operands_of(expression)), expression) if is_a_call else expression
            )
    return None
