"""Values as they appear in Keras code. In an f-string, each gives its code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from layerparity.translation.ir.program import Value
from layerparity.translation.passes.syntax import NUMBER


class NoRule(Exception):
    """Keras has nothing for these arguments. It says which, as in "with dilation"."""


def keras_type(dtype: str) -> str:
    """All integers are int32, which LiteRT and TensorFlow's sizes want."""
    if dtype not in ("bool", "float32", "float64") and "int" not in dtype:
        raise NoRule(f"in {dtype}")
    return "int32" if "int" in dtype else dtype


def literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number)
    if math.isnan(number):
        return "math.nan"
    return "math.inf" if number > 0 else "-math.inf"


class Number:
    """It is an int or a float too, as it was in the traced run."""

    code: str
    # Whether it follows the inputs' sizes, and so is a tensor under `tf.function`.
    is_free: bool
    # Whether its code is a number, and no variable or attribute.
    is_literal: bool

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
    # A -1 is a sign for "whatever is left", and must never become an argument.
    may_differ = math.isfinite(value) and value != -1
    made.code = code or (f"{NUMBER}({value!r})" if may_differ else literal(value))
    made.is_free, made.is_literal = is_free, code is None
    return made


def is_just(operand: Any, value: float) -> bool:
    """Whether it is that number at every size, and in every instance of its class."""
    is_plain = (
        operand.is_literal if isinstance(operand, Number) else not isinstance(operand, Tensor)
    )
    return is_plain and operand == value


@dataclass(frozen=True)
class Tensor:
    code: str
    dtype: str
    shape: tuple[int, ...]
    # If it only rearranges another: that one, and which of its axes each of these is, or None.
    source: "Tensor | None" = None
    axes: tuple[int | None, ...] = ()
    # The axes whose sizes follow the inputs'.
    free: frozenset[int] = frozenset()
    # As for a number, which a tensor of rank 0 may stand for.
    is_free = True

    @classmethod
    def of(cls, value: Value, code: str) -> "Tensor":
        dtype = "int32" if "int" in value.dtype else value.dtype
        return cls(code, dtype, value.shape or (), free=value.free)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __format__(self, spec: str) -> str:
        return self.code

    def axis(self, axis: int) -> int:
        """As people write it."""
        return -1 if axis == self.rank - 1 else axis

    def size(self, axis: int) -> str:
        """Nothing is transposed only to ask for its size."""
        if self.source is None:
            return f"ops.shape({self.code})[{axis % self.rank}]"
        own = self.axes[axis]
        return "1" if own is None else self.source.size(own)

    def sizes(self) -> str:
        if self.source is None:
            return f"ops.shape({self.code})"
        return sequence([self.size(axis) for axis in range(self.rank)])

    def as_type(self, dtype: str) -> "Tensor":
        if dtype == keras_type(self.dtype):
            return self
        return replace(self, code=f"ops.cast({self.code}, {dtype!r})", dtype=dtype, source=None)

    def with_code(self, code: str) -> "Tensor":
        """Another of the same rank."""
        return Tensor(code, self.dtype, self.shape, free=self.free)

    def rearranged(self, axes: Sequence[int | None]) -> "Tensor":
        """With these of its axes, where None is a new one. Two such changes become one."""
        if self.source is not None:
            return self.source.rearranged([None if a is None else self.axes[a] for a in axes])
        code, order = self.code, tuple(axis for axis in axes if axis is not None)
        if order != tuple(sorted(order)):
            code = f"ops.transpose({code}, {order})" if len(order) > 2 else f"ops.transpose({code})"
        if new := [place for place, axis in enumerate(axes) if axis is None]:
            code = f"ops.expand_dims({code}, {one_or_several(new)})"
        if code == self.code:
            return self
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        free = frozenset(place for place, axis in enumerate(axes) if axis in self.free)
        return Tensor(code, self.dtype, shape, self, tuple(axes), free)


def sequence(items: Sequence[Any]) -> str:
    listed = ", ".join(f"{item}" for item in items)
    return f"({listed},)" if len(items) == 1 else f"({listed})"


def one_or_several(items: Sequence[Any]) -> str:
    return f"{items[0]}" if len(items) == 1 else sequence(items)


def typed(operand: Any, dtype: str) -> str:
    """The code of a tensor or a number, ready to meet a tensor of that type."""
    if isinstance(operand, Tensor):
        return operand.as_type(dtype).code
    if dtype == "bool":
        return repr(bool(operand))
    return repr(int(operand)) if isinstance(operand, bool) else operand.as_type(dtype)
