"""All the cases that a list of inputs allows, and the arrays of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerparity.inputs import Input, Lengths
from weight_transfer.running.frameworks import Array, is_float, is_tensor, to_numpy
from weight_transfer.running.side import Arrays

Shape = dict[str, int]
ENDS_SHARE = 0.2


@dataclass(frozen=True)
class Case:
    """Drawn from `shape`, `scale` and `seed`, unless it is one of the user's own samples."""

    shape: Shape
    scale: float | None = 1.0
    seed: int = 0
    sample: Arrays | None = None
    # An input's position, and the ids that fill it over and over.
    tokens: tuple[int, tuple[int, ...]] | None = None


class Space:
    def __init__(self, inputs: Sequence[Any], dtype: np.dtype[Any]) -> None:
        for item in inputs:
            if not (isinstance(item, Input | Lengths) or is_tensor(item)):
                raise TypeError(f"expected an Input, Lengths or array, got {type(item).__name__}")
        self.inputs, self.dtype = inputs, dtype
        self.ranges: dict[str, tuple[int, int]] = {}
        for item in inputs:
            for name, ends in item.axes.items() if isinstance(item, Input) else ():
                if self.ranges.setdefault(name, ends) != ends:
                    raise ValueError(
                        f"{name} is {self.ranges[name]} in one Input and {ends} in another; "
                        "give a shared axis one range, or give the two axes different names"
                    )
        self.lengths = [item for item in inputs if isinstance(item, Lengths)]
        for axis in (axis for item in self.lengths for axis in (item.batch, item.time)):
            if axis not in self.ranges:
                raise ValueError(
                    f"Lengths needs an axis named {axis!r}; name one so, or pass your own names "
                    "as Lengths(batch=..., time=...)"
                )

    @property
    def is_drawn(self) -> bool:
        return any(isinstance(item, Input) for item in self.inputs)

    @property
    def is_scaled(self) -> bool:
        return any(isinstance(i, Input) and not (i.vocabulary or i.bounds) for i in self.inputs)

    def keywords(self, side: int) -> list[str | None]:
        return [i.keywords[side] if isinstance(i, Input | Lengths) else None for i in self.inputs]

    def sample_case(self, index: int, sample: Any) -> Case:
        arrays = [self._cast(x) for x in (sample if isinstance(sample, tuple | list) else [sample])]
        if self.is_drawn and len(arrays) != len(self.inputs):
            raise ValueError(f"sample {index} needs {len(self.inputs)} arrays, one for each input")
        shape = {"sample": index}
        for item, array in zip(self.inputs, arrays, strict=False):
            shape |= zip(item.axes if isinstance(item, Input) else (), array.shape, strict=False)
        if not self.is_drawn:
            shape |= {f"axis{axis}": size for axis, size in enumerate(arrays[0].shape)}
        return Case(shape, None, sample=arrays)

    def arrays(self, case: Case) -> Arrays:
        if case.sample is not None:
            return case.sample
        rng = np.random.default_rng([case.seed, *case.shape.values()])
        arrays = [self._draw(item, case, rng) for item in self.inputs]
        if case.tokens:
            index, ids = case.tokens
            arrays[index] = np.resize(ids, arrays[index].shape)
            return self.unpadded(arrays, case.shape)
        for given, lengths in zip(self.inputs, arrays, strict=True):
            if isinstance(given, Lengths) and given.padding is not None:
                for item, array in zip(self.inputs, arrays, strict=True):
                    if isinstance(item, Input) and {given.batch, given.time} <= set(item.axes):
                        places: dict[str, Array] = dict(
                            zip(item.axes, np.indices(array.shape, sparse=True), strict=True)
                        )
                        past = places[given.time] >= lengths[places[given.batch]]
                        array[np.broadcast_to(past, array.shape)] = given.padding
        return arrays

    def unpadded(self, arrays: Arrays, shape: Shape) -> Arrays:
        """The same arrays, with every item at full length."""
        return [
            np.full_like(array, shape[item.time]) if isinstance(item, Lengths) else array
            for item, array in zip(self.inputs, arrays, strict=True)
        ]

    def lengths_of(self, arrays: Arrays, item: int) -> dict[str, int]:
        pairs = zip(self.inputs, arrays, strict=True)
        return {given.time: int(a[item]) for given, a in pairs if isinstance(given, Lengths)}

    def alone(self, arrays: Arrays, items: list[int], lengths: dict[str, int]) -> Arrays:
        """A batch of only `items`, cut or repeated to `lengths`, with no padding."""
        picked = []
        for given, array in zip(self.inputs, arrays, strict=True):
            if isinstance(given, Lengths):
                array = np.full(len(items), lengths[given.time], array.dtype)
            for axis, name in enumerate(given.axes if isinstance(given, Input) else ()):
                if name == self.lengths[0].batch:
                    array = array.take(items, axis)
                elif name in lengths:
                    array = array.take(range(lengths[name]), axis, mode="wrap")
            picked.append(array)
        return picked

    def redrawn(self, arrays: Arrays) -> Arrays:
        """Other values of the same kind, to see whether an output depends on them at all."""
        rng = np.random.default_rng(0)
        kept = [isinstance(item, Lengths) for item in self.inputs] + [False] * len(arrays)
        return [
            array if keep or not array.size else _resampled(array, rng)
            for array, keep in zip(arrays, kept, strict=False)
        ]

    def _draw(self, item: Any, case: Case, rng: np.random.Generator) -> Array:
        if isinstance(item, Lengths):
            batch, time, low = case.shape[item.batch], case.shape[item.time], self.shortest(item)
            lengths = rng.integers(low, time, batch, endpoint=True)
            lengths[rng.integers(batch)] = time  # A batch is padded to its longest item.
            return lengths
        if not isinstance(item, Input):
            return self._cast(item)
        shape = [case.shape[name] for name in item.axes]
        if item.vocabulary:
            # Special tokens, and rows that a resized table lost, lie at the two ends.
            ends = rng.choice([0, 0, 1, 2, 3, -2, -1, -1], shape) % item.vocabulary
            anywhere = rng.integers(item.vocabulary, size=shape)
            return np.where(rng.random(shape) < ENDS_SHARE, ends, anywhere)
        if item.bounds:
            return rng.uniform(*item.bounds, shape).astype(self.dtype)
        return (rng.standard_normal(shape, np.float32) * (case.scale or 1)).astype(self.dtype)

    def shortest(self, lengths: Lengths) -> int:
        low, high = self.ranges[lengths.time]
        return low if low < high else (high + 1) // 2

    def _cast(self, value: Any) -> Array:
        array = to_numpy(value)
        return array.astype(self.dtype) if is_float(array) else array


def _resampled(array: Array, rng: np.random.Generator) -> Array:
    values = rng.choice(array.ravel(), array.shape)
    if not is_float(array):
        return values
    # Halfway between two of its own values, which stays inside any bounds.
    spread = (values + rng.choice(array.ravel(), array.shape)) / 2
    return np.asarray(spread if array.size > 1 else array * 0.75, array.dtype)
