"""From a torch module to a `Program`, by running it at several sizes and in both modes.

A real run needs no solver and keeps the user's names. `decisions` chooses the runs and merges them.
"""

from collections.abc import Collection, Iterator
from typing import Any

from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers import Importer
from layerparity.translation.importers.pytorch.runs import Runs
from layerparity.translation.importers.pytorch.starts import starts_of
from layerparity.translation.importers.pytorch.training import add_training
from layerparity.translation.importers.rebuilding import rebuilt
from layerparity.translation.ir.program import INFERENCE_ONLY, Example, Module, Program, Start
from layerparity.translation.ir.refusing import refusal
from parity_core.arrays import Arrays
from parity_core.space import Space


class TorchImporter(Importer):
    """`ruled` are the functions with rules of the user's. Without `training`, the model is run in
    inference alone. With `like`, it repeats a few runs of that importer, which is enough to tell
    how another model of the same class would be written."""

    def __init__(
        self,
        model: Any,
        space: Space,
        ruled: Collection[str] = (),
        training: bool = True,
        like: "TorchImporter | None" = None,
    ) -> None:
        self.model, self._runs, self.trains = model, Runs(model, space, ruled), training
        self._starts: dict[int, Start | None] = {}
        if like:
            self._runs.repeat(like._runs)
        else:
            self._runs.in_inference()
            self._starts = starts_of(model)
            if training and not self._runs.problems:
                add_training(self._runs)
        self._runs.prepare()

    def for_another(self, model: Any) -> Importer:
        return TorchImporter(
            model.eval(), self._runs.space, self._runs.ruled, self.trains, like=self
        )

    def can_be_rebuilt(self) -> bool:
        """Whether that gives the same parts, with the same settings and sizes."""
        new = rebuilt(self.model)
        return new is not None and _outline_of(new) == _outline_of(self.model)

    @property
    def held(self) -> dict[Any, str]:
        return {module: problem.what for module, problem in self._runs.held.items()}

    @property
    def outside(self) -> list[Arrays]:
        found = map(self._runs.arrays_at, self._runs.explorer.unusual_shapes())
        # While it is traced, a model may skip some of its own checks.
        return [arrays for arrays in found if not self._runs.error_on(arrays, training=False)]

    def program(self, inlined: Collection[Module] = ()) -> Program:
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
            *dict.fromkeys(runs.held.values() if self.trains else [INFERENCE_ONLY])
        ]
        program.nests = runs.traces[0].program.nests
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


def _outline_of(module: Any) -> list[Any]:
    def numbers(part: Any) -> dict[str, float]:
        return {name: each for name, each in vars(part).items() if type(each) in (int, float)}

    shapes = [(name, each.shape) for name, each in module.named_parameters()]
    return [*shapes, *((name, numbers(each)) for name, each in module.named_modules())]
