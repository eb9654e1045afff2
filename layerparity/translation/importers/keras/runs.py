"""All the runs of one model.

A graph holds at every size, so one run in each mode is enough. Only where Python has decided
something by a size does `decisions` choose more.
"""

import logging
import random
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from layerparity.translation.decisions.exploring import Explorer, shapes_beyond, shapes_within
from layerparity.translation.decisions.needless import needless_decisions
from layerparity.translation.decisions.traces import Trace, mark_live, share_settings_of_training
from layerparity.translation.importers.keras.catalog import Catalog
from layerparity.translation.importers.keras.inputs import input_names
from layerparity.translation.importers.keras.layers import Run
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.program import Problem, is_constant
from layerparity.translation.ir.refusing import cannot_run, foreign_problem
from parity_core.arrays import Arrays
from parity_core.axes import Shape
from parity_core.backends import side_for
from parity_core.errors import ModelError, summary_of
from parity_core.formulas import names_in
from parity_core.source_lines import is_users, is_users_file
from parity_core.space import Case, Space
from parity_core.undoing import replaced, undone_by
from parity_core.vocabulary import Op, groups

log = logging.getLogger(__name__)
_PYTHONS_DRAWS = [
    (random, "random"),
    (random, "uniform"),
    *((np.random, n) for n in ("rand", "random", "uniform")),
]
# As shares of the range of such a draw.
_LOWEST, _HIGHEST = 1e-6, 1 - 1e-6


