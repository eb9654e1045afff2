"""Values as they appear in written code. In an f-string, each gives its code."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from layerparity.translation.ir.program import Value
from layerparity.translation.passes.syntax import NUMBER


class NoRule(Exception):
    """The framework has nothing for these arguments. It says which, as in "with dilation"."""


def literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number)
    if math.isnan(number):
        return "math.nan"
    return "math.inf" if number > 0 else "-math.inf"


class Number:
    """It is an int or a float too, as it was in the traced run."""

    code: str
    # Whether it follows the inputs' sizes, and so is no plain number in a graph.
    is_free: bool
    # Whether its code is a number, and no variable or attribute.
    is_literal: bool

    def __format__(self, spec: str) -> str:
        return self.code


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
class Tensor(ABC):
    """Each writer has its own kind, which knows how its framework spells a few things."""

    code: str
    dtype: str
    shape: tuple[int, ...]
    # If it only rearranges another: that one, and which of its axes each of these is, or None.
    source: Self | None = None
    axes: tuple[int | None, ...] = ()
    # The axes whose sizes follow the inputs'.
    free: frozenset[int] = frozenset()
    # As for a number, which a tensor of rank 0 may stand for.
    is_free = True

    @classmethod
    def of(cls, value: Value, code: str) -> Self:
        return cls(code, cls.type_for(value.dtype), value.shape or (), free=value.free)

    @staticmethod
    @abstractmethod
    def type_for(dtype: str) -> str:
        """The type that a port uses for one of the original's."""

    @abstractmethod
    def _shape(self) -> str: ...

    @abstractmethod
    def _cast(self, dtype: str) -> str: ...

    @abstractmethod
    def _moved(self, order: tuple[int, ...], new_axes: list[int]) -> str:
        """Transposed if `order` is not sorted, and then with axes of size 1 at `new_axes`."""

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
            return f"{self._shape()}[{axis % self.rank}]"
        own = self.axes[axis]
        return "1" if own is None else self.source.size(own)

    def sizes(self) -> str:
        if self.source is None:
            return self._shape()
        return sequence([self.size(axis) for axis in range(self.rank)])

    def as_type(self, dtype: str) -> Self:
        if dtype == self.dtype:
            return self
        return replace(self, code=self._cast(dtype), dtype=dtype, source=None)

    def with_code(self, code: str) -> Self:
        """Another of the same rank."""
        return type(self)(code, self.dtype, self.shape, free=self.free)

    def with_new_axes(self, axes: Sequence[int]) -> Self:
        own, rank = iter(range(self.rank)), self.rank + len(axes)
        return self.rearranged([None if axis in axes else next(own) for axis in range(rank)])

    def rearranged(self, axes: Sequence[int | None]) -> Self:
        """With these of its axes, where None is a new one. Two such changes become one."""
        if self.source is not None:
            return self.source.rearranged([None if a is None else self.axes[a] for a in axes])
        order = tuple(axis for axis in axes if axis is not None)
        code = self._moved(order, [place for place, axis in enumerate(axes) if axis is None])
        if code == self.code:
            return self
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        free = frozenset(place for place, axis in enumerate(axes) if axis in self.free)
        return type(self)(code, self.dtype, shape, self, tuple(axes), free)


def sequence(items: Sequence[Any]) -> str:
    listed = ", ".join(f"{item}" for item in items)
    return f"({listed},)" if len(items) == 1 else f"({listed})"


def one_or_several(items: Sequence[Any]) -> str:
    return f"{items[0]}" if len(items) == 1 else sequence(items)


def short(settings: Sequence[Any]) -> str:
    """A window's setting, which is one number if all its axes have the same."""
    return f"{settings[0]}" if len(set(settings)) == 1 else sequence(settings)


def unless_all(usual: int, settings: Sequence[Any]) -> str | None:
    return None if set(settings) == {usual} else short(settings)


def index_code(parts: Sequence[Any]) -> str:
    def written(part: Any) -> str:
        if not isinstance(part, slice):
            return f"{part}"
        ends = ("" if end is None else f"{end}" for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    while len(parts) > 1 and parts[-1] == slice(None):
        parts = parts[:-1]
    return ", ".join(map(written, parts)) or "..."
