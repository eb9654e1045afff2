"""Values as they appear in Keras code. In an f-string, each gives its code.

A tensor need not be stored as torch has it. A transposition, or a new axis of size 1, only changes
its `order`, and is written out where something needs another. So images stay channels-last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from layerparity.translation.program import Value

Order = tuple[int, ...]
# Marks a number that may differ between the instances of a class: NUMBER(24, "its source").
NUMBER = "__number"


class NoRule(Exception):
    """A rule does not cover these arguments. It says which, as in "with ceil_mode"."""


def keras_type(dtype: str) -> str:
    """All integers are int32, which LiteRT and TensorFlow's sizes want."""
    if dtype not in ("bool", "float32", "float64") and "int" not in dtype:
        raise NoRule(f"in {dtype}")
    return "int32" if "int" in dtype else dtype


def literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number)
    return "math.nan" if math.isnan(number) else "-" * (number < 0) + "math.inf"


class Number:
    """It is an int or a float too, as it was in the traced run. If `is_free`, it is a tensor
    under `tf.function`."""

    code: str
    is_free: bool

    def __format__(self, spec: str) -> str:
        return self.code

    def as_type(self, dtype: str) -> str:
        own = "int32" if isinstance(self, int) else "float32"
        return f"ops.cast({self}, {dtype!r})" if self.is_free and dtype != own else self.code


class _Int(Number, int):
    pass


class _Float(Number, float):
    pass


def number(value: float, code: str | None = None, is_free: bool = False) -> Any:
    made = _Int(value) if isinstance(value, int) else _Float(value)
    is_marked = math.isfinite(value) and value != -1
    made.code = code or (f"{NUMBER}({value!r})" if is_marked else literal(value))
    made.is_free = is_free
    return made


@dataclass(frozen=True)
class Laid:
    """What a rule gives: code, and for each of its axes which of torch's it is."""

    code: str
    order: Order


@dataclass(frozen=True)
class Tensor(Laid):
    """Axes that `order` lacks have size 1. `age` is lower for what was computed earlier."""

    value: Value = field(kw_only=True)
    age: int = field(default=0, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape or ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return keras_type(self.value.dtype)

    def __format__(self, spec: str) -> str:
        return self.laid(range(self.rank))

    def laid(self, order: Sequence[int], may_broadcast: bool = False) -> str:
        """Its code with the axes in this order."""
        present = [axis for axis in order if axis in self.order]
        moves, code = tuple(map(self.order.index, present)), self.code
        if moves != tuple(sorted(moves)):
            code = f"ops.transpose({code}, {moves})" if len(moves) > 2 else f"ops.transpose({code})"
        order = list(order)
        while may_broadcast and order and order[0] not in self.order:
            del order[0]
        new = tuple(place for place, axis in enumerate(order) if axis not in self.order)
        return f"ops.expand_dims({code}, {new if len(new) > 1 else new[0]})" if new else code

    def whole(self) -> "Tensor":
        """With all its axes present."""
        order = list(self.order)
        for axis in (axis for axis in range(self.rank) if axis not in order):
            order.insert(min(axis, len(order)), axis)
        return self.in_order(order)

    def in_order(self, order: Sequence[int]) -> "Tensor":
        return replace(self, code=self.laid(order), order=tuple(order))

    def channels_last(self) -> "Tensor":
        return self.in_order((0, *range(2, self.rank), 1))

    def ending_in(self, count: int) -> "Tensor":
        """With torch's last axes last."""
        last = range(self.rank - count, self.rank)
        return self.in_order([*(axis for axis in self.whole().order if axis not in last), *last])

    def axis(self, dim: int) -> int:
        """Where torch's `dim` is stored, in a whole tensor."""
        place = self.order.index(dim % self.rank)
        return -1 if place == self.rank - 1 else place

    def size(self, dim: int) -> str:
        axis = dim % self.rank
        return f"ops.shape({self.code})[{self.order.index(axis)}]" if axis in self.order else "1"

    def sizes(self) -> str:
        if self.order == tuple(range(self.rank)):
            return f"ops.shape({self.code})"
        return sequence([self.size(axis) for axis in range(self.rank)])

    def as_type(self, dtype: str) -> "Tensor":
        if dtype == self.dtype:
            return self
        code = f"ops.cast({self.code}, {dtype!r})"
        return replace(self, code=code, value=replace(self.value, dtype=dtype))

    def then(self, code: str) -> Laid:
        """A result that is stored as this is."""
        return Laid(code, self.order)

    def without(self, code: str, dims: Sequence[int]) -> Laid:
        """A result that lacks these axes."""
        gone = {dim % self.rank for dim in dims}
        kept = (axis for axis in self.order if axis not in gone)
        return Laid(code, tuple(axis - sum(other < axis for other in gone) for axis in kept))


def sequence(items: Sequence[Any]) -> str:
    return "(" + ", ".join(f"{item}" for item in items) + "," * (len(items) == 1) + ")"


def listed(given: Sequence[Any]) -> list[Any]:
    """From `f(1, 2)` or `f((1, 2))`."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given)


def aligned(operands: Sequence[Any], dtypes: Sequence[str]) -> tuple[list[str], Order]:
    """Their code in these types, ready to broadcast, and the order of the result."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    rank = max(tensor.rank for tensor in tensors)

    def widened(tensor: Tensor) -> Tensor:
        more = rank - tensor.rank
        value = replace(tensor.value, shape=(1,) * more + tensor.shape)
        return replace(tensor, order=tuple(axis + more for axis in tensor.order), value=value)

    # The oldest of the largest, so that a residual stream keeps its order.
    leader = widened(min(tensors, key=lambda t: (-sum(n > 1 for n in t.shape), -t.rank, t.age)))
    present = {axis for tensor in tensors for axis in widened(tensor).order}
    order = tuple(axis for axis in leader.whole().order if axis in present)
    codes = []
    for operand, dtype in zip(operands, dtypes, strict=True):
        if isinstance(operand, Tensor):
            codes.append(widened(operand.as_type(dtype)).laid(order, may_broadcast=True))
        elif dtype == "bool" or isinstance(operand, bool):
            codes.append(repr(bool(operand) if dtype == "bool" else int(operand)))
        else:
            codes.append(operand.as_type(dtype))
    return codes, order