class Runs:
    """`ruled` has the user's rules as they were given. The model takes what that of `like` does."""

    def __init__(
        self,
        model: Any,
        space: Space,
        ruled: Mapping[Any, Any],
        training: bool,
        like: "Runs | None",
    ) -> None:
        self.model, self.space, self.ruled = model, space, ruled
        self._first = self._first_shape()  # Running it builds the model.
        self.catalog, self.explorer = Catalog(model, training), Explorer(space, self._traced)
        # What cannot be translated, by whether the model trains.
        self.problems: dict[bool, list[Problem]] = {False: [], True: []}
        self._writes: dict[bool, list[tuple[Any, Problem]]] = {False: [], True: []}
        self._names, self._is_a_trial = input_names(model, space), like is not None
        taken = (x for x in shapes_beyond(space) if not self.error_on(self.arrays_at(x)))
        self.beyond: list[Shape] = like.beyond if like else list(taken)
        # The first axis is among them if the model takes another batch than the one that is fixed.
        self._free = {name for name, (low, high) in space.axes.ends.items() if low < high}
        self._free |= {n for shape in self.beyond for n in shape if shape[n] > space.ranges[n][1]}
        self._free |= {
            n for n, each in space.axes.derived.items() if self._free & {*names_in(each)}
        }
        self.is_exploring = False

    @property
    def traces(self) -> list[Trace]:
        return self.explorer.traces

    def run(self, training: bool) -> list[Problem]:
        """It gives what cannot be translated in this mode."""
        self.explorer.add(self._first, training)
        if any(trace.decisions() for trace in self.traces) and not self.problems[training]:
            if not self.is_exploring:
                self.explorer.in_inference()
            if training:
                self.explorer.in_training()
            self.is_exploring = True
        self.prepare()
        own = [trace for trace in self.traces if trace.training == training]
        found = [*self.problems[training], *(x for trace in own for x in self._problems_in(trace))]
        return found + list(self._changing_state(training))

    def repeat(self, other: "Runs") -> list[Problem]:
        """Make the fewest of its runs that go each of its ways."""
        self.explorer.repeat(other.explorer)
        self.prepare()
        failed = [] if self.traces else [Problem("", "cannot run")]
        return [*failed, *self.problems[False], *self.problems[True]]

    def prepare(self, training: bool = True) -> None:
        """It is needed again whenever traces have come or gone."""
        if not training:
            self.explorer.forget_training()
        share_settings_of_training(self.traces)
        mark_live(self.traces, needless_decisions(self.traces, self.space.ranges))

    def arrays_at(self, shape: Shape) -> Arrays:
        return self.space.arrays(Case(shape))

    def error_on(self, arrays: Arrays, training: bool = False) -> ModelError | None:
        """What the model raises when nothing follows it."""
        side = side_for(self.model, self.space.conventions()[0], training or None)
        with undone_by(side.close):
            try:
                side.run(arrays)
            except ModelError as error:
                return error
        return None

    def _first_shape(self) -> Shape:
        errors = []
        for shape in shapes_within(self.space):
            if (error := self.error_on(self.arrays_at(shape))) is None:
                return shape
            errors.append(error)
        raise cannot_run(errors[0])

    def _traced(self, shape: Shape, training: bool) -> Trace | None:
        """Beyond the ranges, a run that fails is just left out."""
        trace, problems, draws = self._run(shape, training, _HIGHEST)
        if trace and draws and training and not self._is_a_trial:
            other, _, _ = self._run(shape, training, _LOWEST)
            if other is None or printed(other.program) != printed(trace.program):
                problems.append(Problem(draws[0], "decides by random numbers from NumPy or Python"))
        if self.explorer.is_within(shape):
            self.problems[training] += problems
        return None if problems and not self.explorer.is_within(shape) else trace

    def _run(
        self, shape: Shape, training: bool, share: float
    ) -> tuple[Trace | None, list[Problem], list[str]]:
        arrays, run = self.arrays_at(shape), Run(self.catalog, self.ruled, training)
        free = [
            frozenset(
                axis for axis, name in enumerate(self.space.axes_of(index)) if name in self._free
            )
            for index in range(len(arrays))
        ]
        try:
            with _pythons_draws_held(share) as draws:
                run(list(zip(self._names, arrays, free, strict=True)), self.space.conventions()[0])
        except Exception as error:  # It may be the model's or ours.
            log.info("The run at the sizes %s has failed", shape, exc_info=True)
            return None, self._why_it_failed(run, error, arrays), []
        self._writes[training] += run.weights.writes
        trace = Trace(run.program, shape, training, run.tracer.decisions.escapes, is_symbolic=True)
        return trace, run.steps.problems, draws

    def _why_it_failed(self, run: Run, error: Exception, arrays: Arrays) -> list[Problem]:
        if own := self.error_on(arrays, run.training):
            return [Problem("", f"raises ({own})")] if run.training else []
        if run.tracer.has_guessed:
            steps = (step for step in run.program.root.steps() if step.op is Op.FOREIGN)
            return [*run.steps.problems, *map(foreign_problem, steps)]
        frames = [x for x in traceback.extract_tb(error.__traceback__) if is_users_file(x.filename)]
        line = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        what = f"runs, but layerparity could not follow it with unknown sizes ({summary_of(error)})"
        return [*run.steps.problems, Problem(line, what)]

    def _problems_in(self, trace: Trace) -> Iterator[Problem]:
        yield from trace.frozen()
        named = {getattr(each, "__name__", each) for each in self.ruled}
        for step in (each for each in trace.program.root.steps() if each in trace.live):
            is_a_table = all(x.array is not None and is_constant(x) for x in step.outputs)
            if step.op is Op.FOREIGN and step.spelling not in named and not is_a_table:
                yield foreign_problem(step)
            elif step.op in groups.DRAWING and not (trace.training or step.layer):
                yield Problem(
                    step.line, "draws random numbers in inference, so no port can equal it"
                )

    def _changing_state(self, training: bool) -> Iterator[Problem]:
        """A variable that is only written, as a metric's is, changes no output."""
        steps = (
            step
            for trace in self.traces
            for step in trace.program.root.steps()
            if step in trace.live
        )
        read = {step.arguments["stored"] for step in steps if step.op is Op.STORED}
        for handle, problem in self._writes[training]:
            stored = self.catalog.claim_on_a_handle(handle)
            if stored is not None and (stored in read or stored.layer is not None):
                yield problem


@contextmanager
def _pythons_draws_held(share: float) -> Iterator[list[str]]:
    """Layer drop is often decided so. It gives the user's lines that have drawn a number."""
    lines: list[str] = []

    def draw(name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(2)
        if kwargs or len(args) != (2 if name == "uniform" else 0) or not is_users(frame.f_code):
            return original(*args, **kwargs)
        lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        low, high = args or (0, 1)
        return low + share * (high - low)

    with ExitStack() as undo:
        for module, name in _PYTHONS_DRAWS:
            undo.enter_context(replaced(module, name, partial(partial, draw, name)))
        yield lines
