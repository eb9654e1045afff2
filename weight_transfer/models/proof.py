"""Whether a pairing is right: both sides run on the same random weights, and must agree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs, differences, is_float
from parity_core.errors import ModelError
from parity_core.gaps import Gap
from parity_core.graph.likeness import SORTABLE, Content, Index
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from parity_core.layers import Weight
from parity_core.pair import Pair
from parity_core.rounding import BFLOAT16, Widened
from parity_core.side import Mode, Side
from weight_transfer.models.examples import Example
from weight_transfer.models.folding import Folded
from weight_transfer.models.links import Links, ways
from weight_transfer.models.stand_ins import RandomWeights, StandIns
from weight_transfer.models.tensors import Tensor, ValueOf

# Rounding adds up over a whole run here. In half precision, TensorFlow rounds its constants too.
SHARED_WITHIN, COARSELY_WITHIN = SORTABLE / 4, 0.02


@dataclass(frozen=True)
class Run:
    """The target's run under one pairing, and the values of either run that the other has too."""

    graph: Graph
    twins: dict[Value, list[Value]]

    @cached_property
    def shared(self) -> set[Value]:
        return {each for value, twins in self.twins.items() for each in (value, *twins)}

    @cached_property
    def score(self) -> int:
        return len(
            {
                twin
                for twins in self.twins.values()
                for twin in twins
                if twin.node and twin.node.computes
            }
        )

    def lost(self, graph: Graph) -> list[Node]:
        return ancestors(graph.outputs.values(), self.shared.__contains__)


class Proof:
    def __init__(self, pair: Pair, example: Example, links: Links) -> None:
        self.pair, self.given, self.is_coarse = pair, example, pair.precision.is_coarse
        self._sources = [s for s in links.sources.values() if not s.is_constant]
        self._random = RandomWeights(self._sources, self.is_coarse)
        self._tied = {extra.weights[0].key: (extra, twin) for extra, twin in links.ties.items()}
        weights = [w for tensor in (*self._sources, *links.ties) for w in tensor.weights]
        self._in_source = StandIns(weights, self._source_value)
        self.example, self.source = self._strongest(example)
        self.tolerance = COARSELY_WITHIN if self.is_coarse else SHARED_WITHIN
        self._index = Index(_signals(self.source), self.tolerance)
        self._kernels = {s: s.in_graph(self.source) for s in self._sources if isinstance(s, Folded)}

    def run(self, links: Links) -> Run:
        graph = self.pair.port.trace(
            self.example.arrays, self._mode(self._in_target(links, self._value))
        )
        found = ((v, self._index.find(Content(v.array, self.tolerance))) for v in _signals(graph))
        return Run(graph, {value: twins for value, twins in found if twins})

    def gaps(self, links: Links, real: ValueOf | None = None) -> list[Gap]:
        """Between the outputs: on random weights, or on the `real` ones and the user's example."""
        hooks = {self.pair.port: [self._in_target(links, real or self._value)]}
        hooks[self.pair.reference] = [] if real else [self._in_source]
        arrays = (self.given if real else self.example).arrays
        expected: Outputs = {}

        def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
            rounding = Widened() if self.is_coarse and not real else mode.rounding
            outputs = side.run(given, Mode(rounding, hooks=hooks[side]))
            if self.is_coarse:  # torch's are float64 when widened.
                outputs = {
                    n: y.astype(np.float32) if is_float(y) else y for n, y in outputs.items()
                }
            return (
                _laid_on(expected, outputs)
                if expected and self.given.is_reordered and side is self.pair.port
                else outputs
            )

        try:
            expected |= view(self.pair.reference, arrays, Mode())
            return self.pair.judge(view, retries=int(not self.given.is_reordered))(arrays, expected)
        except ModelError as error:
            return [Gap("a side", problem=f"raised {error}")]

    @cached_property
    def untested(self) -> set[Tensor]:
        """Sources whose values the proof does not depend on."""
        live = _live_weights(self.source)
        return {tensor for tensor in self._sources if tensor.weights[0].key not in live}

    def _mode(self, hook: StandIns) -> Mode:
        return Mode(Widened() if self.is_coarse else None, hooks=[hook])

    def _in_target(self, links: Links, value_of: ValueOf) -> StandIns:
        return StandIns(links.targets(), lambda weight: links.value_for(weight, value_of))

    def _value(self, weight: Weight) -> Array:
        if isinstance(weight, Folded):
            return self._kernels[weight]
        return self._random(weight) if weight in self._random else weight.read()

    def _source_value(self, weight: Weight) -> Array:
        if weight.key not in self._tied:
            return self._random(weight)
        extra, twin = self._tied[weight.key]
        way = next(
            w
            for w in ways(twin, extra)
            if np.array_equal(w.apply(twin.read(Weight.read)), extra.read(Weight.read))
        )
        native = np.empty(weight.shape, weight.dtype)
        extra.slots[0].put(native, way.apply(twin.read(self._value)))
        return native

    def _strongest(self, example: Example) -> tuple[Example, Graph]:
        """An input that both sides take, and on which as many tensors count as can be."""
        found = next(filter(None, map(self._tried, example.well_scaled())), None)
        best, graph = found or (example, self._trace(example))
        for axes in best.grown():
            running = {t.weights[0].key for t in self._sources if t.order is not None}
            if running <= _live_weights(graph):
                break
            longer = self._tried(best.with_longer(axes))
            if longer and len(_live_weights(longer[1])) > len(_live_weights(graph)):
                best, graph = longer
        return best, graph

    def _tried(self, example: Example) -> tuple[Example, Graph] | None:
        if self.is_coarse:
            example = replace(
                example,
                arrays=[
                    BFLOAT16.rounded(a.astype(np.float32)) if is_float(a) else a
                    for a in example.arrays
                ],
            )
        graph = self._trace(example)
        if graph.error or any(
            np.isnan(v.array.astype(np.float64)).all()
            for v in graph.outputs.values()
            if v.array.size
        ):
            return None
        try:
            if [a.shape for a in example.arrays] != [a.shape for a in self.given.arrays]:
                self.pair.port.run(example.arrays)
        except ModelError:  # The axis has to be 1, as channels may.
            return None
        return example, graph

    def _trace(self, example: Example) -> Graph:
        return self.pair.reference.trace(example.arrays, self._mode(self._in_source))


