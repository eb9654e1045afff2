"""Whether a pairing is right: both sides run on the same random weights, and must agree.

The source runs once on random stand-ins for its weights. A pairing says what the target's weights
would then be, and the target runs on those. There are two things to ask of that run:

- `gaps` compares the outputs, by the same rule as a check does. That is the proof.
- `run` aligns the inner values too. It shows where a wrong pairing first goes wrong, and its score
  shows whether another pairing gets further.

A proof covers only the weights that the output depends on. So the example is first made as strong
as it can be, and the tensors that still do not count are listed as `untested`.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs, differences, is_float
from parity_core.errors import ModelError
from parity_core.gaps import Gap
from parity_core.graph.likeness import SORTABLE, Index
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from parity_core.graph.sharing import SharedValues
from parity_core.layers import Weight
from parity_core.layers.tensors import ValueOf
from parity_core.pair import Pair
from parity_core.rounding import BFLOAT16, Upcast
from parity_core.side import Mode, Side
from weight_transfer.models.examples import Example
from weight_transfer.models.folding import FoldedKernel
from weight_transfer.models.links import Links, plan_that_equates
from weight_transfer.models.stand_ins import RandomWeights, StandIns
from weight_transfer.models.tensors import NamedTensor

log = logging.getLogger(__name__)

# Neither run is patched, so rounding adds up over the whole of it. This is about as loose as a
# tolerance can be while sorted values still tell arrays apart.
SHARED_WITHIN = SORTABLE / 4
# A model in half precision runs upcast, but TensorFlow has already rounded its constants.
COARSELY_SHARED_WITHIN = 0.02


@dataclass(frozen=True)
class TargetRun:
    """The target's run under one pairing, aligned with the source's."""

    graph: Graph
    shared: SharedValues

    @cached_property
    def score(self) -> int:
        """How many of the values that the source computes it has too."""
        matches = self.shared.matches.values()
        return len({value for same in matches for value in same if value.is_computed})

    def lost_in(self, graph: Graph) -> list[Node]:
        """`graph` is its own or the source's."""
        return self.shared.lost_before(graph.outputs.values())


class Proof:
    """The source is the pair's reference, and the target its port."""

    def __init__(self, pair: Pair, example: Example, links: Links) -> None:
        self.pair = pair
        self.is_coarse = pair.precision.is_coarse
        self._users_example = example
        self._sources = [source for source in links.sources.values() if not source.is_constant]
        self._random = RandomWeights(self._sources, self.is_coarse)
        self._ties = {extra.weight.key: (extra, paired) for extra, paired in links.ties.items()}
        replaced = [weight for tensor in (*self._sources, *links.ties) for weight in tensor.weights]
        self._source_stand_ins = StandIns(replaced, self._stand_in_for_source)
        # The input of the proof, and the source's run on it.
        self.example, self.source_graph = self._strongest(example)
        tolerance = COARSELY_SHARED_WITHIN if self.is_coarse else SHARED_WITHIN
        self._source_values = Index(_telling_values(self.source_graph), tolerance)
        self._folded_kernels = {
            source: source.in_graph(self.source_graph)
            for source in self._sources
            if isinstance(source, FoldedKernel)
        }

    def run(self, links: Links) -> TargetRun:
        stand_ins = _target_stand_ins(links, self._random_value)
        graph = self._trace(self.pair.port, self.example, stand_ins)
        return TargetRun(graph, SharedValues.between(_telling_values(graph), self._source_values))

    def gaps(self, links: Links, real_values: ValueOf | None = None) -> list[Gap]:
        """Between the outputs: on random weights, or on the real ones and the user's example."""
        source, target = self.pair.sides
        hooks = {target: [_target_stand_ins(links, real_values or self._random_value)]}
        hooks[source] = [] if real_values else [self._source_stand_ins]
        arrays = (self._users_example if real_values else self.example).arrays
        is_upcast = self.is_coarse and not real_values
        is_reordered = self._users_example.is_reordered
        expected: Outputs = {}

        def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
            rounding = Upcast() if is_upcast else mode.rounding
            outputs = side.run(given, Mode(rounding, hooks=hooks[side]))
            if self.is_coarse:  # torch's are float64 when upcast, and TensorFlow's are not.
                outputs = _in_float32(outputs)
            if is_reordered and side is target:
                outputs = _in_layouts_of(expected, outputs)
            return outputs

        try:
            expected.update(view(source, arrays, Mode()))
            # A retry moves each array by itself, and the two sides may each have their own.
            judge = self.pair.judge(view, retries=0 if is_reordered else 1)
            return judge(arrays, expected)
        except ModelError as error:
            return [Gap("a side", problem=f"raised {error}")]

    @cached_property
    def untested(self) -> set[NamedTensor]:
        """Sources whose values the proof does not depend on."""
        counting = _weights_that_count(self.source_graph)
        return {source for source in self._sources if source.weight.key not in counting}

    def _random_value(self, weight: Weight) -> Array:
        """What a source is worth in the proof. A constant keeps its real values."""
        if isinstance(weight, FoldedKernel):
            return self._folded_kernels[weight]
        return self._random(weight) if weight in self._random else weight.read()

    def _stand_in_for_source(self, weight: Weight) -> Array:
        if weight.key not in self._ties:
            return self._random(weight)
        # Two weights that the target ties must stay equal.
        extra, paired = self._ties[weight.key]
        plan = plan_that_equates(paired, extra)
        assert plan is not None
        native = np.empty(weight.shape, weight.dtype)
        extra.slots[0].put(native, plan.apply(paired.read(self._random_value)))
        return native

    def _trace(self, side: Side, example: Example, stand_ins: StandIns) -> Graph:
        rounding = Upcast() if self.is_coarse else None
        return side.trace(example.arrays, Mode(rounding, hooks=[stand_ins]))

    def _trace_source(self, example: Example) -> Graph:
        return self._trace(self.pair.reference, example, self._source_stand_ins)

    def _strongest(self, example: Example) -> tuple[Example, Graph]:
        """An input that both sides take, and on which as many tensors count as can be."""
        usable = next(filter(None, map(self._if_usable, example.well_scaled())), None)
        best, graph = usable or (example, self._trace_source(example))
        running = {source.weight.key for source in self._sources if source.runs}
        for axes in best.axes_to_lengthen():
            counting = _weights_that_count(graph)
            if running <= counting:
                break
            longer = self._if_usable(best.with_longer(axes))
            if longer and len(_weights_that_count(longer[1])) > len(counting):
                best, graph = longer
                shapes = [array.shape for array in best.arrays]
                log.info("The example is lengthened to %s, so that more tensors count.", shapes)
        return best, graph

    def _if_usable(self, example: Example) -> tuple[Example, Graph] | None:
        """The example as the sides will get it, and the source's run on it."""
        if self.is_coarse:
            example = replace(example, arrays=list(map(_exact_in_half_precision, example.arrays)))
        graph = self._trace_source(example)
        if graph.error or any(_is_all_nan(value.array) for value in graph.outputs.values()):
            return None
        if [a.shape for a in example.arrays] != [a.shape for a in self._users_example.arrays]:
            try:
                self.pair.port.run(example.arrays)
            except ModelError:  # The axis has to be 1, as channels may.
                return None
        return example, graph


