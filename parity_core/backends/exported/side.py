"""What all exported models share: a signature to match, and a graph that can only be read."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from parity_core import nesting
from parity_core.arrays import Array, Arrays, Outputs, is_float, is_float_type
from parity_core.errors import ModelError, Unsupported, model_error
from parity_core.graph.nodes import Graph, Node, Origin, Value, result_of
from parity_core.layers.weights import ARRAYS, Weight
from parity_core.operations import Effect, LayerCall, Signature
from parity_core.quantisation import is_clipped
from parity_core.rounding import PRECISIONS, Shaken, coarsest
from parity_core.side import PLAIN, Capability, Convention, Mode, Side
from parity_core.specs import TensorSpec, matched, misfit_in


@dataclass(frozen=True)
class Step:
    """A node of the file, by its own name and those of its tensors."""

    name: str
    operation: str
    moves: bool
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Inside:
    """One run: every tensor, the steps in order, and which tensors go in and out."""

    tensors: Mapping[Any, Array]
    steps: Iterable[Step]
    inputs: Sequence[Any]
    outputs: Mapping[nesting.Path, Any]
    # The calibrated range of each result that has one.
    ranges: Mapping[Any, tuple[float, float]] = field(default_factory=dict)


class ExportedSide(Side):
    capabilities = frozenset({Capability.TRACE})

    def __init__(
        self,
        name: str,
        takes: Sequence[TensorSpec],
        convention: Convention,
        training: bool | None,
        has_order: tuple[bool, bool] = (True, True),
    ) -> None:
        """`has_order` says whether the file keeps the order of its inputs, and of its outputs."""
        if training:
            raise ValueError("an exported model has no training mode")
        super().__init__(convention)
        self.own_name, self.takes, self._has_order = name, takes, has_order
        self.dtype = next((s.dtype for s in takes if is_float_type(s.dtype)), self.dtype)
        self.precision = coarsest(self.precision, PRECISIONS[self.dtype.name])
        # For each of its own inputs: the calibrated range, and the position of what it is given.
        self._ranges: dict[int, tuple[float, float]] = {}
        self._sources: list[int] | None = None

    @abstractmethod
    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        """On arrays in the order and types of `takes`."""

    @abstractmethod
    def _inside(self, feed: Arrays) -> Inside: ...

    def usage(self) -> str:
        return f"{self.own_name}({', '.join(map(str, self.takes))})"

    def input_names(self) -> list[str]:
        return [spec.name for spec in self.takes] if self._has_order[0] else []

    def path_of(self, node: Node | None) -> str:
        return node.call.path if node and node.call else self.own_name

    def expect(self, given: Sequence[TensorSpec]) -> None:
        if len(given) != len(self.takes):
            raise ValueError(
                f"{self.usage()} takes {len(self.takes)} inputs and would get {len(given)}; "
                "describe each of them"
            )
        places, is_doubtful = matched(given, self.takes, self._has_order[0])
        for index, own in places.items():
            if misfit := misfit_in(given[index], self.takes[own]):
                raise ValueError(f"{self.usage()} {misfit}")
        if is_doubtful:
            self.doubt = (
                f"{self.usage()} keeps no order of its inputs, and in the order shown it differs; "
                "name each with .keyword() on its Input"
            )
        self._sources = sorted(places, key=places.__getitem__)
        self.calibrated = {self._sources[own]: ends for own, ends in self._ranges.items()}

    def name_outputs(self, own: Outputs, wanted: Outputs) -> bool:
        specs = [[TensorSpec.of(_last_key(n), y) for n, y in ys.items()] for ys in (wanted, own)]
        places, is_doubtful = matched(specs[0], specs[1], self._has_order[1])
        renamed = {list(own)[j]: list(wanted)[i] for i, j in places.items()}
        spare = {n: f"{n} of the file" for n in own if n not in renamed and n in renamed.values()}
        self.convention.output_names = renamed | spare
        if is_doubtful:
            self.doubt = (
                f"{self.usage()} returns ({', '.join(map(str, specs[1]))}) in no order, and in the "
                "order shown it differs; have the other side return a dict with those keys"
            )
        return True

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        # Shaken inputs are enough to make all that follows round anew.
        if mode.rounding and not isinstance(mode.rounding, Shaken):
            raise Unsupported("its rounding is fixed")
        feeds = [self._feed(each) for each in (*mode.earlier, arrays)]
        try:
            return [self._call(feed) for feed in feeds][-1]
        except Exception as error:  # Each runtime has its own kinds.
            raise model_error(error) from error

    def trace(self, arrays: Arrays, mode: Mode = PLAIN) -> Graph:
        try:
            self.run_raw(arrays)
        except ModelError as error:
            return Graph(error=str(error))
        graph, values = _graph_of(inside := self._read_inside(arrays))
        graph.outputs = self.convention.named({p: values[t] for p, t in inside.outputs.items()})
        return graph

    def clips(self, arrays: Arrays) -> bool:
        with suppress(Unsupported):
            inside = self._read_inside(arrays)
            made = (name for step in inside.steps if not step.moves for name in step.outputs)
            ranged = (name for name in made if name in inside.ranges and name in inside.tensors)
            return any(is_clipped(inside.tensors[name], *inside.ranges[name]) for name in ranged)
        return False

    def _read_inside(self, arrays: Arrays) -> Inside:
        try:
            return self._inside(self._feed(arrays))
        except Exception as error:  # As with control flow, or a graph too large to copy.
            raise Unsupported("its inside cannot be read") from error

    def _feed(self, arrays: Arrays) -> Arrays:
        given = self.convention.inputs(arrays)
        if self._sources is None:
            keywords = self.convention.keywords or [None] * len(given)
            specs = (TensorSpec.of(k or "", a) for k, a in zip(keywords, given, strict=True))
            self.expect(list(specs))
        pairs = zip(self._sources or (), self.takes, strict=True)
        return [given[index].astype(spec.dtype, order="C") for index, spec in pairs]


def by_name(outputs: Mapping[str, Any]) -> dict[nesting.Path, Any]:
    return {(repr(name),) * (len(outputs) > 1): value for name, value in outputs.items()}


def _last_key(name: str) -> str:
    return name.removesuffix("']").rpartition("['")[2] if name.endswith("']") else ""


def _graph_of(inside: Inside) -> tuple[Graph, dict[Any, Value]]:
    tensors = inside.tensors
    values = {name: Value(tensors[name], Origin.INPUT, varies=True) for name in inside.inputs}
    graph = Graph(list(values.values()))

    def value_of(name: Any) -> Value:
        if name not in values:
            array = tensors[name]
            weight = (
                Weight(str(name), array, ARRAYS) if is_float(array) and array.size > 1 else None
            )
            values[name] = Value(array, Origin.WEIGHT if weight else Origin.CONSTANT, weight=weight)
        return values[name]

    for step in inside.steps:
        node = graph.add(
            step.operation,
            Effect.MOVES if step.moves else Effect.COMPUTES,
            [value_of(name) for name in step.inputs if name in tensors],
            signature=partial(Signature, (), step.arguments),
            call=LayerCall(None, step.name),
        )
        values |= {name: result_of(node, tensors[name]) for name in step.outputs if name in tensors}
        if node.call:
            graph.returned.append((node.call, node.outputs))
    return graph, {name: value_of(name) for name in inside.outputs.values()}
