"""From a torch module to a `Program`, by running it at several sizes and in both modes.

A real run needs no solver and keeps the user's names. What it cannot see, a size that was turned
into a plain number, shows as a difference between the runs.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from layerparity.translation.importers.pytorch import comparing
from layerparity.translation.importers.pytorch.calls import describe_calls
from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.modules import Run
from layerparity.translation.ir.program import Module, Problem, Program, TranslationError
from parity_core.arrays import Arrays
from parity_core.backends import side_for
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.exporting import held_in_inference
from parity_core.errors import ModelError, model_error
from parity_core.space import Case, Shape, Space
from parity_core.undoing import undone_by

log = logging.getLogger(__name__)

# How far past the top of each range a size is tried.
BEYOND = 64
_FROZEN = "depends on a size through a Python branch, loop or number; use tensor operations"
_ONLY_IN_TRAINING = "runs only in training; keep dropout and batch norm, and move the rest out"
_RANDOM = "does more at random in training than dropout"


@dataclass
class Importer:
    model: Any
    space: Space
    # The functions with rules of the user's.
    ruled: Collection[str] = ()
    # Inputs beyond the ranges that the model takes.
    outside: list[Arrays] = field(default_factory=list)
    # The modules that stay in inference mode when the model trains, each with the reason.
    held: dict[Any, str] = field(default_factory=dict)
    random_branches: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._catalog, self._runs, errors = Catalog(), list[Run](), list[ModelError]()
        examples = []
        for shape, is_outside in _shapes(self.space):
            arrays, run = self.space.arrays(Case(shape)), Run(self.model, self._catalog, self.ruled)
            if error := self._failure_of(run, arrays):
                log.info("The model does not take the sizes %s: %s", shape, error)
                errors.append(self._the_models_own(error, run, arrays))
                continue
            self._runs.append(run)
            examples.append(arrays)
            if is_outside:
                self.outside.append(arrays)
        if not self._runs:
            raise TranslationError(
                f"the model cannot run these inputs ({errors[0]}); describe what it takes, with "
                ".keyword() where it needs one"
            ) from errors[0]
        # The longest of the first two has filled any cache, and padded whatever needs it.
        lengths = [len(run.program.live_steps()) for run in self._runs[:2]]
        longest = lengths.index(max(lengths))
        self.example, self._inference = examples[longest], self._runs[longest]

    def program(self, inlined: Collection[Module] = ()) -> Program:
        """As it runs in training, which shows its dropout. The `inlined` modules become part of
        their callers."""
        run = self._in_training([self._catalog.originals[each] for each in inlined])
        program = run.program
        comparing.mark_free_sizes(run, self._runs)
        program.limits = list(comparing.limits(run, self._runs))
        program.problems += [problem for other in self._runs for problem in other.program.problems]
        program.suspects += [
            Problem(line, _FROZEN) for line in comparing.unsteady_lines(self._runs)
        ]
        program.fillers = list(self._fillers(program))
        self._catalog.complete(program)
        describe_calls(program, self.ruled)
        return program

    def _fillers(self, program: Program) -> Iterator[int]:
        """Lengths must fit the example. For all else, ones are as good as any values."""
        for value in program.root.arguments:
            array = next(
                x for x in self.example if (x.shape, x.dtype.name) == (value.shape, value.dtype)
            )
            yield int(array.max()) if array.ndim == 1 and array.dtype.kind == "i" else 1

    def _in_training(self, inlined: Collection[Any]) -> Run:
        """Modules are held in inference, one round after another, until the rest can be written."""
        usual = comparing.computing_steps(self._inference)
        while True:
            run = Run(self.model, self._catalog, self.ruled, inlined, True, self.held)
            error = self._failure_of(run, self.example)
            steps = {} if error else comparing.computing_steps(run)
            extra = [step for key, step in steps.items() if key not in usual]
            random = [run.tracer.modules[step] for step in extra if step.outputs[0].is_random]
            found = dict.fromkeys([*run.drawing, *random], _RANDOM)
            if error and found.keys() <= self.held.keys():
                own = self._the_models_own(error, run, self.example)
                if run.raising in self.held:
                    raise TranslationError(f"the model cannot run in training ({own})") from own
                found = {run.raising: f"raises in training ({own})"}
            if found.keys() <= self.held.keys():
                break
            self.held = found | self.held
        self.random_branches = list(dict.fromkeys(run.tracer.random_branches))
        run.program.suspects += [Problem(step.line, _ONLY_IN_TRAINING) for step in extra]
        return run

    def _failure_of(self, run: Run, arrays: Arrays) -> Exception | None:
        device = FRAMEWORK.device_tensor(list(self.model.modules()))
        tensors = [FRAMEWORK.to_tensor(array, device) for array in arrays]
        keywords = self.space.conventions()[0].keywords or [None] * len(arrays)
        given = list(zip(keywords, tensors, strict=True))
        try:
            run([x for name, x in given if not name], {name: x for name, x in given if name})
        except Exception as error:  # It may be the model's or ours, and the caller finds out which.
            return error
        return None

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


def _shapes(space: Space) -> Iterator[tuple[Shape, bool]]:
    """Each with whether it lies outside the ranges."""
    roomy, ranges = space.roomy_shape(), space.ranges
    free = {name: ends for name, ends in ranges.items() if ends[0] < ends[1]}
    yield roomy, False
    if free:
        yield (
            roomy | {n: roomy[n] + (1 if roomy[n] < high else -1) for n, (_, high) in free.items()},
            False,
        )
    for name, (low, high) in free.items():
        yield roomy | {name: high}, False
        yield roomy | {name: high + min(high, BEYOND) + 1}, True
        if low > 1 and not space.lengths:
            yield roomy | {name: low // 2}, True
