"""What Python learns of a traced tensor's contents, and what the trace must then say."""

from typing import Any

from layerparity.translation.decisions.traces import FROZEN
from layerparity.translation.importers import frames
from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.ir.building import new_number
from layerparity.translation.ir.program import Problem, Value, number_in
from parity_core.vocabulary import Op

_BRANCH = "branches on a tensor's value; use a `where`, or a mask"
_LEAVES = "takes a tensor's values out of TensorFlow; keep them in tensors"


class Decisions:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        # What has become plain numbers. That is a problem if it follows a size.
        self.escapes: dict[Value, Problem] = {}
        # By the line of each `range` whose length follows a size: that length.
        self.counts: dict[str, Value] = {}

    def decided(self, condition: Any) -> None:
        """Python has taken a branch by it."""
        if not isinstance(condition, Value) or self._only_checks():
            return
        if condition.shape is not None and (condition.follows_inputs or condition.is_random):
            self._steps.refuse(_BRANCH)
        elif condition.shape is not None:
            self.escaped([condition])
        else:
            if not isinstance(condition.number, bool):
                condition = self._steps.arithmetic("!=", condition, 0)
            if not _holds_for_any_size(condition):
                self._steps.step(Op.GUARD, [], condition=condition, holds=condition.number)

    def escaped(self, values: list[Value]) -> None:
        for value in values if not self._only_checks() else ():
            if value.follows_inputs:
                self._steps.refuse(_LEAVES)
            else:
                self.escapes.setdefault(value, Problem(self._steps.line(), FROZEN))

    def positions(self, start: Any, stop: Any, step: Any) -> list[Any]:
        """Those of a `range` in which some number follows a size."""
        steps, own = self._steps, range(*map(number_in, (start, stop, step)))
        rounded_up = steps.arithmetic("-", step, 1 if own.step > 0 else -1)
        span = steps.arithmetic("+", steps.arithmetic("-", stop, start), rounded_up)
        count = self.counts[steps.line()] = steps.arithmetic("//", span, step)
        self.decided(steps.arithmetic(">", count, 0))
        if own:
            steps.step(Op.ROUNDS, [], count=count)
        found = []
        for index in range(len(own)):
            each = steps.add(Op.POSITION, new_number(index, True), count=count, index=index)
            found.append(steps.arithmetic("+", steps.arithmetic("*", each, step), start))
        return found

    def _only_checks(self) -> bool:
        return frames.only_checks(frames.running_frames(self._steps.entry))


def _holds_for_any_size(condition: Value) -> bool:
    """As `size != -1` does. No input is empty."""
    if condition.step is None or condition.step.op is not Op.ARITHMETIC:
        return False
    numbers = condition.step.arguments["numbers"]
    size, other = numbers[0], numbers[-1]
    is_a_size = isinstance(size, Value) and size.step is not None and size.step.op is Op.SIZE
    return is_a_size and isinstance(other, int) and other <= 0 < size.number
