"""Lines that run no operation, and yet are where a fault is mended."""

import ast
import linecache
import re
from collections.abc import Sequence

from layerparity.diagnosis.branches import Branch
from layerparity.diagnosis.placing.places import Place
from parity_core.layers import Layer
from parity_core.source_lines import assignments_to

# A missing step is looked for between two lines that are no further apart than this.
LONGEST_GAP = 12

_PASSES_ON = re.compile(r"\s*\w+ = \(?\w+\)?\s*(#.*)?")


def line_of_a_table(branch: Branch, layers: Sequence[Layer]) -> str | None:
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


def line_that_passes_on(branch: Branch, place: Place) -> str | None:
    """For a side that lacks a step: the one line that only hands the value on, between the line
    that makes it and the line that takes it."""
    region = branch.region
    ends = [Place(place.call, node).line for node in (region.result.node, region.user)]
    if branch.computing or not (ends[0] and ends[1]):
        return None
    (file, _, first), (other_file, _, last) = (end.rpartition(":") for end in ends if end)
    between = range(int(first) + 1, int(last))
    if file != other_file or len(between) > LONGEST_GAP:
        return None
    found = [n for n in between if _PASSES_ON.fullmatch(linecache.getline(file, n).rstrip())]
    return f"{file}:{found[0]}" if len(found) == 1 else None
