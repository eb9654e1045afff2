"""Aligning two runs by the values that they share, whatever their names and layouts.

One run is fixed. The other is driven: it is computed again, node by node, and wherever it meets a
value of the fixed run it goes on from that very value. So rounding never adds up, and past a patch
the two can agree again.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from parity_core.arrays import Array, is_float
from parity_core.errors import ModelError
from parity_core.graph.likeness import Content, Index, misfit
from parity_core.graph.nodes import Graph, Node, Origin, Value, ancestors

# A node's index, and the position of one of its operands.
Edge = tuple[int, int]


@dataclass
class Sink:
    """An output of both runs. `order` lays the fixed one out as the driven one, if that can be.
    Where `real` is False, the driven one holds padding."""

    driven: Value
    fixed: Value
    order: Array | None = None
    real: Array | None = None

    def agrees(self, array: Array | None, tolerance: float) -> bool:
        if array is None or self.order is None or array.shape != self.order.shape:
            return False
        theirs = self.fixed.array.ravel()[self.order]
        if self.real is not None:
            array, theirs = array[self.real], theirs[self.real]
        return is_float(array) == is_float(theirs) and misfit(array, theirs) <= tolerance


@dataclass
class Patches:
    """What the driven run is given in place of its own: operands by edge, and weights by key."""

    edges: dict[Edge, Array] = field(default_factory=dict)
    weights: dict[int, Array] = field(default_factory=dict)


class Alignment:
    def __init__(
        self,
        driven: Graph,
        fixed: Graph,
        sinks: Mapping[str, Sink],
        tolerance: float,
        patches: Patches | None = None,
    ) -> None:
        self.driven, self.fixed, self.sinks, self.tolerance = driven, fixed, dict(sinks), tolerance
        self.patches = Patches()
        self.index = Index((v for v in fixed.values() if v.origin is not Origin.WEIGHT), tolerance)
        self.weights = {v.weight.key: v for v in driven.values() if v.weight}
        # The driven values that are no longer as recorded. None if one cannot be computed.
        self._now: dict[Value, Array | None] = {}
        self.twins: dict[Value, list[Value]] = {}
        for value in driven.values():
            if value.origin in (Origin.INPUT, Origin.CONSTANT):
                self._match(value, value.array, may_replace=False)
        self.apply(patches or Patches())

    def array(self, value: Value) -> Array | None:
        return self._now.get(value, value.array)

    def operands(
        self, node: Node, trial: Mapping[Value, Array] | None = None
    ) -> list[Array | None]:
        given = [trial[v] if trial and v in trial else self.array(v) for v in node.inputs]
        return [self.patches.edges.get((node.index, slot), each) for slot, each in enumerate(given)]

    def apply(self, patches: Patches) -> None:
        """Give the driven run these, and compute what follows from them."""
        self.patches.edges |= patches.edges
        self.patches.weights |= patches.weights
        changed = {self.weights[key] for key in patches.weights if key in self.weights}
        self._now |= {value: patches.weights[value.weight.key] for value in changed if value.weight}
        patched = {index for index, _ in patches.edges}
        for node in self.driven.nodes:
            is_stale = node.index in patched or not changed.isdisjoint(node.inputs)
            if is_stale or (node.outputs and node.outputs[0] not in self.twins):
                arrays = replayed(node, self.operands(node)) if is_stale else None
                for index, value in enumerate(node.outputs):
                    before = self.array(value)
                    self._match(value, (arrays[index] if arrays else None) if is_stale else before)
                    after = self.array(value)
                    if before is None or after is None or not np.array_equal(before, after):
                        changed.add(value)
        self._find_lost()

    def lost_with(self, patches: Patches) -> tuple[int, int]:
        """How many nodes would still be lost with these patches, and how many outputs fail."""
        trial = copy.copy(self)
        trial._now, trial.twins = dict(self._now), dict(self.twins)
        trial.patches = Patches(dict(self.patches.edges), dict(self.patches.weights))
        trial.apply(patches)
        return len(trial.lost), len(trial.failing_sinks)

    def is_shared(self, value: Value) -> bool:
        """Of a value of either run."""
        return value in self._shared

    def failing(self) -> dict[str, Sink]:
        sinks = self.sinks.items()
        return {n: s for n, s in sinks if not s.agrees(self.array(s.driven), self.tolerance)}

    def drop(self, name: str) -> None:
        del self.sinks[name]
        self._find_lost()

    def _match(self, value: Value, array: Array | None, may_replace: bool = True) -> None:
        self.twins[value] = []
        if array is not None and not (value.made_of and not _computed(value)):
            content = Content(array, self.tolerance)
            # A mask that hides nothing is like any other, and would hide how it was made.
            is_blank = (
                content.core.size == 1 and value.varies and not value.is_signal and array.ndim > 1
            )
            self.twins[value] = [] if is_blank else self.index.find(content)
            if value.varies and content.core.size == 1:
                self.twins[value] = [
                    twin
                    for twin in self.twins[value]
                    if twin.varies and twin.array.size == array.size
                ]
            if self.twins[value] and may_replace and is_float(array) and np.isfinite(array).all():
                laid = self.index.contents[self.twins[value][0]].laid_as(content)
                array = (
                    array
                    if laid is None
                    else np.broadcast_to(laid, array.shape).astype(array.dtype)
                )
        if array is not value.array:
            self._now[value] = array

    def _find_lost(self) -> None:
        """Lost nodes are those from which a failing output is reached past no shared value."""
        self._shared = {v for v, twins in self.twins.items() if twins}
        self._shared |= {twin for twins in self.twins.values() for twin in twins}
        self._share_chunks()
        self.failing_sinks = failing = list(self.failing().values())
        self.lost = ancestors((sink.driven for sink in failing), self.is_shared)
        self.lost_fixed = ancestors((sink.fixed for sink in failing), self.is_shared)
        for graph, lost in ((self.driven, self.lost), (self.fixed, self.lost_fixed)):
            if graph.error and graph.nodes:
                lost += [*ancestors(graph.nodes[-1].inputs, self.is_shared), graph.nodes[-1]]

    def _share_chunks(self) -> None:
        """One side may compute in pieces, over time or over heads, what the other does at once."""
        unshared = {
            v: a for v in self.twins if v not in self._shared and (a := self.array(v)) is not None
        }
        for pieces, joined in _joined(unshared, unshared.__getitem__):
            if twins := self.index.find(Content(joined, self.tolerance)):
                self._shared |= {*pieces, *twins}
        theirs = [value for value in self.index.contents if value not in self._shared]
        for pieces, joined in _joined(theirs, lambda value: value.array):
            wholes = [v for v, array in unshared.items() if array.size == joined.size]
            content = Content(joined, self.tolerance) if wholes else None
            for whole in wholes:
                if content and content.is_like(Content(unshared[whole], self.tolerance)):
                    self._shared |= {*pieces, whole}


def replayed(node: Node, operands: list[Array | None], wide: bool = False) -> list[Array] | None:
    arrays = [array for array in operands if array is not None]
    if node.replay is None or len(arrays) < len(operands):
        return None
    try:
        results = node.replay(arrays, {}, wide)
    except ModelError:
        return None
    return results if len(results) == len(node.outputs) or not node.outputs else None


def _computed(value: Value) -> bool:
    """False for a weight that has only been moved about. Weights are compared as units."""
    return bool(value.node) and any(n.computes for n in ancestors([value], lambda value: False))


def _joined(
    values: Iterable[Value], array_of: Callable[[Value], Array]
) -> list[tuple[list[Value], Array]]:
    """The results of each operation that one layer or line runs several times."""
    groups: dict[object, list[Value]] = defaultdict(list)
    for value in values:
        if (node := value.node) and node.computes and value.varies and value.is_signal:
            place = (
                node.call and node.call.path,
                node.lines[:1],
                node.name,
                node.outputs.index(value),
            )
            groups[place].append(value)
    several = (pieces for pieces in groups.values() if len(pieces) > 1)
    return [(each, np.concatenate([array_of(v).ravel() for v in each])) for each in several]