def _signals(graph: Graph) -> Iterator[Value]:
    """Not the weights, nor what is only a weight moved about: those are equal by construction."""
    for value in graph.values():
        is_stored = value.made_of and not any(
            n.computes for n in ancestors([value], lambda v: False)
        )
        if not is_stored and value.array.size and (value.is_signal or value.varies):
            yield value


def _live_weights(graph: Graph) -> set[int]:
    """Those that reach an output past nothing uniform, such as a softmax over a single key."""

    def is_uniform(value: Value) -> bool:
        array = value.array
        is_trivial = array.size > 1 or array.flat[0] in (0, 1) if array.size else True
        return (
            value.is_signal
            and is_float(array)
            and is_trivial
            and bool((array == array.flat[:1]).all())
        )

    nodes = ancestors(graph.outputs.values(), is_uniform)
    fed = (
        n
        for n in nodes
        if not any(v.varies and v.is_signal and not v.array.any() for v in n.inputs)
        or sum(v.varies for v in n.inputs) > 1
    )
    return {weight.key for node in fed for value in node.inputs for weight in value.made_of}


def _laid_on(expected: Outputs, actual: Outputs) -> Outputs:
    """A target that takes its input in another axis order may answer in one too."""
    laid = dict(actual)
    for name in expected.keys() & actual.keys():
        orders = (actual[name].transpose(order) for order in permutations(range(actual[name].ndim)))
        fitting = [values for values in orders if values.shape == expected[name].shape]
        laid[name] = min(
            fitting, key=lambda v: differences(v, expected[name]).sum(), default=actual[name]
        )
    return laid
