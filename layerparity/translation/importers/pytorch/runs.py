"""All the runs of one model: making them, and getting their traces ready to be merged."""

import logging
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

from layerparity.translation.decisions.exploring import Explorer
from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.merging import merged
from layerparity.translation.decisions.needless import needless_decisions
from layerparity.translation.decisions.traces import (
    Trace,
    mark_free_sizes,
    mark_live,
    share_settings_of_training,
)
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers.pytorch.adopting import bare_subclasses
from layerparity.translation.importers.pytorch.calls import describe_calls
from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.modules import Run, split_arguments
from layerparity.translation.importers.pytorch.state import reads_of_changing_state
from layerparity.translation.importers.pytorch.tracing import Draws
from layerparity.translation.ir.program import Problem, Program, TranslationError, is_constant
from layerparity.translation.ir.refusing import cannot_run, foreign_problem
from parity_core.arrays import Arrays
from parity_core.axes import Shape
from parity_core.backends import side_for
from parity_core.backends.pytorch.exporting import held_in_inference
from parity_core.errors import ModelError, TooFewValues, model_error
from parity_core.space import Case, Space
from parity_core.undoing import undone_by
from parity_core.vocabulary import Op

log = logging.getLogger(__name__)


class Runs:
    def __init__(self, model: Any, space: Space, ruled: Collection[str]) -> None:
        self.model, self.space, self.ruled = model, space, ruled
        self.catalog, self.explorer = Catalog(model), Explorer(space, self.traced)
        # What cannot be translated: in inference, and in training by the module that it is in.
        self.problems: list[Problem] = []
        self.obstacles: dict[Any, Problem] = {}
        # The modules that stay in inference mode when the model trains.
        self.held: dict[Any, Problem] = {}
        self._errors: list[ModelError] = []

    @property
    def traces(self) -> list[Trace]:
        return self.explorer.traces

    def in_inference(self) -> None:
        self.explorer.in_inference()
        if not self.traces:
            raise cannot_run(self._errors[0])
        if self.frozen() and self.explorer.drop_optional_traces():
            mark_free_sizes(self.traces)
        self.problems += self.frozen()
        self.problems += self.changing_state(training=False).values()

    def repeat(self, other: "Runs") -> None:
        own = dict(self.model.named_modules())
        self.held = {own.get(other.catalog.paths[each]): why for each, why in other.held.items()}
        self.held.pop(None, None)
        self.explorer.repeat(other.explorer)
        if self._errors:
            raise cannot_run(self._errors[0])

    def prepare(self) -> None:
        """It is needed again whenever traces have come or gone."""
        mark_free_sizes(self.traces)
        for trace in self.traces:
            describe_calls(trace.program, self.ruled)
            self.catalog.tested_attributes |= trace.tested_attributes()
        share_settings_of_training(self.traces)
        mark_live(self.traces, needless_decisions(self.traces, self.space.ranges))
        bare = bare_subclasses(self.traces)
        for trace in self.traces:
            inline(trace.program, bare)

    def merged(self) -> Program:
        try:
            return merged(self.traces)
        except Unmergeable:
            if not self.explorer.drop_optional_traces():
                raise
        self.prepare()
        return merged(self.traces)

    def frozen(self) -> list[Problem]:
        return [problem for trace in self.traces for problem in trace.frozen()]

    def foreign_calls(self, training: bool) -> dict[Any, Problem]:
        """By site: those of this mode that have no rule."""
        found = {}
        for trace in (each for each in self.traces if each.training == training):
            for step in (each for each in trace.program.root.steps() if each in trace.live):
                is_foreign = step.op is Op.FOREIGN and step.spelling not in self.ruled
                if is_foreign and not all(map(is_constant, step.outputs)):
                    found[step.site] = foreign_problem(step)
        return found

    def changing_state(self, training: bool) -> dict[Any, Problem]:
        shapes = [trace.shape for trace in self.traces if trace.training == training]
        arrays = (self.arrays_at(shape, seed) for shape in shapes[:1] for seed in (0, 1))
        calls = [split_arguments(self.model, self.space, each) for each in arrays]
        programs = [trace.program for trace in self.traces]
        return reads_of_changing_state(self.catalog, programs, calls, training, self.held)

    def arrays_at(self, shape: Shape, seed: int = 0) -> Arrays:
        """A model may count on its longest item filling the batch, so a lone one is not padded."""
        is_padded = all(shape[each.batch] > 1 for each in self.space.lengths)
        return self.space.arrays(Case(shape, seed=seed, is_padded=is_padded))

    def traced(self, shape: Shape, training: bool, draws: Draws | None = None) -> Trace | None:
        """Beyond the ranges, a run that fails is just left out."""
        arrays, is_within = self.arrays_at(shape), self.explorer.is_within(shape)
        run = Run(self.catalog, self.ruled, training, self.held, draws or Draws())
        try:
            run(*split_arguments(self.model, self.space, arrays))
        except Exception as error:  # It may be the model's or ours.
            log.info("The model does not take the sizes %s: %s", shape, error)
            if is_within:
                self._note(self._the_models_own(error, run, arrays), run)
            return None
        if training:
            self.obstacles = run.tracer.problems_by_module | self.obstacles
        elif is_within:
            self.problems += run.tracer.problems
        elif run.tracer.problems:
            return None
        return Trace(run.program, shape, training, run.tracer.escapes)

    def _note(self, error: ModelError, run: Run) -> None:
        if not run.training:
            self._errors.append(error)
        elif not isinstance(error, TooFewValues):
            self.obstacles.setdefault(run.raising, Problem("", f"raises in training ({error})"))

    def error_on(self, arrays: Arrays, training: bool) -> ModelError | None:
        """What the model raises when nothing follows it."""
        side = side_for(self.model, self.space.conventions()[0], training)
        with ExitStack() as undo:
            undo.enter_context(undone_by(side.close))
            for module in self.held:
                undo.enter_context(held_in_inference(module))
            try:
                side.run(arrays)
            except ModelError as error:
                return error
        return None

    def _the_models_own(self, error: Exception, run: Run, arrays: Arrays) -> ModelError:
        if own := self.error_on(arrays, run.training):
            return own
        raise TranslationError(
            f"the model runs, but layerparity could not follow it ({model_error(error)}). That is "
            "a bug or a limit of layerparity, and no fault of the model."
        ) from error
