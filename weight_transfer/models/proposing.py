"""The likeliest pairing, from names, shapes and the order in which tensors are used.

Tensors are paired in rounds, from those that surely have a counterpart to those that may not, so
that a spare tensor never takes the place of a needed one. Within a round, a telling name comes
first, and otherwise the n-th tensor of a size goes with the n-th of that size. As soon as a main
tensor is paired, so are the minor ones beside it.

It is only a guess. The proof tests it, and it is repaired if need be.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from parity_core.layers.matching import Matching
from weight_transfer.models.folding import FoldedKernel
from weight_transfer.models.links import Links, plan_that_equates, plans_between
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.names import TELLING
from weight_transfer.models.tensors import NamedTensor, name_likeness

log = logging.getLogger(__name__)

# Which tensors take part in each round, if they are still free.
ROUNDS: list[Callable[[NamedTensor], bool]] = [
    lambda t: t.runs and t.weight.saved and not t.minor_role and not t.is_constant,
    lambda t: t.runs and t.weight.saved,
    # One side may save as a weight what the other rebuilds.
    lambda t: t.runs,
    # Or it may use what the other does not.
    lambda t: t.weight.saved and not t.minor_role,
    lambda t: t.weight.saved,
]


class _Cost(NamedTuple):
    """Of pairing two tensors. Each field counts only where all before it are equal."""

    # Tensors that `mapping=` names most narrowly choose first.
    mapping_rank: int
    has_other_role: bool
    # The likeness of their names, negated, or 0 if that is not telling.
    by_telling_name: float
    # How far apart they are among the tensors of their size.
    distance: int
    by_any_name: float


def proposed(sources: list[NamedTensor], targets: list[NamedTensor], scopes: Scopes) -> Links:
    matching = _matched(sources, targets, scopes)
    spare_sources = [source for source in sources if source not in matching.forward]
    spare_targets = [target for target in targets if target not in matching.backward]
    ties = _ties(spare_sources, list(matching.forward))
    return Links(
        {target: matching.backward[target] for target in targets if target in matching.backward},
        unpaired_sources=[s for s in spare_sources if s.weight.saved and s not in ties],
        unpaired_targets=[t for t in spare_targets if t.weight.saved],
        ties=ties,
    )


def may_fill(source: NamedTensor, target: NamedTensor, scopes: Scopes) -> bool:
    kinds = {tensor.layer.kind for tensor in (source, target) if tensor.role}
    if len(kinds) > 1 and any(kind.is_recurrent for kind in kinds):
        return False
    if isinstance(target, FoldedKernel) and not target.can_unfold:
        return False
    return bool(plans_between(source, target)) and scopes.allows(source, target)


def _matched(
    sources: list[NamedTensor], targets: list[NamedTensor], scopes: Scopes
) -> Matching[NamedTensor]:
    matching: Matching[NamedTensor] = Matching()

    def free_pairs(
        ours: Iterable[NamedTensor], theirs: Iterable[NamedTensor]
    ) -> list[tuple[NamedTensor, NamedTensor]]:
        free_sources = [source for source in ours if source not in matching.forward]
        free_targets = [target for target in theirs if target not in matching.backward]
        return _likeliest_first(free_sources, free_targets, scopes)

    for takes_part in ROUNDS:
        for source, target in free_pairs(filter(takes_part, sources), filter(takes_part, targets)):
            if matching.add(source, target):
                _log_if_guessed(source, target, scopes)
                beside = _minor_beside(source, sources), _minor_beside(target, targets)
                for minor_source, minor_target in free_pairs(*beside):
                    matching.add(minor_source, minor_target)
    return matching


def _log_if_guessed(source: NamedTensor, target: NamedTensor, scopes: Scopes) -> None:
    if not scopes.names(source) and name_likeness(source, target) < TELLING:
        log.info("%s is paired with %s by shape and order alone.", source.name, target.name)


def _minor_beside(tensor: NamedTensor, tensors: list[NamedTensor]) -> list[NamedTensor]:
    beside = [other for other in tensors if other.group is tensor.group]
    if len(beside) == 1 and not tensor.role:  # A raw tensor alone may have any bias of its layer.
        beside = [other for other in tensors if other.layer is tensor.layer and not other.role]
    return [other for other in beside if other.minor_role and other.weight.saved]


def _likeliest_first(
    sources: list[NamedTensor], targets: list[NamedTensor], scopes: Scopes
) -> list[tuple[NamedTensor, NamedTensor]]:
    targets_by_size = _by_size(targets)
    costs = {}
    for size, same_size in _by_size(sources).items():
        pairs = product(enumerate(same_size), enumerate(targets_by_size[size]))
        for (place, source), (other_place, target) in pairs:
            if cost := _cost(source, target, abs(place - other_place), scopes):
                costs[source, target] = cost
    return sorted(costs, key=costs.__getitem__)


def _by_size(tensors: list[NamedTensor]) -> defaultdict[int, list[NamedTensor]]:
    found = defaultdict(list)
    for tensor in tensors:
        found[tensor.size].append(tensor)
    return found


def _cost(source: NamedTensor, target: NamedTensor, distance: int, scopes: Scopes) -> _Cost | None:
    """None if they cannot be paired."""
    if not may_fill(source, target, scopes):
        return None
    likeness = name_likeness(source, target)
    is_telling = likeness >= TELLING
    if source.runs != target.runs and not is_telling:
        return None
    return _Cost(
        mapping_rank=scopes.rank(source),
        has_other_role=source.minor_role != target.minor_role,
        by_telling_name=-likeness if is_telling else 0.0,
        distance=distance,
        by_any_name=-likeness,
    )


def _ties(
    spare: Sequence[NamedTensor], paired: Sequence[NamedTensor]
) -> dict[NamedTensor, NamedTensor]:
    """The source may hold two copies of a kernel, where the target has one that it uses twice."""
    ties = {}
    for extra in spare:
        if extra.minor_role or len(extra.shape) < 2 or isinstance(extra, FoldedKernel):
            continue
        stored = (other for other in paired if not isinstance(other, FoldedKernel))
        equal = next((other for other in stored if plan_that_equates(other, extra)), None)
        if equal and np.ptp(extra.read()):  # Two that are all zeros may be equal by chance.
            log.info("%s needs no counterpart, since it equals %s.", extra.name, equal.name)
            ties[extra] = equal
    return ties
