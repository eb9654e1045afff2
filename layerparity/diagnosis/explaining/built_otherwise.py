"""The two sides are built so differently here that their operations cannot be compared.

One goes through a loop where the other works at once, or their layers use weights that the run has
made itself. Any other explanation would blame code that is right.
"""

from layerparity.diagnosis.branches import Branch, reference_first, stock_call
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding
from parity_core.graph.nodes import Node
from parity_core.graph.pieces import LOOSER, first_stray

# One line may do the same thing twice, as to a query and a key. More often than that is a loop.
MOST_WITHOUT_A_LOOP = 2


def later_round(clues: Clues) -> Finding | None:
    """The first round of one side's loop is right, and a later one is not."""
    for branch in clues.branches:
        other = clues.branches.opposite(branch)
        if clues.cures[branch.side] or not _loops(branch) or _loops(other):
            continue
        stray = first_stray(branch.graph, [other.graph], LOOSER * branch.tolerance)
        if stray and _rounds_of(branch, stray)[0] is not stray:
            evidence = (
                f"the {branch.role} goes through a loop here, by chunks or steps, and the "
                f"{other.role} works at once. The first step agrees and a later one does not, so "
                "the fault lies in what a step knows of those before it"
            )
            return Finding("state", evidence, None, reference_first(branch.side, stray, None))
    return None


def weights_of_the_run(clues: Clues) -> Finding | None:
    for branch in clues.branches:
        for call in dict.fromkeys(filter(None, map(stock_call, branch.computing))):
            layer = branch.layer(call)
            uses_stored = any(node.weights for node in branch.graph.nodes if node.call is call)
            if layer and layer.weights and not uses_stored:
                evidence = (
                    f"the {branch.role}'s {layer.class_name} uses weights that this very run has "
                    "made or updated, so the difference may lie in how it did that"
                )
                return Finding("unknown", evidence, None, confirmed=False, has_a_place=False)
    return None


def _loops(branch: Branch) -> bool:
    region = branch.region
    for node in (*region.own, *filter(None, [region.user])):
        rounds = _rounds_of(branch, node)
        if len(rounds) > (1 if stock_call(node) else MOST_WITHOUT_A_LOOP):
            return True
    return False


def _rounds_of(branch: Branch, node: Node) -> list[Node]:
    """Each time that its layer runs it from its line. A stock layer's own steps count once."""
    path = node.call.path if node.call else None
    found: dict[object, Node] = {}
    for each in branch.graph.nodes if node.lines else [node]:
        if (each.name, each.lines, each.call.path if each.call else None) == (
            node.name,
            node.lines,
            path,
        ):
            found.setdefault(stock_call(each) or each, each)
    return [node if stock_call(node) and x.call is node.call else x for x in found.values()]
