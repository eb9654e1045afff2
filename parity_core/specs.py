"""What a side takes or returns, and which of one side's tensors is which of the other's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from parity_core.arrays import Array, is_float_type

ANY_SIZE = (0, 2**62)
Spec = TypeVar("Spec", bound="TensorSpec")


@dataclass(frozen=True)
class TensorSpec:
    """`sizes` are inclusive ranges, or None if even the rank is open. `axes` name them."""

    name: str
    dtype: np.dtype[Any]
    sizes: tuple[tuple[int, int], ...] | None
    axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, array: Array) -> "TensorSpec":
        return cls.declared(name, array.dtype, array.shape)

    @classmethod
    def declared(cls: type[Spec], name: str, dtype: Any, shape: Sequence[Any] | None) -> Spec:
        """Any size that is no whole number from 0 on is free. A text there names its axis."""
        sizes = (
            (int(n), int(n)) if isinstance(n, int | np.integer) and n >= 0 else ANY_SIZE
            for n in shape or ()
        )
        axes = tuple(size if isinstance(size, str) else "" for size in shape or ())
        return cls(name, np.dtype(dtype), None if shape is None else tuple(sizes), axes)

    def fits(self, other: "TensorSpec") -> bool:
        ours, theirs = self.sizes, other.sizes
        overlap = (
            ours is None
            or theirs is None
            or (
                len(ours) == len(theirs)
                and all(a[0] <= b[1] and b[0] <= a[1] for a, b in zip(ours, theirs, strict=True))
            )
        )
        return overlap and is_float_type(self.dtype) == is_float_type(other.dtype)

    def __str__(self) -> str:
        sizes = "..." if self.sizes is None else ", ".join(map(_in_words, self.sizes))
        return f"{self.name}: " * bool(self.name) + f"{self.dtype}[{sizes}]"


@dataclass(frozen=True)
class Declared(TensorSpec):
    """An input as a model itself describes it. Two axes with one name in `axes` have one size."""

    vocabulary: int | None = None
    # Whether it is 1 at real positions and 0 at padding.
    is_mask: bool = False
    is_keyword: bool = False
    # Whether the model runs without it.
    is_optional: bool = False
    # The size that its free axes were trained at, for a model that takes no other.
    usual_size: int | None = None


def _in_words(size: tuple[int, int]) -> str:
    low, high = size
    if high == ANY_SIZE[1]:
        return f"{low} or more" if low > 1 else "any"
    return str(low) if low == high else f"{low} to {high}"


def in_natural_order(names: Sequence[str]) -> tuple[list[str], bool]:
    """For a format that keeps only names. Also whether they spell out an order, by numbers."""
    ordered = sorted(names, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(9), name))
    return ordered, len({re.sub(r"[\d_:]+", "", name) for name in names}) < 2


def matched(
    given: Sequence[TensorSpec], own: Sequence[TensorSpec], is_ordered: bool
) -> tuple[dict[int, int], bool]:
    """The position in `own` for each of `given`: by name, then by order. Also whether that order
    is in doubt. A tensor that only one other fits needs neither."""
    names = [spec.name for spec in own]
    found = {i: names.index(s.name) for i, s in enumerate(given) if s.name and s.name in names}

    def left() -> tuple[list[int], list[int]]:
        free = [j for j in range(len(own)) if j not in found.values()]
        return [i for i in range(len(given)) if i not in found], free

    def fitting(index: int) -> list[int]:
        return [j for j in left()[1] if given[index].fits(own[j])]

    if not (is_ordered and all(j in fitting(i) for i, j in zip(*left(), strict=False))):
        while sure := next(({i: j[0]} for i in left()[0] if len(j := fitting(i)) == 1), None):
            found |= sure
    rest = dict(zip(*left(), strict=False))
    return found | rest, len(rest) > 1 and not is_ordered


def misfit_in(given: TensorSpec, own: TensorSpec) -> str | None:
    """Why a file's input cannot take all that is `given`, with the remedy."""
    if is_float_type(given.dtype) and own.dtype.kind in "iu":
        return f"takes integers as {own.name}, and would get floats; use .tokens() or Lengths"
    if own.sizes is None or given.sizes is None:
        return None
    if len(own.sizes) != len(given.sizes):
        return (
            f"takes {len(own.sizes)} axes in {own.name}, and would get {len(given.sizes)}; "
            "match them"
        )
    for axis, (ours, theirs) in enumerate(zip(own.sizes, given.sizes, strict=True)):
        if theirs[0] < ours[0] or theirs[1] > ours[1]:
            name = given.axes[axis] if any(given.axes) else "the array's"
            return (
                f"fixes axis {axis} of {own.name} at {_in_words(ours)}, but {name} is "
                f"{_in_words(theirs)}; export it with that axis free, give the Input that size, or "
                "use port_order if its axes are in another order"
            )
    return None
