"""Where two runs part: the first place at which giving one the other's value makes them agree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, permutations

import numpy as np

from parity_core.arrays import Array, sample_of
from parity_core.graph.alignment import Alignment, Edge, Patches
from parity_core.graph.healing import Healing, healing
from parity_core.graph.layouts import layouts
from parity_core.graph.likeness import Content, misfit
from parity_core.graph.nodes import Node, Origin, Value
from parity_core.graph.regions import Region, first_computing, region_of

# A search looks this many weighted layers past the shared values, and then further.
DEPTHS = (1, 3)
# And this far, if a side is known to skip layers: they may be a whole block.
SKIPPED_DEPTH = 12
MOST_LAYOUTS, MOST_OPERANDS, MOST_TRIALS = 6, 120, 4000


@dataclass(frozen=True)
class Cut:
    """Two values that should be one. `order` lays the fixed one out as the driven one, and is None
    if their sizes differ. With `output`, they are that output, and nothing has confirmed them."""

    driven: Region
    fixed: Region
    order: Array | None
    patches: Patches
    healing: Healing = Healing.FULL
    output: str | None = None


def near(lost: Sequence[Node], depth: int) -> list[Node]:
    """The lost nodes that at most `depth` lost layers with weights lead to."""
    passed: dict[Node, frozenset[object]] = {}
    for node in lost:
        before = (passed.get(value.node, frozenset()) for _, value in node.data if value.node)
        passed[node] = frozenset().union(*before)
        if (
            node.computes
            and any(v.made_of for v in node.inputs)
            and any(v.varies for v in node.inputs)
        ):
            passed[node] |= {node.call if node.call and node.call.is_stock else node}
    own = {n: {n, n.call} for n in lost}
    return [node for node in lost if len(passed[node] - own[node]) <= depth]


def first_cuts(alignment: Alignment, is_skip: bool) -> Iterator[Cut]:
    """Cuts in run order, up to the first that heals fully. Past a skip, weights are no cause."""
    tried: set[tuple[Node, int, Value]] = set()
    for depth in (*DEPTHS, *[SKIPPED_DEPTH] * is_skip):
        theirs = _operands(alignment, near(alignment.lost_fixed, depth))
        theirs = {value: user for value, user in theirs.items() if not (is_skip and value.made_of)}
        trials = _trials(alignment, near(alignment.lost, depth), theirs, tried)
        for (node, slot), same_edge in groupby(
            islice(trials, MOST_TRIALS), lambda trial: trial[:2]
        ):
            healed = [
                (result, value, order, patches)
                for _, _, value, array, order in same_edge
                for spreads in [_spreads(alignment, node, slot, array)]
                if (result := _healing_at(alignment, (node.index, slot), spreads[-1], value))
                for patches in spreads
            ]
            if not healed:
                continue
            # Values count as shared in any order, so a wrong layout may heal for a while too.
            healed.sort(key=lambda each: (-each[0], _depth(each[1]), not _is_plain(each[2])))
            distinct: dict[object, tuple[Healing, Value, Array | None, Patches]] = {}
            for each in healed:
                edges = each[3].edges
                distinct.setdefault((len(edges), edges[node.index, slot].tobytes()), each)
            rivals = list(distinct.values())
            if len(rivals) > 1:
                rivals.sort(key=lambda each: alignment.lost_with(each[3]))
            result, value, order, patches = rivals[0]
            ours = region_of(alignment, node.inputs[slot], node, is_driven=True)
            fixed = region_of(alignment, value, theirs[value], is_driven=False)
            yield Cut(ours, fixed, order, patches, result)
            if result is Healing.FULL:
                return


def _healing_at(alignment: Alignment, edge: Edge, spread: Patches, source: Value) -> Healing:
    """One use may not be enough, as where a norm is written out and reads its input twice."""
    alone = healing(alignment, Patches({edge: spread.edges[edge]}), source)
    return alone or (healing(alignment, spread, source) if len(spread.edges) > 1 else alone)


def _depth(value: Value) -> int:
    """How late it is computed. Moves do not count."""
    while value.node and not value.node.computes and value.node.data:
        value = value.node.data[0][1]
    return value.node.index if value.node else -1


def _is_plain(order: Array | None) -> bool:
    return order is not None and bool((np.diff(order.ravel()) >= 0).all())


def output_cut(alignment: Alignment) -> Cut | None:
    for name, sink in alignment.failing().items():
        ours = region_of(alignment, sink.driven, None, is_driven=True)
        theirs = region_of(alignment, sink.fixed, None, is_driven=False)
        order = (
            sink.order if sink.order is not None and sink.order.shape == ours.array.shape else None
        )
        return Cut(ours, theirs, order, Patches(), output=name)
    return None


def _spreads(alignment: Alignment, node: Node, slot: int, array: Array) -> list[Patches]:
    """A wrong value is wrong for all that use it. A shared one is only in the wrong place, unless
    a step before all its uses is missing."""
    value, here = node.inputs[slot], [(node.index, slot)]
    is_shared = alignment.is_shared(value)
    users = [user for user in value.users if not is_shared or user in alignment.lost]
    edges = [
        (user.index, at) for user in users for at, each in enumerate(user.inputs) if each is value
    ]
    if users == [node] or not value.node:
        return [Patches(dict.fromkeys(here, array))]
    return [Patches(dict.fromkeys(each, array)) for each in [here] * is_shared + [edges]]


def _operands(alignment: Alignment, nodes: Sequence[Node]) -> dict[Value, Node]:
    """The distinct arrays that these nodes take, each with its first user."""
    found: dict[object, tuple[Value, Node]] = {}
    for node in nodes:
        for _, value in node.data:
            if value.array.size > 1 or value.varies:
                key = (
                    value.array.shape,
                    sample_of(value.array)[:64].tobytes(),
                    value.array.sum(dtype=np.complex128),
                )
                if key not in found or (node.computes and not found[key][1].computes):
                    found[key] = value, node
    # The steps inside a stock layer come last: a recurrent one has thousands.
    ranked = sorted(found.values(), key=lambda each: _is_inner(*each))
    kept = {value for value, _ in ranked[:MOST_OPERANDS]}
    # What an operation takes is in the layout that the user knows; a move may be halfway there.
    by_use = sorted(
        found.values(), key=lambda each: (first_computing(each[1]).index, not each[1].computes)
    )
    return {value: node for value, node in by_use if value in kept}


def _place(node: Node) -> object:
    return (node.call.path, node.name, node.lines) if node.call and node.lines else node


def _is_inner(value: Value, user: Node) -> bool:
    return bool(user.call and user.call.is_stock and value.node and value.node.call is user.call)


def _trials(
    alignment: Alignment,
    nodes: Sequence[Node],
    theirs: dict[Value, Node],
    tried: set[tuple[Node, int, Value]],
) -> Iterator[tuple[Node, int, Value, Array, Array | None]]:
    # One of several pieces is no stand-in for the whole.
    places = Counter(map(_place, alignment.fixed.nodes))
    for node in nodes:
        is_reshaping = not node.computes and len(node.data) == 1
        for slot, own in () if is_reshaping else node.data:
            ours = alignment.operands(node)[slot]
            if (
                ours is None
                or not (ours.size > 1 or own.varies)
                or (node.index, slot) in alignment.patches.edges
            ):
                continue
            for value, user in theirs.items():
                if (node, slot, value) not in tried and _may_stand_for(value, own):
                    tried.add((node, slot, value))
                    for array, order in _laid(
                        alignment,
                        value,
                        ours,
                        is_fed=user.computes and node.computes and places[_place(user)] == 1,
                    ):
                        yield node, slot, value, array, order


def _may_stand_for(value: Value, own: Value) -> bool:
    is_stored = [each.origin is Origin.WEIGHT or bool(each.made_of) for each in (value, own)]
    if any(is_stored):
        return not (value.varies or own.varies) and value.array.size == own.array.size
    return value.is_signal == own.is_signal or not (value.varies and own.varies)


def _laid(
    alignment: Alignment, value: Value, ours: Array, is_fed: bool
) -> Iterator[tuple[Array, Array | None]]:
    """The fixed value in the likeliest layouts, unless the driven run has it so already."""
    theirs = value.array
    are_masks = not value.is_signal and _is_mask(theirs) and _is_mask(ours)
    if not are_masks and (theirs.dtype.kind in "iu", theirs.dtype == bool) != (
        ours.dtype.kind in "iu",
        ours.dtype == bool,
    ):
        return
    places = np.arange(theirs.size).reshape(theirs.shape)
    if theirs.size != ours.size and value in alignment.index.contents:
        places = places[tuple(map(slice, alignment.index.contents[value].core.shape))]
    orders = (
        [places.ravel()[order] for order in layouts(places.shape, ours.shape)]
        if theirs.size
        else []
    )
    if theirs.size != ours.size and not are_masks and value.varies:
        orders = [
            order for order in orders if Content(ours, alignment.tolerance).core.size == places.size
        ]
    apart = [misfit(sample_of(theirs.ravel()[order]), sample_of(ours)) for order in orders]
    if min(apart, default=np.inf) <= alignment.tolerance and len(orders) == 1:
        return
    for index in np.argsort(apart, kind="stable")[:MOST_LAYOUTS]:
        array = theirs.ravel()[orders[index]]
        if misfit(array, ours) > alignment.tolerance:
            yield array.astype(ours.dtype), orders[index]
    if not orders and is_fed and value.varies and theirs.ndim == ours.ndim > 1:
        yield from ((array.astype(ours.dtype), None) for array in _of_other_sizes(theirs, ours))


def _is_mask(array: Array) -> bool:
    return array.dtype == bool or (array.size > 2 and bool(((array == 0) | (array == 1)).all()))


def _of_other_sizes(theirs: Array, ours: Array) -> Iterator[Array]:
    """In each axis order that keeps the first axis and as many sizes as can be."""
    orders = (
        [(0, *rest) for rest in permutations(range(1, min(theirs.ndim, 5)))]
        if theirs.ndim <= 5
        else []
    )
    kept = [
        sum(theirs.shape[axis] == n for axis, n in zip(o, ours.shape, strict=True)) for o in orders
    ]
    for order, count in zip(orders, kept, strict=True):
        is_reduced = any(
            (theirs.shape[axis] == 1) != (n == 1) for axis, n in zip(order, ours.shape, strict=True)
        )
        if count == max(kept) >= min(2, ours.ndim - 1) and not is_reduced:
            yield theirs.transpose(order)
