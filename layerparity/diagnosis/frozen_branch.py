"""A branch on a size that an export or a compiler has frozen.

The live side runs other lines in a case that fails than in one that passes, while the file or the
compiled side runs the same operations in both.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from layerparity.diagnosis.branches import REFERENCE, other_side
from layerparity.results import Fault
from layerparity.search.trials import Check, Outcome, Trials
from layerparity.views.text import short_source
from parity_core.errors import Unsupported
from parity_core.graph.nodes import Graph, Node
from parity_core.pair import ROLES
from parity_core.side import Capability
from parity_core.space import Case

# What a step that only one side takes looks like. Any other cause is a fault of its own.
_LIKE_A_BRANCH = ("operation", "shape", "padding", "unknown")


def frozen_branch(trials: Trials, fault: Fault, outcomes: Sequence[Outcome]) -> Fault | None:
    """`fault` as one, if it lies in the layer that branches."""
    sides, cases = trials.pair.sides, _nearest_pass_and_failure(outcomes)
    frozen = [i for i, x in enumerate(sides) if x.has_stand_in or not x.can(Capability.PATCH)]
    if cases is None or len(frozen) != 1 or fault.cause not in _LIKE_A_BRANCH:
        return None

    def traced(side: int) -> list[Graph]:
        return [sides[side].trace(trials.set_up(case), trials.pair.mode()) for case in cases]

    live = other_side(frozen[0])
    layer = (fault.layer, fault.port_layer)[live]
    with suppress(Unsupported):
        if _have_the_same_operations(*traced(frozen[0])):
            for node, runs, skips in _run_in_one_case(traced(live), cases):
                if layer is None or node.call is None or node.call.path == layer:
                    return _fault(fault, live, node, runs, skips)
    return None


def _nearest_pass_and_failure(outcomes: Sequence[Outcome]) -> tuple[Case, Case] | None:
    plain = [x for x in outcomes if x.case.is_usual and x.check is Check.OUTPUTS]
    passing = [x.case for x in plain if x.informative and not x.failed]
    failing = [x.case for x in plain if x.failed]
    if not (passing and failing):
        return None
    good = max(passing, key=lambda case: case.size)
    return good, min(failing, key=lambda case: abs(case.size - good.size))


def _have_the_same_operations(one: Graph, other: Graph) -> bool:
    return bool(one.nodes) and [x.name for x in one.nodes] == [x.name for x in other.nodes]


def _run_in_one_case(
    graphs: Sequence[Graph], cases: Sequence[Case]
) -> Iterator[tuple[Node, Case, Case]]:
    """Each operation on a line that only one case runs, with that case and the other."""
    for own, other in ((1, 0), (0, 1)):
        others = {node.lines[0] for node in graphs[other].nodes if node.lines}
        for node in graphs[own].nodes:
            if node.lines and node.lines[0] not in others:
                yield node, cases[own], cases[other]


def _fault(found: Fault, live: int, node: Node, runs: Case, skips: Case) -> Fault:
    line, layer = node.lines[0], node.call.path if node.call else None
    evidence = (
        f"the {ROLES[live]} runs {short_source(line)} at {runs.sizes_in_words} and not at "
        f"{skips.sizes_in_words}, but the {ROLES[other_side(live)]} runs the same operations at "
        "both, as when a trace has frozen a branch"
    )
    if live == REFERENCE:
        return Fault("frozen-branch", evidence, None, layer, found.port_layer, line)
    return Fault("frozen-branch", evidence, None, found.layer, layer, found.source, line)
