"""The likeliest pairing, from names, shapes and the order in which tensors are used."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from parity_core.layers import Weight
from weight_transfer.models.folding import Folded
from weight_transfer.models.links import Links, ways
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.tensors import Tensor, name_likeness

# Below this, two names are alike only by chance.
TELLING = 0.5


def proposed(ours: list[Tensor], theirs: list[Tensor], scopes: Scopes) -> Links:
    pairs: dict[Tensor, Tensor] = {}

    def pair_up(
        is_wanted: Callable[[Tensor], bool], sources: Sequence[Tensor], targets: Sequence[Tensor]
    ) -> None:
        taken = set(pairs.values())
        free = (
            [s for s in sources if s not in taken and is_wanted(s)],
            [t for t in targets if t not in pairs and is_wanted(t)],
        )
        for source, target in _likeliest_first(*free, scopes):
            if target not in pairs and source not in taken:
                pairs[target] = source
                taken.add(source)
                if sources is ours:  # A bias goes with its kernel.
                    pair_up(
                        lambda t: bool(t.follows) and t.weights[0].saved,
                        _beside(source, ours),
                        _beside(target, theirs),
                    )
                    taken |= set(pairs.values())

    def runs(tensor: Tensor) -> bool:
        return tensor.order is not None and tensor.weights[0].saved

    pair_up(lambda t: runs(t) and not t.follows and not t.is_constant, ours, theirs)
    pair_up(runs, ours, theirs)
    # One side may keep as a weight what the other rebuilds, or use what the other does not.
    pair_up(lambda t: t.order is not None, ours, theirs)
    pair_up(lambda t: t.weights[0].saved and not t.follows, ours, theirs)
    pair_up(lambda t: t.weights[0].saved, ours, theirs)

    taken = set(pairs.values())
    spare = [source for source in ours if source not in taken]
    ties = {extra: twin for extra in spare if (twin := _equal_to(extra, taken))}
    left = (
        [s for s in spare if s not in ties and s.weights[0].saved],
        [t for t in theirs if t not in pairs and t.weights[0].saved],
    )
    return Links({target: pairs[target] for target in theirs if target in pairs}, left, ties=ties)


def _beside(tensor: Tensor, others: list[Tensor]) -> list[Tensor]:
    own = [other for other in others if other.group is tensor.group]
    return (
        own
        if len(own) > 1 or tensor.role
        else [o for o in others if o.layer is tensor.layer and not o.role]
    )


def _likeliest_first(
    sources: list[Tensor], targets: list[Tensor], scopes: Scopes
) -> list[tuple[Tensor, Tensor]]:
    by_size: dict[int, tuple[list[Tensor], list[Tensor]]] = defaultdict(lambda: ([], []))
    for side, tensors in enumerate((sources, targets)):
        for tensor in tensors:
            by_size[tensor.size][side].append(tensor)
    costs = {}
    for same in by_size.values():
        for place, source in enumerate(same[0]):
            for other, target in enumerate(same[1]):
                if may_fill(source, target, scopes):
                    likeness = name_likeness(source, target)
                    is_odd = source.follows != target.follows
                    if (source.order is None) == (target.order is None) or likeness >= TELLING:
                        costs[source, target] = (
                            scopes.rank(source),
                            is_odd,
                            -likeness * (likeness >= TELLING),
                            abs(place - other),
                            -likeness,
                        )
    return sorted(costs, key=costs.__getitem__)


def may_fill(source: Tensor, target: Tensor, scopes: Scopes) -> bool:
    kinds = {tensor.layer.kind for tensor in (source, target) if tensor.role}
    is_one_kind = len(kinds) < 2 or not any(kind.is_recurrent for kind in kinds)
    can_take = not isinstance(target, Folded) or target.can_unfold
    return is_one_kind and can_take and bool(ways(source, target)) and scopes.allows(source, target)


def _equal_to(extra: Tensor, paired: set[Tensor]) -> Tensor | None:
    if extra.follows or len(extra.shape) < 2 or isinstance(extra, Folded):
        return None
    own = extra.read(Weight.read)
    for other in (
        each for each in paired if not isinstance(each, Folded) and each.size == extra.size
    ):
        if any(
            np.array_equal(way.apply(other.read(Weight.read)), own) for way in ways(other, extra)
        ) and np.ptp(own):
            return other
    return None
