"""From a torch module to a `Program`, by running it at several sizes and in both modes.

A real run needs no solver and keeps the user's names. What it cannot see, a size that was turned
into a plain number, shows as a difference between the runs.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from layerparity.translation.importing.modules import HasLayer, Run
from layerparity.translation.importing.tracing import DROPOUTS
from layerparity.translation.program import (
    ARITHMETIC,
    CONDITION,
    LAYER,
    SIZE,
    STORED,
    Problem,
    Program,
    Step,
    TranslationError,
    Value,
    leaves_in,
)
from parity_core.arrays import Arrays
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.errors import model_error
from parity_core.space import Case, Shape, Space

# How far past the top of each range a size is tried.
BEYOND = 64
_FROZEN = "depends on a size through a Python branch, loop or number; use tensor operations"


@dataclass
class Importer:
    """`ruled` are the functions with rules of the user's. `outside` are inputs beyond the
    ranges that the model takes. `held` are modules whose random code for training is left
    out, by its line."""

    model: Any
    space: Space
    has_layer: HasLayer
    ruled: Collection[str]
    outside: list[Arrays] = field(default_factory=list)
    held: dict[Any, str] = field(default_factory=dict)
    random_branches: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._runs: list[tuple[Arrays, Program]] = []
        errors = []
        for shape, is_outside in _shapes(self.space):
            arrays = self.space.arrays(Case(shape))
            try:
                self._runs.append(
                    (arrays, self._run(Run(self.model, self.has_layer, self.ruled), arrays))
                )
            except Exception as error:  # Users' code has its own kinds.
                errors.append(error)
            else:
                self.outside += [arrays] * is_outside
        if not self._runs:
            raise TranslationError(
                f"the model cannot run these inputs ({model_error(errors[0])}); describe what it "
                "takes, with .keyword() where it needs one"
            ) from errors[0]
        # The longest of the first two has filled any cache, and padded whatever needs it.
        self.example, self._inference = max(
            self._runs[:2], key=lambda run: len(run[1].live_steps())
        )

    def program(self, inlined: Collection[Any]) -> Program:
        """As it runs in training, which shows its dropout."""
        program = self._in_training(inlined)
        others = [other for _, other in self._runs]
        _mark_free(program, others)
        program.limits = list(_limits(program, others))
        program.problems += [problem for other in others for problem in other.problems]
        program.suspects += [Problem(line, _FROZEN) for line in _unsteady_lines(others)]
        return program

    def _in_training(self, inlined: Collection[Any]) -> Program:
        usual = _keys(self._inference)
        while True:
            run, extra = Run(self.model, self.has_layer, self.ruled, inlined, True, self.held), []
            with suppress(Exception):
                extra = [
                    s for k, s in _keys(self._run(run, self.example)).items() if k not in usual
                ]
            found = {module: "" for module in (run.raising, *run.drawing) if module is not None}
            found |= {s.module: s.line for s in extra[::-1] if s.outputs[0].is_random}
            if found.keys() <= self.held.keys():
                break
            self.held = found | self.held
        self.random_branches = list(dict.fromkeys(run.tracer.random_branches))
        what = "runs only in training; keep dropout and batch norm, and move the rest out"
        run.program.suspects += [Problem(step.line, what) for step in extra]
        return run.program

    def _run(self, run: Run, arrays: Arrays) -> Program:
        device = next(self.model.parameters(), None)
        tensors = [FRAMEWORK.to_tensor(array, device) for array in arrays]
        given = list(
            zip(self.space.conventions()[0].keywords or [None] * len(arrays), tensors, strict=True)
        )
        return run([x for name, x in given if not name], {name: x for name, x in given if name})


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


def _keys(program: Program) -> dict[Any, Step]:
    """The live steps that compute tensors, but for dropout."""
    skipped = (*DROPOUTS, STORED, LAYER)
    steps = (step for step in program.live_steps() if step.name not in skipped)
    return {step.key: step for step in steps if step.outputs and step.outputs[0].shape is not None}


def _mark_free(program: Program, others: list[Program]) -> None:
    def mark(value: Value, alike: list[Value]) -> None:
        shape = value.shape or ()
        shapes = [each.shape for each in alike if each.shape and len(each.shape) == len(shape)]
        differing = (axis for axis, n in enumerate(shape) if any(s[axis] != n for s in shapes))
        value.free = frozenset(differing)

    for index, value in enumerate(program.root.arguments):
        mark(value, [list(other.root.arguments)[index] for other in others])
    by_key = [{step.key: step for step in other.root.steps()} for other in others]
    for step in program.root.steps():
        alike = [steps[step.key].outputs for steps in by_key if step.key in steps]
        for index, value in enumerate(step.outputs):
            if step.name == SIZE:
                value.free = frozenset([0] * (step.args[1] in step.args[0].free))
            elif step.name in (ARITHMETIC, "item"):
                is_free = step.name == "item" or any(each.free for each in step.operands)
                value.free = frozenset([0] * is_free)
            elif step.name in DROPOUTS:
                value.free = step.operands[0].free
            elif step.name != STORED:
                mark(value, [outputs[index] for outputs in alike if index < len(outputs)])


def _limits(program: Program, others: list[Program]) -> Iterator[Step]:
    """Branches on a size that would go the other way only above all sizes that were run."""
    seen: dict[Any, list[Step]] = {}
    for step in (s for other in others for s in other.root.steps() if s.name == CONDITION):
        seen.setdefault(step.key, []).append(step)
    for step in (s for s in program.root.steps() if s.name == CONDITION):
        free = [side for side in (1, 2) if getattr(step.args[side], "free", None)]
        runs = [step, *seen.get(step.key, ())]
        if len(free) == 1 and len({run.args[3] for run in runs}) == 1:
            bound = _number(step.args[3 - free[0]])
            if all(_number(run.args[free[0]]) < bound for run in runs):
                yield step


def _number(operand: Any) -> Any:
    return operand.number if isinstance(operand, Value) else operand


def _unsteady_lines(programs: list[Program]) -> list[str]:
    """Where a branch, a plain number or a constant's size is not the same in all runs."""

    def outline(step: Step) -> Any:
        if step.name == STORED:
            return step.args[0].array.shape
        plain = (int, float, str)
        return [each for each in leaves_in((step.args, step.kwargs)) if isinstance(each, plain)]

    runs = [
        {s.key: s for s in (*p.live_steps(), *(s for s in p.root.steps() if s.name == CONDITION))}
        for p in programs
    ]
    steps = {key: step for run in runs for key, step in run.items()}
    is_steady = {
        k: all(k in run and outline(run[k]) == outline(s) for run in runs) for k, s in steps.items()
    }
    return [steps[key].line for key, steady in is_steady.items() if not steady]
