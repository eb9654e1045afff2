"""What all exported models share: a signature to match, and a graph that can only be read."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Array, Arrays, Outputs, is_float, is_float_type
from parity_core.backends.exported.inside import Inside, graph_of
from parity_core.backends.exported.streaming import FileSteps
from parity_core.errors import ModelError, NoSuchSignature, Unsupported, model_error
from parity_core.graph.nodes import Graph, Node
from parity_core.quantisation import Range, Requantised, Storage, small_move
from parity_core.rounding import PRECISIONS, Perturbed, Rounding
from parity_core.side import PLAIN, Capability, Convention, Mode, Side
from parity_core.specs import Declared, TensorSpec, matched, misfit_in
from parity_core.undoing import undone_by

Leaves = dict[nesting.Path, Array]
SERVED = "serving_default"
# Its exports add this output, which has the shape of a model's pooled one but is another thing.
_OF_SENTENCE_TRANSFORMERS = "output['sentence_embedding']"
# Requantised copies of a file are kept for the next case while they fit in this many bytes.
ROOM_FOR_COPIES = 1_000_000_000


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
        self._learn(Storage())
        # For each of its own inputs: the calibrated range, and the position of what it is given.
        self._ranges: dict[int, Range] = {}
        self._sources: list[int] = []
        self._stream = FileSteps(convention.chunking, has_order[1]) if convention.chunking else None

    @abstractmethod
    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        """On arrays in the order and types of `takes`."""

    def _call_a_copy(self, feed: Arrays, seed: int | None) -> Leaves:
        """On a copy whose stored numbers are moved, or with no `seed` on a true one."""
        return self._call(feed)

    @abstractmethod
    def _inside(self, feed: Arrays) -> Inside: ...

    def _put_back(self) -> None:
        """Undo what a run has left in the model's state."""

    def _learn(self, storage: Storage) -> None:
        if (of_inputs := PRECISIONS[self.dtype.name]).is_coarse:
            storage = replace(storage, computed_halves=[*storage.computed_halves, of_inputs])
        self._storage, self.precision = storage, storage.precision
        self.unknown_rounding = storage.unknown

    def usage(self) -> str:
        return f"{self.own_name}({', '.join(map(str, self.takes))})"

    def input_names(self) -> list[str]:
        return [spec.name for spec in self.takes] if self._has_order[0] else []

    def declared_inputs(self) -> list[Declared]:
        return [Declared(each.name, each.dtype, each.sizes, each.axes) for each in self.takes]

    def path_of(self, node: Node | None) -> str:
        return node.call.path if node and node.call else self.own_name

    def expect(self, given: Sequence[TensorSpec]) -> None:
        if self._stream:
            self._expect_steps(self._stream, given)
        else:
            self._expect(given)
        ranges = ((self._sources[own], r) for own, r in self._ranges.items())
        self.calibrated = {i: (r.low, r.high) for i, r in ranges if i < len(given)}

    def _expect_steps(self, steps: FileSteps, given: Sequence[TensorSpec]) -> None:
        try:
            self._expect(steps.specs(given))
        except ValueError:  # A file that fixes the size of a chunk takes no shorter one.
            steps.chunking.allows_short_last = False
            self._expect(steps.specs(given))
        steps.state_order = [i - len(given) for i in self._sources if i >= len(given)]

    def _expect(self, given: Sequence[TensorSpec]) -> None:
        if len(given) != len(self.takes):
            remedy = "describe each of them" + ", or give it in the Stream's state" * bool(
                self._stream
            )
            counts = f"takes {len(self.takes)} inputs and would get {len(given)}"
            raise ValueError(f"{self.usage()} {counts}; {remedy}")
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

    def name_outputs(self, own: Outputs, wanted: Outputs) -> bool:
        if "output['pooler_output']" in wanted:
            own = {name: y for name, y in own.items() if name != _OF_SENTENCE_TRANSFORMERS}
        specs = [[TensorSpec.of(_last_key(n), y) for n, y in ys.items()] for ys in (wanted, own)]
        places, is_doubtful = matched(specs[0], specs[1], self._has_order[1])
        renamed = {list(own)[j]: list(wanted)[i] for i, j in places.items()}
        spare = {n: f"{n} of the file" for n in own if n not in renamed and n in renamed.values()}
        self.convention.output_names = renamed | spare
        if self._stream and self._stream.is_doubtful:
            self.doubt = (
                f"{self.usage()} returns its state in no order, and as it was paired it differs; "
                "give the state as a dict with the names of those outputs, or write a step"
            )
        if is_doubtful:
            self.doubt = (
                f"{self.usage()} returns ({', '.join(map(str, specs[1]))}) in no order, and in the "
                "order shown it differs; have the other side return a dict with those keys"
            )
        return True

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> Leaves:
        runs, rounding = [*mode.earlier, arrays], mode.rounding
        if isinstance(rounding, Requantised):
            return self._requantised(runs, rounding.seed)
        if isinstance(rounding, Perturbed) and self.precision.arithmetic.is_coarse:
            return self._requantised(runs, rounding.run_number)
        if rounding is None:
            return self._run(self._call, runs)
        # In float32, perturbed inputs are enough to make all that follows round anew.
        if isinstance(rounding, Perturbed) or type(rounding) is Rounding:
            return self._run(partial(self._call_a_copy, seed=None), runs)
        raise Unsupported("its rounding is fixed")

    def _run(self, call: Callable[[Arrays], Leaves], runs: Sequence[Arrays]) -> Leaves:
        """The outputs of the last of these runs."""

        def fed(given: Arrays) -> Leaves:
            feed = self._feed(given)
            try:
                return call(feed)
            except Unsupported:
                raise
            except Exception as error:  # Each runtime has its own kinds.
                raise model_error(error) from error

        run = partial(self._stream.run, call=fed) if self._stream else fed
        with undone_by(self._put_back):
            return [run(self.convention.inputs(arrays)) for arrays in runs][-1]

    def _requantised(self, runs: Sequence[Arrays], seed: int) -> Leaves:
        """See parity_core/quantisation.py."""
        *earlier, arrays = runs
        call, step = partial(self._call_a_copy, seed=seed), self._storage.relative_step
        if not (step and any(map(is_float, arrays))):
            return self._run(call, runs)
        rng = np.random.default_rng(seed)
        moves = {i: small_move(x, step, rng) for i, x in enumerate(arrays) if is_float(x)}

        def moved(sign: int) -> Leaves:
            given = [x + sign * moves[i] if i in moves else x for i, x in enumerate(arrays)]
            return self._run(call, [*earlier, list(map(np.asarray, given))])

        up, down = moved(1), moved(-1)
        return {path: _mean_of(y, down.get(path, y)) for path, y in up.items()}

    def trace(self, arrays: Arrays, mode: Mode = PLAIN) -> Graph:
        try:
            self.run_raw(arrays)
        except ModelError as error:
            return Graph(error=str(error))
        graph, values = graph_of(inside := self._read_inside(arrays))
        graph.outputs = self.convention.named({p: values[t] for p, t in inside.outputs.items()})
        return graph

    def clips(self, arrays: Arrays) -> bool:
        if not self._storage.is_calibrated:
            return False
        with suppress(Unsupported):
            inside = self._read_inside(arrays)
            made = (name for step in inside.steps if not step.moves for name in step.outputs)
            ranged = (name for name in made if name in inside.ranges and name in inside.tensors)
            return any(inside.ranges[name].is_reached_by(inside.tensors[name]) for name in ranged)
        return False

    def _read_inside(self, arrays: Arrays) -> Inside:
        given = self.convention.inputs(arrays)
        try:
            with undone_by(self._put_back):
                if self._stream:
                    return self._stream.inside(given, self._inside_of_a_step)
                return self._inside(self._feed(given))
        except Exception as error:  # As with control flow, or a graph too large to copy.
            raise Unsupported("its inside cannot be read") from error

    def _inside_of_a_step(self, given: Arrays) -> Inside:
        """With its inputs in the order in which they are given."""
        inside = self._inside(self._feed(given))
        return replace(inside, inputs=[inside.inputs[own] for own in np.argsort(self._sources)])

    def _feed(self, given: Arrays) -> Arrays:
        if not self._sources:
            keywords = self.convention.keywords or [None] * len(given)
            specs = (TensorSpec.of(k or "", a) for k, a in zip(keywords, given, strict=True))
            self.expect(list(specs))
        pairs = zip(self._sources, self.takes, strict=True)
        return [given[index].astype(spec.dtype, order="C") for index, spec in pairs]


def chosen_signature(names: Sequence[str], wanted: str | None) -> list[str]:
    """The one to run, and then the others."""
    chosen = wanted or (names[0] if len(names) == 1 else SERVED)
    if chosen not in names:
        raise NoSuchSignature(
            f"has no signature {chosen!r}; choose one of {list(names)} with signature=..."
        )
    return [chosen, *(name for name in names if name != chosen)]


def copies_that_fit(size: int) -> int:
    return max(ROOM_FOR_COPIES // max(size, 1), 1)


def _mean_of(first: Array, second: Array) -> Array:
    """Integers have none, and nor have outputs whose size follows the values."""
    if not is_float(first) or first.shape != second.shape:
        return first
    return np.asarray(first / np.float32(2) + second / np.float32(2))


def by_name(outputs: Mapping[str, Any]) -> dict[nesting.Path, Any]:
    return {(repr(name),) * (len(outputs) > 1): value for name, value in outputs.items()}


def _last_key(name: str) -> str:
    return name.removesuffix("']").rpartition("['")[2] if name.endswith("']") else ""
