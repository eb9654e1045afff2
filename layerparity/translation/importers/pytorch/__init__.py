"""From a torch module to a `Program`, by running it at several sizes and in both modes.

A real run needs no solver and keeps the user's names. `decisions` chooses the runs and merges them.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import Any

from layerparity.translation.decisions.exploring import Explorer, way_of
from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.merging import merged
from layerparity.translation.decisions.traces import (
    Trace,
    mark_free_sizes,
    mark_live,
    outcome_of,
    subject_of,
)
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers.pytorch.adopting import bare_subclasses
from layerparity.translation.importers.pytorch.calls import describe_calls
from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.modules import Run, split_arguments
from layerparity.translation.importers.pytorch.starts import starts_of
from layerparity.translation.importers.pytorch.state import reads_of_changing_state
from layerparity.translation.importers.pytorch.tracing import HIGHEST_DRAW, LOWEST_DRAW, Draws
from layerparity.translation.ir.program import (
    INFERENCE_ONLY,
    Example,
    Module,
    Problem,
    Program,
    TranslationError,
    is_constant,
)
from layerparity.translation.ir.refusing import refusal
from parity_core.arrays import Arrays
from parity_core.backends import side_for
from parity_core.backends.pytorch.exporting import held_in_inference
from parity_core.errors import ModelError, TooFewValues, model_error
from parity_core.space import Case, Shape, Space
from parity_core.undoing import undone_by
from parity_core.vocabulary import Op

log = logging.getLogger(__name__)


class Importer:
    """`ruled` are the functions with rules of the user's. Without `training`, that mode is not run."""

    def __init__(
        self,
        model: Any,
        space: Space,
        ruled: Collection[str] = (),
        training: bool = True,
        like: "Importer | None" = None,
    ) -> None:
        self.model, self.space, self._ruled, self._trains = model, space, ruled, training
        # The modules whose training cannot be written, and which stay in inference mode.
        self.held: dict[Any, Problem] = {}
        self.catalog, self._explorer = Catalog(model), Explorer(space, self._trace)
        # What the runs have met: in inference, and in training by the module that it is in.
        self._errors: list[ModelError] = []
        self._problems: list[Problem] = []
        self._obstacles: dict[Any, Problem] = {}
        if like:
            self.held = {self._counterpart(like, each): why for each, why in like.held.items()}
            self._explorer.repeat(like._explorer)
        else:
            self._explorer.in_inference()
        if not self._explorer.traces or (like and self._errors):
            raise TranslationError(
                f"the model cannot run these inputs ({self._errors[0]}); describe what it takes, "
                "with .keyword() where it needs one"
            ) from self._errors[0]
        self.example = self._arrays_of(self._explorer.traces[0])
        self._starts = {} if like else starts_of(model)
        if not like:
            self._problems += self._changing_state(training=False).values()
        if training and not (like or self._problems):
            self._add_training()
        else:
            self._prepare_traces()

    def for_another(self, model: Any) -> "Importer":
        """One of the same class, from a few of the same runs. It tells only how it is written."""
        return Importer(model, self.space, self._ruled, self._trains, like=self)

    def _counterpart(self, like: "Importer", module: Any) -> Any:
        return dict(self.model.named_modules()).get(like.catalog.paths[module])

    @property
    def outside(self) -> list[Arrays]:
        """What the planned cases of a check may miss: each way, and the sizes beyond the ranges."""
        traces = [trace for trace in self._explorer.traces if not trace.training]
        ways = {way_of(trace): trace for trace in reversed(traces)}
        others = [trace for trace in ways.values() if trace is not traces[0]]
        beyond = [trace for trace in traces if not self._explorer.is_within(trace.shape)]
        return [self._arrays_of(trace) for trace in dict.fromkeys([*others, *beyond])]

    def program(self, inlined: Collection[Module] = ()) -> Program:
        """The `inlined` modules become part of their callers, from now on."""
        for trace in self._explorer.traces:
            inline(trace.program, inlined)
        try:
            program = self._merged()
        except Unmergeable as error:
            # A branch on a value, which is refused already, parts the runs too.
            found = self._problems or [error.problem]
            raise refusal([*found, *self._foreign_calls(training=False).values()]) from None
        program.problems = list(self._problems)
        program.untrainable = [
            *dict.fromkeys(self.held.values() if self._trains else [INFERENCE_ONLY])
        ]
        program.examples = list(self._examples())
        self.catalog.complete(program, self._starts)
        return program

    def _merged(self) -> Program:
        try:
            return merged(self._explorer.traces)
        except Unmergeable:
            if not self._explorer.drop_optional_traces():
                raise
        self._prepare_traces()
        return merged(self._explorer.traces)

    def _prepare_traces(self) -> None:
        traces = self._explorer.traces
        mark_free_sizes(traces)
        for trace in traces:
            describe_calls(trace.program, self._ruled)
        mark_live(traces, self._explorer.needless_decisions())
        for trace in traces:
            self.catalog.tested_attributes |= trace.tested_attributes()
        bare = bare_subclasses(traces)
        for trace in traces:
            inline(trace.program, bare)

    def _add_training(self) -> None:
        """Modules are held in inference, one round after another, until the rest can be written."""
        while True:
            self._obstacles = {}
            self._explorer.in_training()
            self._add_random_ways()
            self._prepare_traces()
            found = self._obstacles or self._foreign_calls(True) or self._changing_state(True)
            if not (found := found or self._unmergeable_training()):
                return
            if self.held.keys() >= set(self.model.modules()):
                raise refusal(found.values())
            if found.keys() <= self.held.keys():
                found = dict.fromkeys(self.model.modules(), next(iter(found.values())))
            self.held = found | self.held

    def _add_random_ways(self) -> None:
        """For a branch on a random number, as in layer drop: each draw at each extreme in turn."""
        usual = next((t for t in self._explorer.traces if t.training and _by_chance(t)), None)
        if usual is None:
            return

        def other_way(draws: Draws) -> Trace | None:
            trace = self._trace(usual.shape, True, draws)
            return trace if trace and _by_chance(trace) != _by_chance(usual) else None

        count = sum(step.spelling in ("rand", "randn") for step in usual.by_key.values())
        for extreme in (LOWEST_DRAW, HIGHEST_DRAW):
            if all_extreme := other_way(Draws(extreme)):
                found = [other_way(Draws(extreme, index)) for index in range(count)]
                self._explorer.traces += [*filter(None, found)] or [all_extreme]

    def _foreign_calls(self, training: bool) -> dict[Any, Problem]:
        """Those with no rule: in inference by their sites, or in training alone by modules."""
        found: dict[bool, dict[Any, Problem]] = {False: {}, True: {}}
        for trace in self._explorer.traces:
            for step in (each for each in trace.program.root.steps() if each in trace.live):
                is_foreign = step.op is Op.FOREIGN and step.spelling not in self._ruled
                if is_foreign and not all(map(is_constant, step.outputs)):
                    what = f"has no rule for {step.spelling} {step.arguments['why']}".strip()
                    found[trace.training][step.site] = Problem(step.line, what)
        if not training:
            return found[False]
        own = {site: each for site, each in found[True].items() if site not in found[False]}
        return {self.model.get_submodule(site.module): each for site, each in own.items()}

    def _changing_state(self, training: bool) -> dict[Any, Problem]:
        shapes = [trace.shape for trace in self._explorer.traces if trace.training == training]
        cases = [Case(shape, seed=seed) for shape in shapes[:1] for seed in (0, 1)]
        calls = [split_arguments(self.model, self.space, self.space.arrays(c)) for c in cases]
        programs = [trace.program for trace in self._explorer.traces]
        return reads_of_changing_state(self.catalog, programs, calls, training, self.held)

    def _unmergeable_training(self) -> dict[Any, Problem]:
        try:
            self._merged()
        except Unmergeable as error:
            try:
                merged([trace for trace in self._explorer.traces if not trace.training])
            except Unmergeable:  # It is no fault of training, and will be refused.
                self._explorer.forget_training()
                return {}
            return {self.catalog.originals[error.module]: error.problem}
        return {}

    def _examples(self) -> Iterator[Example]:
        """Lengths must fit the example. For all else, ones are as good as any values."""
        built: set[Module] | None = None
        for trace in self._explorer.traces:
            steps = (step for step in trace.program.root.steps() if step in trace.live)
            layers = {step.layer.module for step in steps if step.layer}
            with_weights = {each for each in layers if self.catalog.originals[each].state_dict()}
            if built is None or not built.issuperset(with_weights):
                built = with_weights | (built or set())
                values, arrays = trace.program.root.arguments, self._arrays_of(trace)
                longest = {
                    x.shape: int(x.max()) for x in arrays if (x.ndim, x.dtype.kind) == (1, "i")
                }
                fillers = [longest.get(x.shape, 1) if "int" in x.dtype else 1 for x in values]
                yield Example([x.shape or () for x in values], fillers, trace.training)

    def _arrays_of(self, trace: Trace) -> Arrays:
        return self.space.arrays(Case(trace.shape, is_padded=self._is_padded(trace.shape)))

    def _is_padded(self, shape: Shape) -> bool:
        """A model may count on its longest item filling the batch, which a lone one need not."""
        return all(shape[each.batch] > 1 for each in self.space.lengths)

    def _trace(self, shape: Shape, training: bool, draws: Draws | None = None) -> Trace | None:
        arrays = self.space.arrays(Case(shape, is_padded=self._is_padded(shape)))
        run = Run(self.catalog, self._ruled, training, self.held, draws or Draws())
        try:
            run(*split_arguments(self.model, self.space, arrays))
        except Exception as error:  # It may be the model's or ours.
            log.info("The model does not take the sizes %s: %s", shape, error)
            if self._explorer.is_within(shape):
                self._note(self._the_models_own(error, run, arrays), run)
            return None
        if training:
            self._obstacles = run.tracer.problems_by_module | self._obstacles
        elif self._explorer.is_within(shape):
            self._problems += run.tracer.problems
        elif run.tracer.problems:
            return None
        return Trace(run.program, shape, training)

    def _note(self, error: ModelError, run: Run) -> None:
        if not run.training:
            self._errors.append(error)
        elif not isinstance(error, TooFewValues):
            self._obstacles.setdefault(run.raising, Problem("", f"raises in training ({error})"))

    def _the_models_own(self, error: Exception, run: Run, arrays: Arrays) -> ModelError:
        """An error is the model's only if the model raises when nothing follows it, too."""
        side = side_for(self.model, self.space.conventions()[0], run.training)
        with ExitStack() as undo:
            undo.enter_context(undone_by(side.close))
            for module in run.held:
                undo.enter_context(held_in_inference(module))
            try:
                side.run(arrays)
            except ModelError as own:
                return own
        raise TranslationError(
            f"the model runs, but layerparity could not follow it ({model_error(error)}). That is "
            "a bug or a limit of layerparity, and no fault of the model."
        ) from error


def _by_chance(trace: Trace) -> list[int]:
    """How its decisions on random numbers came out."""
    return [outcome_of(each) for each in trace.decisions() if subject_of(each).is_random]
