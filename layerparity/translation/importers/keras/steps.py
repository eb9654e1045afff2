"""Writing down the steps of one run, each with the user's line and names."""

import linecache
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np

from layerparity.translation.decisions.predicting import FUNCTIONS
from layerparity.translation.importers import frames
from layerparity.translation.ir.building import new_number
from layerparity.translation.ir.program import Problem, Program, Scope, Site, Step, Value, number_in
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.source_lines import is_users
from parity_core.vocabulary import Op

# Each leaves its first operand as it is.
_IDLE = {"+": 0, "-": 0, "*": 1, "//": 1}


class Steps:
    """`layer` is the one whose call `scope` is, and `entry` the frame that has entered it."""

    def __init__(self, program: Program, layer: Any) -> None:
        self.scope, self.layer = program.root, layer
        self.entry: FrameType | None = None
        # The innermost running layer, which may have no scope, and what it is calling.
        self.path, self.spelling = "", ""
        self.problems: list[Problem] = []
        self._sizes: dict[tuple[Scope, Value, int], Value] = {}

    def add(self, op: Op, like: Value, /, **arguments: Any) -> Value:
        """Its result has the type and the sizes of `like`."""
        return self.step(op, [like], **arguments).outputs[0]

    def step(self, op: Op, likes: Iterable[Value], /, **arguments: Any) -> Step:
        step = Step(op, arguments, self.scope, self.line(), self.spelling or op.name.lower())
        step.site = self.site(op.name)
        # These take only a size from their operand.
        operands = [] if op in (Op.SIZE, Op.FULL_LIKE) else step.operands
        for like in likes:
            value = Value(like.dtype, like.shape, step, like.number, like.free)
            value.follows_inputs = any(each.follows_inputs for each in operands)
            value.has_gradient = any(each.has_gradient for each in operands)
            value.is_random = op in (Op.UNIFORM, Op.NORMAL) or any(x.is_random for x in operands)
            step.outputs.append(value)
        self.scope.items.append(step)
        return step

    def site(self, name: str) -> Site:
        return Site(self.path, name, frames.calls_of(frames.running_frames(self.entry)))

    def line(self) -> str:
        running = frames.running_frames(self.entry)
        if not any(is_users(frame.f_code) for frame in running):
            running = frames.running_frames(None)
        return frames.line_of(running)

    def refuse(self, what: str) -> None:
        self.problems.append(Problem(self.line(), what))

    def name(self, named: Sequence[tuple[Any, Value]], by_any_code: bool) -> None:
        """Give each value the names of the variables that hold its object."""
        running = frames.running_frames(self.entry)
        running = [frame for frame in running if by_any_code or is_users(frame.f_code)]
        found = frames.names_of(running, {id(each) for each, _ in named}) if running else {}
        for each, value in named:
            known = value.names.setdefault(self.scope, [])
            known += [name for name in found.get(id(each), ()) if name not in known]

    def size(self, x: Value, axis: int) -> Any:
        """A plain number, unless it follows the inputs' sizes."""
        size = (x.shape or ())[axis]
        if axis not in x.free:
            return size
        if (self.scope, x, axis) not in self._sizes:
            self._sizes[self.scope, x, axis] = self.add(
                Op.SIZE, new_number(size, True), x=x, axis=axis
            )
        return self._sizes[self.scope, x, axis]

    def arithmetic(self, symbol: str, *numbers: Any) -> Any:
        function = FUNCTIONS.get(symbol) or getattr(np, symbol)
        with np.errstate(all="ignore"):
            result = np.asarray(function(*map(np.asarray, map(number_in, numbers)))).item()
        result = int(result) if symbol in ("int", "ceil", "floor", "round") else result
        if not any(isinstance(each, Value) for each in numbers):
            return result
        if symbol in ("+", "*") and numbers[0] == _IDLE[symbol]:
            return numbers[1]
        if (
            symbol in _IDLE
            and numbers[1] == _IDLE[symbol]
            and (symbol != "//" or type(result) is int)
        ):
            return numbers[0]
        return self.add(Op.ARITHMETIC, new_number(result, True), symbol=symbol, numbers=[*numbers])

    def permuted(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.add(Op.PERMUTE, rearranged(x, order), x=x, order=list(order))

    def unsqueezed(self, x: Value, axes: Sequence[int]) -> Value:
        own = iter(range(x.rank))
        wider = [None if axis in axes else next(own) for axis in range(x.rank + len(axes))]
        return self.add(Op.UNSQUEEZE, rearranged(x, wider), x=x, axes=list(axes)) if axes else x

    def flattened(self, x: Value, start: int, stop: int) -> Value:
        if stop - start < 2:
            return x
        like, merged = rearranged(x, [*range(start + 1), *range(stop, x.rank)]), range(start, stop)
        size = int(np.prod((x.shape or ())[start:stop]))
        like = resized(like, start, size, is_free=not x.free.isdisjoint(merged))
        return self.add(Op.FLATTEN, like, x=x, axes=list(merged))

    def indexed(self, x: Value, like: Value, axis: int, index: Any) -> Value:
        indices = [index if each == axis else slice(None) for each in range(x.rank)]
        return self.add(Op.INDEX, like, x=x, indices=indices)

    def by_attributes(self, numbers: Sequence[Any]) -> list[Any]:
        """TensorFlow sees only the value of `self.heads`. The running call's own text tells which
        of these numbers are such attributes."""
        attributes, found = self._attributes_in_sight(), []
        for number in numbers:
            is_telling = type(number) in (int, float) and number not in (-1, 0, 1)
            names = (n for n, x in attributes.items() if is_telling and _is_same(x, number))
            if name := next(names, None):
                number = self.add(Op.ATTRIBUTE, new_number(attributes.pop(name), False), name=name)
                assert number.step is not None
                number.step.site = self.site(name)
            found.append(number)
        return found

    def _attributes_in_sight(self) -> dict[str, Any]:
        running = frames.running_frames(self.entry)
        frame = next((each for each in running if is_users(each.f_code)), None)
        if frame is None or frame.f_locals.get("self") is not self.layer:
            return {}
        first, last, _, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        lines = linecache.getlines(frame.f_code.co_filename)[(first or 1) - 1 : last or 0]
        held = {n: vars(self.layer).get(n) for n in re.findall(r"\bself\.(\w+)", "".join(lines))}
        return {name: each for name, each in held.items() if type(each) in (int, float)}


def resized(like: Value, axis: int, size: int, is_free: bool) -> Value:
    shape = tuple(size if each == axis else n for each, n in enumerate(like.shape or ()))
    return replace(like, shape=shape, free=like.free | {axis} if is_free else like.free - {axis})


def _is_same(attribute: float, number: float) -> bool:
    """A float has been rounded to float32 on its way."""
    if isinstance(number, int):
        return type(attribute) is int and attribute == number
    return type(attribute) is float and bool(np.float32(attribute) == np.float32(number))
