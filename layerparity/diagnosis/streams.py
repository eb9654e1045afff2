"""Faults of a stream. The first question is whether a single chunk agrees.

If it does not, the fault is an ordinary one, and that case goes to the usual search. If it does,
the fault lies in what is carried from chunk to chunk. The stream is then traced in its chunks, and
held against whole runs: the other side's, and its own in a single chunk.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from layerparity.diagnosis.branches import other_side, reference_first, stock_call
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.frames import FirstFrame, first_frame
from layerparity.diagnosis.placing.methods import Owners
from layerparity.diagnosis.placing.places import place_of
from layerparity.diagnosis.values import ValueFaults
from layerparity.results import Fault
from layerparity.search.planning import small_cases
from layerparity.search.trials import Outcome, Trials
from layerparity.views.text import short_source
from parity_core.divergence import SHARED_WITHIN
from parity_core.errors import Unsupported
from parity_core.graph.likeness import Content, Index
from parity_core.graph.nodes import Graph, Node
from parity_core.graph.pieces import LOOSER, carried_into, first_stray
from parity_core.side import Mode, Side
from parity_core.space import Case
from parity_core.streams import ONE_CHUNK

# Every step adds to a trace, so a failure in up to this many is preferred.
FEW_STEPS = 12

SINGLE_AGREES = "a single chunk agrees, so the fault lies in what is carried from chunk to chunk"
_FLUSH = "if the step still holds output at the end, give the Stream a flush"


class _Spot(NamedTuple):
    layer: str | None
    line: str | None


_NOWHERE = _Spot(None, None)


def stream_faults(search: ValueFaults, failures: list[Outcome]) -> list[Fault] | None:
    """None if they are ordinary ones, which `search` has then looked for. The most telling of the
    `failures` comes first."""
    trials = search.trials
    alike = [each for each in failures if each.check is failures[0].check]
    alike.sort(key=lambda each: max(trials.chunkings.steps(each.case), FEW_STEPS))
    for failure in alike:
        frame = first_frame(trials, failure)
        if not (frame and frame.is_past_the_end):
            break
    else:
        return [Fault("shape", "the stream ends early, and agrees as far as it goes", _FLUSH)]
    single = _in_a_single_chunk(trials, failure.case)
    if single and single.failed:
        search.look_at(single)
        return None
    if _are_cut_alike(trials, failure.case):  # Then the two runs can be aligned as they are.
        search.notes += [f"{SINGLE_AGREES.capitalize()}."] * bool(single)
        search.look_at(failure)
        return None
    return [_carried(trials, trials.unpadded_if_it_still_fails(failure), single, frame)]


def _in_a_single_chunk(trials: Trials, case: Case) -> Outcome | None:
    """The same input if that tells, and else one that is as long as the largest chunk."""
    chunkings = trials.chunkings
    whole = trials.run(replace(case, chunks=ONE_CHUNK, is_thorough=False))
    is_allowed = chunkings.steps(replace(case, chunks=())) == 1
    # A step need not take more than it is declared to, so beyond that only a pass counts.
    if whole.gaps and not whole.errors and (is_allowed or not whole.failed):
        return whole if whole.failed or whole.informative else None
    _, chunking = min(chunkings, key=lambda each: each[1].stream.sizes[-1])
    length = chunking.length_for(chunking.stream.sizes[-1])
    if shorter := chunkings.with_length(whole.case, chunking, length):
        outcome = trials.run(shorter)
        if outcome.gaps and not outcome.errors and (outcome.failed or outcome.informative):
            return outcome
    return None


def _are_cut_alike(trials: Trials, case: Case) -> bool:
    sizes = [trials.chunkings.sizes(side, case) for side, _ in trials.chunkings]
    return len(sizes) == 2 and sizes[0] == sizes[1]


def _carried(
    trials: Trials, failure: Outcome, single: Outcome | None, frame: FirstFrame | None
) -> Fault:
    if single:
        seen = SINGLE_AGREES
    elif frame and frame.chunk > 1:
        seen = "the first chunk agrees, so the fault lies in what is carried from chunk to chunk"
    else:
        seen = "the stream differs from its first chunk on"
    is_carried = bool(single or (frame and frame.chunk > 1))
    finding = Finding("state" if is_carried else "unknown", seen, None)
    for side, _ in reversed(list(trials.chunkings)):  # The port is the likelier.
        with suppress(Unsupported):
            if fault := _placed(trials, side, failure, single, finding):
                return fault
    return Fault(finding.cause, finding.evidence, finding.fix)


def _placed(
    trials: Trials, side: Side, failure: Outcome, single: Outcome | None, finding: Finding
) -> Fault | None:
    pair, index, owners = trials.pair, trials.pair.sides.index(side), Owners(side)
    chunked = side.trace(trials.set_up(failure.case), Mode(hooks=(owners, *pair.hooks)))
    if chunked.error:
        node = chunked.nodes[-1] if chunked.nodes else None
    else:
        wholes = _whole_runs(trials, index, failure.case, single)
        tolerance = LOOSER * SHARED_WITHIN * pair.precision.floor
        node = first_stray(chunked, wholes, tolerance) if wholes else None
    if node is None:
        return None
    seen = f"raises {chunked.error}" if chunked.error else _what_strays(node, chunked)
    own = _Spot(owners.path_of(node), place_of(node).line)
    other = _counterpart(trials, index, own, single.case) if single else _NOWHERE
    in_reference, in_port = reference_first(index, own, other)
    return Fault(
        finding.cause,
        f"{finding.evidence}: the {pair.role_of(side)} {seen}",
        finding.fix,
        layer=in_reference.layer,
        port_layer=in_port.layer,
        source=in_reference.line,
        port_source=in_port.line,
    )


def _what_strays(node: Node, chunked: Graph) -> str:
    call = stock_call(node)  # Users know a stock layer, and not the operations inside it.
    name = type(call.layer).__name__ if call else node.name
    seen = f"first gives a value that a whole run does not have, in {name}"
    if lines := dict.fromkeys(short_source(x.lines[0]) for x in carried_into(node, chunked)):
        return f"{seen}, which takes what an earlier chunk made at {' and '.join(lines)}"
    return seen


def _whole_runs(trials: Trials, index: int, case: Case, single: Outcome | None) -> list[Graph]:
    """Those that show their insides. The stream's own counts if it is known to be right."""
    pair, arrays = trials.pair, trials.set_up(replace(case, chunks=ONE_CHUNK))
    is_own_right = single is not None and single.case.shape == case.shape
    graphs = []
    for side in (pair.sides[other_side(index)], *[pair.sides[index]] * is_own_right):
        with suppress(Unsupported):
            graphs.append(side.trace(arrays, pair.mode()))
    return [graph for graph in graphs if graph.nodes and not graph.error]


