"""Running a model on its planned cases, and keeping what a later check needs. NumPy is enough."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from layerparity.checks.outputs import repeat_gaps
from layerparity.checks.padding import Framing
from layerparity.opening import opened
from layerparity.search.chunkings import Chunkings
from layerparity.search.planning import DEFAULT_EXAMPLES, cases_for, small_cases
from layerparity.search.tokens import token_cases
from parity_core.arrays import Array, Arrays, Outputs, is_float
from parity_core.backends.generators import generators_kept
from parity_core.compact import FEWEST_REPEATING, packed, thinning_step
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import is_informative
from parity_core.graph.storing import Plain, stored_graph, stored_layers
from parity_core.inputs import Input, Lengths
from parity_core.judge import Judge
from parity_core.layers.checksums import checksums_of
from parity_core.noise import KnownNoise, Noise
from parity_core.operations import Hook
from parity_core.pair import Pair
from parity_core.rounding import PRECISIONS
from parity_core.side import Side
from parity_core.space import Case, Space
from parity_core.undoing import exclusive

SIZE_LIMIT = 1_000_000_000
# Beyond this size, no more random cases are added, nor inner values after the first.
COMFORTABLE = 1_000_000
# About what the header needs for one inner value, with the operation that gives it.
BYTES_OF_AN_ENTRY = 50


@dataclass
class Contents:
    """Each distinct array is stored once. `header` refers to one as [name, shape].

    A third item is the type of a packed input, or the step between a thinned output's values.
    """

    header: dict[str, Plain] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    size: int = 0

    def keep(self, array: Array) -> Plain:
        is_odd = array.dtype.name == "bfloat16"
        flat = np.ascontiguousarray(array, np.float32 if is_odd else None).reshape(-1)
        name = digest_of(flat)
        self.size += flat.nbytes * (name not in self.arrays)
        if self.size > SIZE_LIMIT:
            raise ValueError(
                f"the recording would be over the limit of {SIZE_LIMIT // 10**6:,} MB; lower the "
                "upper ends of the Input's ranges"
            )
        self.arrays[name] = flat
        return [name, list(array.shape)]

    def keep_input(self, array: Array) -> Plain:
        if array.size >= FEWEST_REPEATING and (data := packed(array)).nbytes < array.nbytes / 2:
            return [self.keep(data)[0], list(array.shape), array.dtype.name]
        return self.keep(array)

    def keep_every(self, step: int, array: Array) -> Plain:
        if step == 1:
            return self.keep(array)
        return [self.keep(array.reshape(-1)[::step])[0], list(array.shape), step]


def digest_of(array: Array) -> str:
    return hashlib.sha256(array.dtype.str.encode() + array.tobytes()).hexdigest()[:16]


@exclusive
def recorded(
    model: Any,
    *inputs: Any,
    samples: Any = (),
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
) -> Contents:
    with generators_kept(), ExitStack() as undo:
        given = opened(undo, [model], inputs, samples)
        (side,), space, samples = given.sides, given.space, given.samples
        space.dtype = min(side.dtype, np.dtype(np.float32), key=lambda dtype: dtype.itemsize)
        planned = cases_for(space, samples, 0, seed)
        space.introduce([side], planned[0])
        if side.precision.name not in PRECISIONS:
            raise ValueError("a quantised file cannot be recorded; record the model behind it")
        maker = Maker(side, space, Contents())
        fitted = maker.chunkings.more
        traced = list(fitted(small_cases(space, seed) if space.drawn else planned[:1]))
        for case in (*maker.chunkings.planned(planned, seed), *traced):
            maker.add(case)
        maker.require_telling()
        for index, case in enumerate(traced):
            maker.add_inside(case, COMFORTABLE if index else SIZE_LIMIT)
        more = *token_cases([side], space, seed), *cases_for(space, samples, examples, seed)
        for case in fitted(more):
            if maker.contents.size < COMFORTABLE or case.tokens:
                maker.add(case)
        maker.contents.header = maker.header(seed) | {"own_inputs": given.own_inputs}
    return maker.contents


class Maker:
    def __init__(
        self, side: Side, space: Space, contents: Contents, hooks: Sequence[Hook] = ()
    ) -> None:
        self.side, self.space, self.pair = side, space, Pair(side, side, hooks=hooks)
        self.contents, self.entries = contents, dict[str, Plain]()
        self.chunkings = Chunkings([side], space)
        self.framing: Framing | None = None
        # Of an output with more values, only so many are kept.
        self.most_values: int | None = None
        self._has_run = self._is_telling = False

    def header(self, seed: int, alike: Sequence[Side] = ()) -> dict[str, Plain]:
        """`alike` have been found equal to the recorded model."""
        side, space = self.side, self.space
        return {
            "inputs": [_described(item, self.contents) for item in space.inputs],
            "outline": _stored(space.outline),
            "input_names": side.input_names(),
            "own_name": side.own_name,
            "precision": side.precision.name,
            "dtype": space.dtype.name,
            "seed": seed,
            "roomy": space.roomy_shape(),
            "unreadable": [[list(path), kind] for path, kind in side.unreadable.items()],
            "layers": stored_layers(side.layers()),
            "checksums": [list(checksums_of(each.weights()).values()) for each in (side, *alike)],
            "cases": list(self.entries.values()),
            "most_values": self.most_values,
        }

    def add(self, case: Case) -> None:
        if case.key in self.entries:
            return
        self.chunkings.use(case)
        arrays, earlier = self.space.arrays(case), self.space.earlier_calls(case)
        keep = self.contents.keep
        keep_input = self.contents.keep_input if self.space.is_compact else keep
        entry = self.entries[case.key] = {
            "case": asdict(replace(case, sample=None, chunks=())),
            "calls": [list(map(keep_input, call)) for call in (*earlier, arrays)],
        }
        try:
            raw = self.side.answer(arrays, self.pair.mode(earlier))
        except ModelError as error:
            entry["error"] = str(error).partition(" (at ")[0]
            return self.add(replace(case, is_padded=False)) if self.space.lengths else None
        entry["outputs"] = [
            [list(path), self.contents.keep_every(thinning_step(y.shape, self.most_values), y)]
            for path, y in raw.items()
        ]
        noises = self._noise(arrays, earlier, self.side.convention.outputs(raw))
        entry["noise"] = {
            name: [known.shared, *(map(keep, (known.places, known.own)) if known.own.size else ())]
            for name, known in noises.items()
        }
        if self.side.precision.is_coarse:
            entry["overall"] = {name: known.overall for name, known in noises.items()}

    def add_inside(self, case: Case, most_bytes: int) -> bool:
        """Whether the recording stays within `most_bytes` with them, and so has got them."""
        entry, contents = self.entries[case.key], self.contents
        trial = Contents(arrays=dict(contents.arrays), size=contents.size)
        with suppress(Unsupported, ValueError):  # It shows nothing, or too much.
            self.chunkings.use(case)
            graph = self.side.trace(self.space.arrays(case))
            stored = stored_graph(graph, trial.keep)
            trial.size += BYTES_OF_AN_ENTRY * len(stored["values"])
            if not graph.error and trial.size <= most_bytes:
                entry["graph"], contents.arrays, contents.size = stored, trial.arrays, trial.size
        return "graph" in entry

    def require_telling(self) -> None:
        if not self._has_run:
            error = next(iter(self.entries.values()))["error"]
            raise ValueError(
                f"the model, {self.side.usage()}, raised on every input ({error}); use .keyword() "
                "on an Input, or wrap the model in a function"
            )
        if not self._is_telling:
            raise ValueError(
                "every output was NaN, empty or constant, so a recording would prove nothing; load "
                "real weights, and give inputs that the model is defined on"
            )

    def _noise(
        self, arrays: Arrays, earlier: Sequence[Arrays], outputs: Outputs
    ) -> dict[str, KnownNoise]:
        if not self._has_run:
            self._has_run = True
            if repeat_gaps(self.pair, arrays, [outputs, outputs], earlier):
                raise ValueError(
                    "the model gives a new answer each time it runs; switch its dropout off, with "
                    "eval() in torch"
                )
            self.framing = Framing(self.pair, self.space, arrays) if self.space.lengths else None
        real_only = self.framing.real_only(arrays, outputs) if self.framing else dict
        judge = self.pair.judge(lambda s, given, mode: real_only(s.run(given, mode)), earlier)
        expected = real_only(outputs)
        noises = self._measured(judge, arrays, earlier, expected, real_only)
        return {name: self._known(noise) for name, noise in noises.items()}

    def _measured(
        self,
        judge: Judge,
        arrays: Arrays,
        earlier: Sequence[Arrays],
        expected: Outputs,
        real_only: Callable[[Outputs], Outputs],
    ) -> dict[str, Noise]:
        self._is_telling = self._is_telling or is_informative(judge(arrays, expected, expected))
        return judge.noise(arrays, expected)

    def _known(self, noise: Noise) -> KnownNoise:
        known = noise.known()
        is_kept = known.places % thinning_step(noise.expected.shape, self.most_values) == 0
        return known._replace(places=known.places[is_kept], own=known.own[is_kept])


def _stored(outline: Any) -> Plain:
    """JSON has no tuples, and only text as keys."""
    if isinstance(outline, dict):
        return {"dict": [[key, _stored(inner)] for key, inner in outline.items()]}
    if isinstance(outline, list | tuple):
        return {"list" if isinstance(outline, list) else "tuple": list(map(_stored, outline))}
    return outline


def _described(item: Any, contents: Contents) -> Plain:
    if isinstance(item, Input):
        return {"input": vars(item) | {"axes": list(item.axes.items())}}
    if isinstance(item, Lengths):
        return {"lengths": asdict(item)}
    return {"array": contents.keep(item.astype(np.float32) if is_float(item) else item)}
