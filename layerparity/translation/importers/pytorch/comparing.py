"""What runs at several sizes show when they are laid side by side, step for step."""

from collections.abc import Iterator, Sequence
from typing import Any

from layerparity.translation.importers.pytorch.modules import Run
from layerparity.translation.importers.pytorch.tracing import DROPOUTS, Key
from layerparity.translation.ir.program import Step, Value, leaves_in, number_in
from parity_core.vocabulary import Op


def computing_steps(run: Run) -> dict[Key, Step]:
    """The live calls of functions that give tensors, but for dropout."""
    return {
        run.tracer.keys[step]: step
        for step in run.program.live_steps()
        if step.op is Op.FOREIGN and step.spelling not in DROPOUTS
        if step.outputs and step.outputs[0].shape is not None
    }


def mark_free_sizes(run: Run, others: Sequence[Run]) -> None:
    """An axis is free if it has another size in some other run."""
    for index, value in enumerate(run.program.root.arguments):
        alike = [list(other.program.root.arguments)[index] for other in others]
        value.free = _differing_axes(value, alike)
    by_key = [{key: step for step, key in other.tracer.keys.items()} for other in others]
    for step in run.program.root.steps():
        key = run.tracer.keys[step]
        theirs = [steps[key].outputs for steps in by_key if key in steps]
        for index, value in enumerate(step.outputs):
            alike = [outputs[index] for outputs in theirs if index < len(outputs)]
            value.free = _free_axes(step, value, alike)


def _free_axes(step: Step, value: Value, alike: list[Value]) -> frozenset[int]:
    if value.shape is None:
        return frozenset([0] if _is_a_free_number(step) else [])
    if step.spelling in DROPOUTS:  # It may run only in training.
        return step.operands[0].free
    return frozenset() if step.op is Op.STORED else _differing_axes(value, alike)


def _is_a_free_number(step: Step) -> bool:
    if step.op is Op.SIZE:
        return step.arguments["axis"] in step.arguments["x"].free
    return step.spelling == "item" or any(each.free for each in step.operands)


def _differing_axes(value: Value, alike: list[Value]) -> frozenset[int]:
    shapes = [each.shape for each in alike if each.shape and each.rank == value.rank]
    sizes = enumerate(value.shape or ())
    return frozenset(axis for axis, size in sizes if any(each[axis] != size for each in shapes))


def limits(run: Run, others: Sequence[Run]) -> Iterator[Step]:
    """Branches on a size that would go the other way only above all sizes that were run."""
    seen: dict[Key, list[Step]] = {}
    for other in others:
        for step, key in other.tracer.keys.items():
            if step.op is Op.GUARD:
                seen.setdefault(key, []).append(step)
    for step in (each for each in run.program.root.steps() if each.op is Op.GUARD):
        if _is_above_all(step, seen.get(run.tracer.keys[step], [])):
            yield step


def _is_above_all(guard: Step, in_other_runs: list[Step]) -> bool:
    """Whether it compares a size with a bound that no run has reached."""
    sides = ["left", "right"]
    free = [side for side in sides if getattr(guard.arguments[side], "free", None)]
    runs = [each.arguments for each in (guard, *in_other_runs)]
    if len(free) != 1 or len({each["holds"] for each in runs}) > 1:
        return False
    sides.remove(free[0])
    bound = number_in(guard.arguments[sides[0]])
    return all(number_in(each[free[0]]) < bound for each in runs)


def unsteady_lines(runs: Sequence[Run]) -> list[str]:
    """Where a branch, a plain number or a constant's size is not the same in all runs."""
    by_key = []
    for run in runs:
        guards = (step for step in run.program.root.steps() if step.op is Op.GUARD)
        by_key.append({run.tracer.keys[s]: s for s in (*run.program.live_steps(), *guards)})
    every = {key: step for steps in by_key for key, step in steps.items()}
    return [
        step.line
        for key, step in every.items()
        if not all(key in steps and _outline(steps[key]) == _outline(step) for steps in by_key)
    ]


def _outline(step: Step) -> Any:
    if step.op is Op.STORED:
        return step.arguments["stored"].shape
    return [each for each in leaves_in(step.arguments) if isinstance(each, int | float | str)]