def _counterpart(trials: Trials, index: int, own: _Spot, single: Case) -> _Spot:
    """In a single chunk the two sides agree, so the other one computes the same somewhere."""
    pair, space = trials.pair, trials.space
    if space.is_recorded and space.drawn:  # It holds the insides of few cases.
        single = replace(next(small_cases(space, single.seed)), chunks=ONE_CHUNK)
    arrays, owners = trials.set_up(single), [Owners(side) for side in pair.sides]
    try:
        graphs = [
            side.trace(arrays, Mode(hooks=(each, *pair.hooks)))
            for side, each in zip(pair.sides, owners, strict=True)
        ]
    except Unsupported:
        return _NOWHERE

    def spot_of(side: int, node: Node) -> _Spot:
        return _Spot(owners[side].path_of(node), place_of(node).line)

    other, tolerance = other_side(index), LOOSER * SHARED_WITHIN * pair.precision.floor
    theirs = Index((value for value in graphs[other].values() if value.is_computed), tolerance)
    for node in (x for x in graphs[index].nodes if x.computes and spot_of(index, x) == own):
        for result in (Content(x.array, tolerance) for x in node.outputs if x.is_activation):
            changes_nothing = any(result.is_like(Content(x.array, tolerance)) for _, x in node.data)
            if not changes_nothing and (same := theirs.find(result)) and same[0].node:
                return spot_of(other, same[0].node)
    return _NOWHERE
