"""Where two runs diverge: the first place at which giving one the other's value makes them agree.

Such a place is a *cut*. Whatever differs lies between it and the shared values before it, since
all that follows has been shown to agree. The search must find the earliest cut, and only on that
evidence, never by names:

1. It takes the earliest lost nodes of both runs, and more of them only if that is not enough.
2. For each operand of those driven nodes, in run order, it tries every candidate from the fixed
   run. `candidates.py` lists them, and `patching.py` judges each.
3. If several work at one node, it takes the one that leaves the fewest nodes lost.
4. It stops at the first cut that works fully.

If no patch works, the cut is at a failing output, and nothing has confirmed it.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.alignment import Alignment, Edge, Patches
from parity_core.graph.candidates import Candidate, Candidates, offers_of
from parity_core.graph.nodes import Node, Value
from parity_core.graph.patching import Recovery, try_patches
from parity_core.graph.regions import Region, region_of
from parity_core.graph.sharing import earliest

log = logging.getLogger(__name__)

# A search looks this many weighted layers past the shared values, and then further.
DEPTHS = (1, 3)
# And this far, if a side is known to skip layers: they may be a whole block.
SKIPPED_DEPTH = 12
# At each depth. It bounds the time that a search takes to find nothing.
MOST_TRIALS = 4000


@dataclass(frozen=True)
class Cut:
    """Two values that should be one, each as the result of the region that makes it."""

    driven: Region
    fixed: Region
    # For each driven element, its place in the flattened fixed value. None if their sizes differ.
    order: Array | None
    # What takes the driven run past this cut.
    patches: Patches
    recovery: Recovery = Recovery.FULL
    # The output that the two values are, for a cut that no patch has confirmed.
    output: str | None = None


class _WorkingPatch(NamedTuple):
    candidate: Candidate
    # The candidate's array, at one use of the operand or at all of them.
    patches: Patches
    recovery: Recovery


def first_cuts(alignment: Alignment, is_skip: bool) -> Iterator[Cut]:
    """Cuts in run order, up to the first that works fully. `is_skip` says that one side is known
    to skip a layer here, so that other weights are no cause."""
    for same_node in _candidates_by_node(alignment, is_skip):
        working = [each for candidate in same_node for each in _tried(alignment, candidate)]
        if working:
            best = _best_of(alignment, working)
            yield _cut_at(alignment, best)
            if best.recovery is Recovery.FULL:
                return


def output_cut(alignment: Alignment) -> Cut | None:
    """At the first output that fails, if any does."""
    for name, sink in alignment.failing().items():
        log.info("No inner value explains the output %r, so it is compared as a whole.", name)
        driven = region_of(alignment, sink.driven, None, is_driven=True)
        fixed = region_of(alignment, sink.fixed, None, is_driven=False)
        fits = sink.order is not None and sink.order.shape == driven.array.shape
        return Cut(driven, fixed, sink.order if fits else None, Patches(), output=name)
    return None


def _candidates_by_node(alignment: Alignment, is_skip: bool) -> Iterator[Iterable[Candidate]]:
    candidates = Candidates(alignment)
    depths = (*DEPTHS, SKIPPED_DEPTH) if is_skip else DEPTHS
    for depth in depths:
        offers = offers_of(earliest(alignment.lost_fixed, depth))
        if is_skip:
            offers = {value: user for value, user in offers.items() if not value.made_of}
        found = islice(
            candidates.among(earliest(alignment.lost_driven, depth), offers), MOST_TRIALS
        )
        for _, same_node in groupby(found, key=lambda candidate: candidate.node):
            yield same_node


def _tried(alignment: Alignment, candidate: Candidate) -> list[_WorkingPatch]:
    """The ways to apply it, if it works."""
    ways = [
        Patches(dict.fromkeys(edges, candidate.array))
        for edges in _edges_to_patch(alignment, candidate)
    ]
    here, widest = Patches({candidate.edge: candidate.array}), ways[-1]
    recovery = try_patches(alignment, here, candidate.source)
    if recovery is Recovery.NONE and len(widest.edges) > 1:
        # One use may not be enough, as where a norm is written out and reads its input twice.
        recovery = try_patches(alignment, widest, candidate.source)
    if recovery is Recovery.NONE:
        return []
    return [_WorkingPatch(candidate, patches, recovery) for patches in ways]


def _edges_to_patch(alignment: Alignment, candidate: Candidate) -> list[list[Edge]]:
    """Each choice of the operand's uses that a patch might go to, the widest last."""
    operand, here = candidate.node.inputs[candidate.slot], [candidate.edge]
    is_shared = alignment.is_shared(operand)
    users = [user for user in operand.users if not is_shared or user in alignment.lost_driven]
    if users == [candidate.node] or operand.node is None:
        return [here]
    everywhere = [edge for user in users for edge in _edges_from(operand, user)]
    if is_shared:
        # It is only in the wrong place, unless a step before all its uses is missing.
        return [here, everywhere]
    return [everywhere]  # A wrong value is wrong for all that use it.


def _edges_from(value: Value, user: Node) -> list[Edge]:
    return [(user.index, slot) for slot, operand in enumerate(user.inputs) if operand is value]


def _best_of(alignment: Alignment, working: list[_WorkingPatch]) -> _WorkingPatch:
    """Values count as shared in any order, so a wrong layout may work for a while too. Only the
    rest of the run can tell."""
    distinct: dict[object, _WorkingPatch] = {}
    for each in sorted(working, key=_preference):
        distinct.setdefault((*each.patches.edges, each.candidate.array.tobytes()), each)
    rivals = list(distinct.values())
    if len(rivals) == 1:
        return rivals[0]
    log.info(
        "%d patches work before %s. The one that leaves the fewest operations lost is taken.",
        len(rivals),
        rivals[0].candidate.node.label,
    )
    return min(rivals, key=lambda each: alignment.lost_with(each.patches))


def _preference(patch: _WorkingPatch) -> tuple[int, int, int, float]:
    """By operand, and then what works best, comes earliest and needs the least transposing."""
    order = patch.candidate.order
    steps_back = np.inf if order is None else int((np.diff(order.ravel()) < 0).sum())
    return patch.candidate.slot, -patch.recovery, _when_computed(patch.candidate.source), steps_back


def _when_computed(value: Value) -> int:
    """Moves do not count, and an input comes before all nodes."""
    while value.node and not value.node.computes and value.node.data:
        _, value = value.node.data[0]
    return value.node.index if value.node else -1


def _cut_at(alignment: Alignment, patch: _WorkingPatch) -> Cut:
    candidate = patch.candidate
    log.info(
        "The runs agree again %s once %s is given what the other run's %s takes.",
        "fully" if patch.recovery is Recovery.FULL else "in part",
        candidate.node.label,
        candidate.user.label,
    )
    operand = candidate.node.inputs[candidate.slot]
    driven = region_of(alignment, operand, candidate.node, is_driven=True)
    fixed = region_of(alignment, candidate.source, candidate.user, is_driven=False)
    return Cut(driven, fixed, candidate.order, patch.patches, patch.recovery)
