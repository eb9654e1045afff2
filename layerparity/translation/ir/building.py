"""Putting new steps in the place of an old one."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from layerparity.translation.ir.program import Scope, Step, Value, number_in
from parity_core.vocabulary import Op

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "==": operator.eq,
    "!=": operator.ne,
}


class Builder:
    """It appends to `scope`. Its steps have the line and the spelling of `original`."""

    def __init__(self, scope: Scope, original: Step | None = None) -> None:
        self.scope, self._original = scope, original

    def step(self, op: Op, outputs: Iterable[Value], /, **arguments: Any) -> Step:
        step = Step(op, arguments, self.scope, outputs=list(outputs))
        if self._original:
            step.line, step.spelling = self._original.line, self._original.spelling
            step.site = self._original.site
        for value in step.outputs:
            value.step = step
        self.scope.items.append(step)
        return step

    def inline(self, op: Op, output: Value, /, **arguments: Any) -> Value:
        self.step(op, [output], **arguments).is_inline = True
        return output

    def size(self, x: Value, axis: int) -> Value:
        size = new_number((x.shape or ())[axis], is_free=axis in x.free)
        return self.inline(Op.SIZE, size, x=x, axis=axis)

    def arithmetic(self, left: Any, symbol: str, right: Any) -> Value:
        operands = [left, right]
        result = _ARITHMETIC[symbol](*(number_in(each) or 0 for each in operands))
        is_free = any(
            isinstance(each, Value) and (each.free or each.shape == ()) for each in operands
        )
        return self.inline(
            Op.ARITHMETIC, new_number(result, is_free), symbol=symbol, numbers=operands
        )


def new_number(number: float, is_free: bool) -> Value:
    dtype = "int64" if isinstance(number, int) else "float32"
    return Value(dtype, None, number=number, free=frozenset([0] if is_free else []))


def move(items: Sequence[Step | Scope], to: Scope) -> None:
    """Out of their scope, and to the end of another."""
    for item in items:
        if isinstance(item, Scope):
            assert item.parent is not None
            item.parent.items.remove(item)
            item.parent = to
        else:
            item.scope.items.remove(item)
            item.scope = to
            for block in item.blocks:
                block.parent = to
                for inner in (each for each in block.scopes() if each.home is to.home):
                    inner.module = to.module
        to.items.append(item)
