"""Aligning two runs by the values that they share, whatever their names and layouts.

One run is *fixed*: it stays as it was traced. The other is *driven*: it can be given patches, and
is then computed again from there. The driven run is walked in order, and for each node:

1. If a patch or a changed operand has made its results stale, it is replayed.
2. Each result is looked up among the values of the fixed run.
3. A result that is found is replaced by the fixed run's very numbers. So rounding never adds up,
   the tolerance stays that of a few operations, and past a patch the two can agree again.

Then values that one run computes in chunks are joined and looked up too. What is still lost after
that, on either side, is where `cuts.py` searches.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from parity_core.arrays import Array, is_float
from parity_core.errors import ModelError
from parity_core.graph.likeness import Content, Index, misfit
from parity_core.graph.nodes import Graph, Node, Origin, Replay, Value
from parity_core.graph.sharing import SharedValues

# A node's index, and the position of one of its operands.
Edge = tuple[int, int]
# A mended operation must lead to an agreeing value within this many, enough for a written-out norm.
LOOKED_AHEAD = 24


@dataclass
class Sink:
    """An output of both runs. Unlike an inner value, it has to agree place by place."""

    driven: Value
    fixed: Value
    # For each driven element, its place in the flattened fixed output. None if their ranks differ.
    order: Array | None = None
    # False where the driven output holds padding, which does not count.
    real: Array | None = None

    def agrees(self, array: Array | None, tolerance: float) -> bool:
        """Whether the fixed output equals `array`, which stands for the driven one."""
        if array is None or self.order is None or array.shape != self.order.shape:
            return False
        expected = self.fixed.array.ravel()[self.order]
        if self.real is not None:
            array, expected = array[self.real], expected[self.real]
        return is_float(array) == is_float(expected) and misfit(array, expected) <= tolerance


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
        self.driven, self.fixed, self.tolerance = driven, fixed, tolerance
        # The outputs that count, by name.
        self.sinks = dict(sinks)
        # Whether a patch may have other sizes than the value that it replaces.
        self.may_resize = True
        # All that have been applied so far.
        self.patches = Patches()
        # The values of the fixed run. Its weights are compared by layer, in `weight_cuts.py`.
        self.index = Index((v for v in fixed.values() if v.origin is not Origin.WEIGHT), tolerance)
        # For each driven value, the fixed ones that are like it.
        self.matches: dict[Value, list[Value]] = {}
        self.failing_sinks: list[Sink] = []
        # The lost nodes of the driven run and of the fixed run, each in run order.
        self.lost_driven: list[Node] = []
        self.lost_fixed: list[Node] = []
        # The driven nodes that now compute something else than they were traced with.
        self.mended: set[Node] = set()
        self._shared = SharedValues({})
        self._weights = {value.weight.key: value for value in driven.values() if value.weight}
        # The driven values that are no longer as traced. None if one cannot be computed.
        self._current: dict[Value, Array | None] = {}

        for value in driven.values():
            if value.origin in (Origin.INPUT, Origin.CONSTANT):
                self.matches[value] = self._matches_of(value, Content(value.array, tolerance))
        self.apply(patches or Patches())

    def array(self, value: Value) -> Array | None:
        """What a value holds now. None if a patch has made it impossible to compute."""
        return self._current.get(value, value.array)

    def operands(
        self, node: Node, trial: Mapping[Value, Array] | None = None
    ) -> list[Array | None]:
        """What a driven node takes now, or would take if the `trial` values held."""
        trial = trial or {}
        own = [trial.get(value, self.array(value)) for value in node.inputs]
        return patched(node, own, self.patches.edges)

    def is_shared(self, value: Value) -> bool:
        """Of a value of either run."""
        return value in self._shared

    def is_shared_result(self, value: Value) -> bool:
        """Shared, and computed there. A moved value may be shared and yet be in the wrong order."""
        return self.is_shared(value) and value.is_computed

    def failing(self) -> dict[str, Sink]:
        return {
            name: sink
            for name, sink in self.sinks.items()
            if not sink.agrees(self.array(sink.driven), self.tolerance)
        }

    def weights_in(self, patches: Patches) -> dict[Value, Array]:
        """The patched weights that the driven run uses, with their new values."""
        used = (key for key in patches.weights if key in self._weights)
        return {self._weights[key]: patches.weights[key] for key in used}

    def apply(self, patches: Patches) -> None:
        """Give the driven run these, and compute what follows from them."""
        self.patches.edges |= patches.edges
        self.patches.weights |= patches.weights
        new_weights = self.weights_in(patches)
        self._current.update(new_weights)
        changed = set(new_weights)
        patched_nodes = {index for index, _ in patches.edges}
        for node in self.driven.nodes:
            if node.index in patched_nodes or not changed.isdisjoint(node.inputs):
                changed.update(self._match_results(node, replayed(node, self.operands(node))))
            elif node.outputs and node.outputs[0] not in self.matches:  # This is the first walk.
                changed.update(self._match_results(node, [value.array for value in node.outputs]))
        self._find_lost()

    def mend(
        self, offers: Mapping[Node, Iterable[Replay]], is_forced: bool = False
    ) -> dict[Node, Value]:
        """Have each of these nodes compute in the first way offered that makes the runs agree
        sooner. It gives those nodes, each with the fixed value that is then the first to agree."""
        taken, changed = {}, set[Value]()
        for node in self.driven.nodes:
            is_stale = not changed.isdisjoint(node.inputs)
            for replay in offers.get(node, ()):
                if (match := self._sooner_match(node, replay, changed)) or is_forced:
                    node.replay, is_stale = replay, True
                    self.mended.add(node)
                    taken.update({node: match} if match else {})
                    break
            if is_stale:
                changed.update(self._match_results(node, replayed(node, self.operands(node))))
        self._find_lost()
        return taken

    def _sooner_match(self, node: Node, replay: Replay, changed: set[Value]) -> Value | None:
        ahead = self.driven.nodes[node.index + 1 : node.index + LOOKED_AHEAD]
        steps, _ = self._first_match([node, *ahead], changed)
        if not steps:
            return None
        return self._first_match([replace(node, replay=replay), *ahead][:steps], changed)[1]

    def _first_match(self, nodes: list[Node], changed: set[Value]) -> tuple[int, Value | None]:
        """After how many of them the first leads to a value of the fixed run, and to which."""
        given = [match for value in nodes[0].inputs for match in self.matches.get(value, ())]
        trial: dict[Value, Array] = {}
        reached: set[Value] = set()
        for steps, node in enumerate(nodes):
            if not (steps and reached.isdisjoint(node.inputs)):
                reached.update(node.outputs)
            elif changed.isdisjoint(node.inputs) and trial.keys().isdisjoint(node.inputs):
                continue
            trial.update(
                zip(node.outputs, replayed(node, self.operands(node, trial)) or (), strict=False)
            )
            for value in (each for each in node.outputs if each in reached and each in trial):
                if node.computes and value.is_activation:
                    matches = self._matches_of(value, Content(trial[value], self.tolerance))
                    if matches and matches[0] not in given:
                        return steps, matches[0]
        return len(nodes), None

    def lost_with(self, patches: Patches) -> tuple[int, int]:
        """How many nodes would still be lost with these patches, and how many outputs fail."""
        trial = copy.copy(self)
        trial._current = dict(self._current)
        trial.matches = dict(self.matches)
        trial.patches = Patches(dict(self.patches.edges), dict(self.patches.weights))
        trial.apply(patches)
        return len(trial.lost_driven), len(trial.failing_sinks)

    def drop(self, name: str) -> None:
        """Stop counting an output."""
        del self.sinks[name]
        self._find_lost()

    def _match_results(self, node: Node, results: list[Array] | None) -> list[Value]:
        """It gives those of the node's outputs that have changed."""
        changed = []
        for position, value in enumerate(node.outputs):
            before = self.array(value)
            self._match(value, results[position] if results else None)
            after = self.array(value)
            if before is None or after is None or not np.array_equal(before, after):
                changed.append(value)
        return changed

    def _match(self, value: Value, array: Array | None) -> None:
        self.matches[value] = []
        if array is not None and not value.is_bare_weight:
            content = Content(array, self.tolerance)
            self.matches[value] = self._matches_of(value, content)
            if self.matches[value]:
                array = self._with_numbers_of(self.matches[value][0], content)
        if array is not value.array:
            self._current[value] = array

    def _matches_of(self, value: Value, content: Content) -> list[Value]:
        if not (value.varies and content.is_uniform):
            return self.index.find(content)
        # A mask that hides nothing is like any other, and would hide how it was made.
        if not value.is_signal and content.array.ndim > 1:
            return []
        # One number may match by chance, so more than that has to.
        found = self.index.find(content)
        return [each for each in found if each.varies and each.array.size == content.array.size]

    def _with_numbers_of(self, match: Value, content: Content) -> Array:
        array = content.array
        if not (is_float(array) and np.isfinite(array).all()):
            return array
        arranged = self.index.contents[match].in_layout_of(content)
        if arranged is None:
            return array
        return np.broadcast_to(arranged, array.shape).astype(array.dtype)

    def _find_lost(self) -> None:
        self._shared = SharedValues(self.matches)
        self._share_chunks()
        self.failing_sinks = list(self.failing().values())
        self.lost_driven = self._lost_in(self.driven, [sink.driven for sink in self.failing_sinks])
        self.lost_fixed = self._lost_in(self.fixed, [sink.fixed for sink in self.failing_sinks])

    def _lost_in(self, graph: Graph, failing_outputs: list[Value]) -> list[Node]:
        lost = self._shared.lost_before(failing_outputs)
        if graph.error and graph.nodes:  # The place where it raised stands for its outputs.
            last = graph.nodes[-1]
            lost += [*self._shared.lost_before(last.inputs), last]
        elif self.driven.error or self.fixed.error:  # The other run has none of its outputs.
            lost = self._shared.lost_before(graph.outputs.values())
        return lost

    def _share_chunks(self) -> None:
        """One side may compute in chunks, over time or over heads, what the other does at once."""
        driven = {
            value: array
            for value in self.matches
            if not self.is_shared(value) and (array := self.array(value)) is not None
        }
        for chunks, joined in _joined_chunks(driven):
            if wholes := self.index.find(Content(joined, self.tolerance)):
                self._shared.add([*chunks, *wholes])

        fixed = {value: value.array for value in self.index.contents if not self.is_shared(value)}
        for chunks, joined in _joined_chunks(fixed):
            if wholes := self._those_like(joined, among=driven):
                self._shared.add([*chunks, *wholes])

    def _those_like(self, array: Array, among: Mapping[Value, Array]) -> list[Value]:
        same_size = [value for value, other in among.items() if other.size == array.size]
        if not same_size:
            return []
        content = Content(array, self.tolerance)
        return [v for v in same_size if content.is_like(Content(among[v], self.tolerance))]