def _target_stand_ins(links: Links, source_values: ValueOf) -> StandIns:
    return StandIns(links.target_weights(), lambda weight: links.value_for(weight, source_values))


def _telling_values(graph: Graph) -> Iterator[Value]:
    """Not constants or bare weights, which are equal under any pairing."""
    for value in graph.values():
        if (value.is_signal or value.varies) and value.array.size and not value.is_bare_weight:
            yield value


def _weights_that_count(graph: Graph) -> set[int]:
    """The keys of those that reach an output past nothing uniform, and do not just meet zeros."""
    reaching = ancestors(graph.outputs.values(), stop=_is_uniform_signal)
    return {weight.key for node in reaching if not _is_fed_zeros(node) for weight in node.weights}


def _is_uniform_signal(value: Value) -> bool:
    """As a softmax over a single key is, whatever came before it."""
    array = value.array
    if not (value.is_signal and is_float(array)):
        return False
    if array.size == 1:
        return array.flat[0] in (0, 1)
    return not array.size or bool((array == array.flat[0]).all())


def _is_fed_zeros(node: Node) -> bool:
    """As a recurrent kernel is at the first step."""
    varying = [value for value in node.inputs if value.varies]
    return len(varying) == 1 and varying[0].is_signal and not varying[0].array.any()


def _is_all_nan(array: Array) -> bool:
    return array.size > 0 and bool(np.isnan(array.astype(np.float64)).all())


def _exact_in_half_precision(array: Array) -> Array:
    return BFLOAT16.rounded(array.astype(np.float32)) if is_float(array) else array


def _in_float32(outputs: Outputs) -> Outputs:
    return {name: y.astype(np.float32) if is_float(y) else y for name, y in outputs.items()}


def _in_layouts_of(expected: Outputs, actual: Outputs) -> Outputs:
    """A target that takes its input in another axis order may answer in one too."""
    return {
        name: _nearest_transposition(y, expected[name]) if name in expected else y
        for name, y in actual.items()
    }


def _nearest_transposition(array: Array, wanted: Array) -> Array:
    options = (array.transpose(order) for order in permutations(range(array.ndim)))
    fitting = [option for option in options if option.shape == wanted.shape]
    return min(fitting, key=lambda option: differences(option, wanted).sum(), default=array)
