"""From a torch module to a `Program`, by running it at several sizes and in both modes.

A real run needs no solver and keeps the user's names. `decisions` chooses the runs and merges them.
"""

from collections.abc import Collection, Iterator
from typing import Any

from layerparity.translation.decisions.exploring import way_of
from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers.pytorch.runs import Runs
from layerparity.translation.importers.pytorch.starts import starts_of
from layerparity.translation.importers.pytorch.training import add_training
from layerparity.translation.ir.program import INFERENCE_ONLY, Example, Module, Program, Start
from layerparity.translation.ir.refusing import refusal
from parity_core.arrays import Arrays
from parity_core.space import Space


class Importer:
    """`ruled` are the functions with rules of the user's. Without `training`, the model is run in
    inference alone. With `like`, it repeats a few runs of that importer, which is enough to tell
    how another model of the same class would be written."""

    def __init__(
        self,
        model: Any,
        space: Space,
        ruled: Collection[str] = (),
        training: bool = True,
        like: "Importer | None" = None,
    ) -> None:
        self.model, self._runs, self._trains = model, Runs(model, space, ruled), training
        self._starts: dict[int, Start | None] = {}
        if like:
            self._runs.repeat(like._runs)
        else:
            self._runs.in_inference()
            self._starts = starts_of(model)
            if training and not self._runs.problems:
                add_training(self._runs)
        self._runs.prepare()

    def for_another(self, model: Any) -> "Importer":
        return Importer(model, self._runs.space, self._runs.ruled, self._trains, like=self)

    @property
    def held(self) -> dict[Any, str]:
        """The modules that stay in inference mode, each with what it does in training."""
        return {module: problem.what for module, problem in self._runs.held.items()}

    @property
    def outside(self) -> list[Arrays]:
        """What the planned cases of a check may miss: each way, and the sizes beyond the ranges."""
        first, *traces = (trace for trace in self._runs.traces if not trace.training)
        ways = {way_of(trace): trace for trace in traces[::-1] if way_of(trace) != way_of(first)}
        beyond = [trace for trace in traces if not self._runs.explorer.is_within(trace.shape)]
        found = (self._runs.arrays_at(x.shape) for x in dict.fromkeys([*ways.values(), *beyond]))
        # While it is traced, a model may skip some of its own checks.
        return [arrays for arrays in found if not self._runs.error_on(arrays, training=False)]

    def program(self, inlined: Collection[Module] = ()) -> Program:
        """The `inlined` modules become part of their callers, from now on."""
        runs = self._runs
        for trace in runs.traces:
            inline(trace.program, inlined)
        try:
            program = runs.merged()
        except Unmergeable as error:
            # A branch on a value, which is refused already, parts the runs too.
            found = runs.problems or [error.problem]
            raise refusal([*found, *runs.foreign_calls(training=False).values()]) from None
        program.problems = list(runs.problems)
        program.untrainable = [
            *dict.fromkeys(runs.held.values() if self._trains else [INFERENCE_ONLY])
        ]
        program.examples = list(self._examples())
        runs.catalog.complete(program, self._starts)
        return program

    def _examples(self) -> Iterator[Example]:
        """Lengths must fit the example. For all else, ones are as good as any values."""
        built: set[Module] = set()
        for trace in self._runs.traces:
            steps = (step for step in trace.program.root.steps() if step in trace.live)
            layers = {step.layer.module for step in steps if step.layer}
            has_new = any(self._runs.catalog.originals[new].state_dict() for new in layers - built)
            if has_new or trace is self._runs.traces[0]:
                built |= layers
                arrays, values = self._runs.arrays_at(trace.shape), trace.program.root.arguments
                longest: dict[Any, int] = {
                    (x.shape, x.dtype.name): int(x.max())
                    for x in arrays
                    if x.ndim == 1 and x.dtype.kind == "i"
                }
                fillers = [longest.get((x.shape, x.dtype), 1) for x in values]
                yield Example([x.shape or () for x in values], fillers, trace.training)