def patched(
    node: Node, operands: list[Array | None], edges: Mapping[Edge, Array]
) -> list[Array | None]:
    """The node's operands, with the patch in place of each that has one."""
    return [edges.get((node.index, slot), operand) for slot, operand in enumerate(operands)]


def replayed(node: Node, operands: list[Array | None], upcast: bool = False) -> list[Array] | None:
    """The node's results on these operands, or None if it cannot be computed on them."""
    arrays = [array for array in operands if array is not None]
    if node.replay is None or len(arrays) < len(operands):
        return None
    try:
        results = node.replay(arrays, {}, upcast)
    except ModelError:
        return None
    # A node that raised when it was traced has no outputs to count.
    if node.outputs and len(results) != len(node.outputs):
        return None
    return results


def _joined_chunks(arrays: Mapping[Value, Array]) -> Iterator[tuple[list[Value], Array]]:
    """The results of each operation that one layer or line runs several times, and all of their
    numbers in one array."""
    by_place: dict[object, list[Value]] = defaultdict(list)
    for value in arrays:
        node = value.node
        if node and node.computes and value.is_activation:
            layer = node.call.path if node.call else None
            by_place[layer, node.lines[:1], node.name, node.outputs.index(value)].append(value)
    for chunks in by_place.values():
        if len(chunks) > 1:
            yield chunks, np.concatenate([arrays[chunk].ravel() for chunk in chunks])
