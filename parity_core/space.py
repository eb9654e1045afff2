"""All the cases that a list of inputs allows, and the arrays of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parity_core import arguments
from parity_core.arrays import Array, Arrays, is_float
from parity_core.axes import Axes, Shape
from parity_core.backends.loaded import is_tensor, to_numpy
from parity_core.compact import may_repeat, repeating
from parity_core.inputs import Input, Lengths
from parity_core.quantisation import Quantised
from parity_core.side import Convention, Side
from parity_core.spans import Spans, encoded, placed, real_frames
from parity_core.specs import TensorSpec
from parity_core.streams import Chunks

ENDS_SHARE = 0.2
# A calibrated range spans this many of our standard deviations. Of normal data, it is 7 or 8.
CALIBRATED_DEVIATIONS = 9
# The share of an input's values that may lie outside that range, as those of real data do.
MOST_CLIPPED = 0.001


@dataclass(frozen=True)
class Case:
    """Drawn from `shape`, `scale` and `seed`, unless it is one of the user's own samples."""

    shape: Shape
    scale: float | None = 1.0
    seed: int = 0
    sample: Arrays | None = None
    # An input's position, and the ids that fill it over and over.
    tokens: tuple[int, tuple[int, ...]] | None = None
    # The axis along which a middle stretch and the end are zero.
    silent: str | None = None
    # How many calls on other values come before it, with their state kept.
    earlier: int = 0
    is_padded: bool = True
    # Whether the costly checks run too: gradients, statistics, and each side against itself.
    is_thorough: bool = False
    # How a stream cuts it.
    chunks: Chunks = ()

    @property
    def key(self) -> str:
        """Cases with one key have the same arrays."""
        return repr(replace(self, sample=None, is_thorough=False, chunks=()))

    @property
    def is_usual(self) -> bool:
        """Whether its values are of the size that models are made for."""
        return self.scale in (1, None)

    @property
    def sizes_in_words(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.shape.items())

    @property
    def size(self) -> float:
        """An empty axis leaves other inputs their values, so it counts as 1."""
        return math.prod(float(n or 1) for name, n in self.shape.items() if name != "sample")


class Space:
    """With `is_compact`, large inputs are drawn so that a recording can hold them in few bytes.

    With no `inputs`, the first of the `samples` shows how the arguments nest.
    """

    # Whether it has only stored cases, and no others can be run.
    is_recorded = False

    def __init__(
        self, inputs: Sequence[Any], is_compact: bool = False, samples: Sequence[Any] = ()
    ) -> None:
        self.is_compact = is_compact
        items = arguments.items_in(tuple(inputs))
        for item in [*items, *(each for each in inputs if each is None)]:
            if not (isinstance(item, Input | Lengths) or is_tensor(item)):
                raise TypeError(
                    f"expected an Input, Lengths or array, got {type(item).__name__}; write a "
                    "shape as Input(batch=(1, 4), features=20)"
                )
        # Flat, however they nest.
        self.inputs = [i if isinstance(i, Input | Lengths) else to_numpy(i) for i in items]
        outline = arguments.outline_of(inputs or _arguments_of_the_first(samples))
        self.outline = () if arguments.is_flat(outline) else outline
        self.dtype: np.dtype[Any] = np.dtype(np.float32)
        # For inputs whose values are left to us: the range outside which a side does not hold.
        self.calibrated: dict[int, tuple[float, float]] = {}
        self._is_calibrated = False
        self.drawn = [item for item in items if isinstance(item, Input)]
        self.lengths = [item for item in items if isinstance(item, Lengths)]
        self.axes = Axes(self.drawn, self.lengths)
        # Of the axes that a case chooses.
        self.ranges = self.axes.free
        if any(item.side == "both" and not item.mask for item in self.lengths):
            raise ValueError(
                "a length cannot say where the real frames start; add .as_mask() to "
                'Lengths(side="both")'
            )
        for convention in self.conventions() if self.drawn else ():
            convention.arguments(len(items))  # It refuses keywords that do not fit the nests.

    @property
    def is_scaled(self) -> bool:
        is_free = any(not (item.vocabulary or item.bounds) for item in self.drawn)
        return is_free and not self._is_calibrated

    def conventions(self) -> tuple[Convention, Convention]:
        """How the reference and the port take these inputs."""
        items = self.inputs if self.drawn else []
        pairs = [getattr(item, "keywords", (None, None)) for item in items]
        orders = {i: x.order_in_port for i, x in enumerate(items) if isinstance(x, Input)}
        axes = [self.axes_of(index) for index in range(len(items))]
        in_port = [
            tuple(names[axis] for axis in orders.get(index, range(len(names))))
            for index, names in enumerate(axes)
        ]
        return (
            Convention([p[0] for p in pairs], {}, self.outline, axes),
            Convention([p[1] for p in pairs], orders, self.outline, in_port),
        )

    def nested(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """One item for each argument."""
        return arguments.mapped(arrays.__getitem__, self.outline) or tuple(arrays)

    def introduce(self, sides: Sequence[Side], case: Case) -> None:
        """Tell each side what it will get, under any name that is known, and learn its limits."""
        for side, other in zip(sides, sides[::-1], strict=True):
            arrays = side.convention.inputs(self.arrays(case))
            names = other.convention.names(len(arrays), other.input_names())
            names |= side.convention.names(len(arrays))
            specs = [TensorSpec.of(names.get(i, ""), array) for i, array in enumerate(arrays)]
            for index, axes in enumerate(side.convention.axes):
                if axes:
                    sizes = tuple(self.axes.ends[name] for name in axes)
                    specs[index] = replace(specs[index], sizes=sizes, axes=axes)
            side.expect(specs)
            self.calibrated |= {i: ends for i, ends in side.calibrated.items() if self._is_free(i)}
            self._is_calibrated |= (
                isinstance(side.precision, Quantised) and side.precision.is_calibrated
            )

    def _is_free(self, index: int) -> bool:
        """Whether the user has left an input's values to us."""
        item = self.inputs[index] if self.drawn else None
        return isinstance(item, Input) and not (item.vocabulary or item.bounds)

    def suits_calibration(self, case: Case) -> bool:
        """For a case that was drawn before the sides were known, as a recording's are."""
        if case.sample is not None or not self._is_calibrated:
            return True
        arrays = self.arrays(case)
        outside = (
            np.mean((arrays[index] < low) | (arrays[index] > high))
            for index, (low, high) in self.calibrated.items()
        )
        return case.is_usual and not case.silent and all(share <= MOST_CLIPPED for share in outside)

    def axes_of(self, index: int) -> tuple[str, ...]:
        """The names of an input's axes, in the reference's order. A fixed array has none."""
        item = self.inputs[index] if self.drawn else None
        if isinstance(item, Lengths):
            return (item.batch, item.time)[: 1 + bool(item.mask)]
        return tuple(item.axes) if isinstance(item, Input) else ()

    def roomy_shape(self) -> Shape:
        """Small, but with room for every layer to mix, and no two axes of one size."""
        shape, taken = {}, {low for low, high in self.ranges.values() if low == high}
        for name, (low, high) in self.ranges.items():
            wanted = min((low + high + 1) // 2, 4 * low + 7) if high > 8 else min(low + 1, high)
            near = [
                n for n in (wanted, wanted + 1, wanted + 2, wanted - 1) if max(low, 2) <= n <= high
            ]
            shape[name] = next((size for size in near if size not in taken), wanted)
            taken.add(shape[name])
        return shape

    def sample_case(self, index: int, sample: Any) -> Case:
        given = _as_arguments(sample)
        try:
            given = list(arguments.flattened(self.outline, given)) if self.outline else given
        except ValueError:
            raise ValueError(
                f"sample {index} must nest as the inputs do, which is {self.outline}"
            ) from None
        arrays = list(map(self._cast, given))
        if self.drawn and len(arrays) != len(self.inputs):
            raise ValueError(f"sample {index} needs {len(self.inputs)} arrays, one for each input")
        shape = {"sample": index}
        for item, array in zip(self.inputs, arrays, strict=False):
            shape |= zip(item.axes if isinstance(item, Input) else (), array.shape, strict=False)
        if not self.drawn:
            shape |= {f"axis{axis}": size for axis, size in enumerate(arrays[0].shape)}
        return Case(shape, None, sample=arrays, is_thorough=True)

    def arrays(self, case: Case) -> Arrays:
        if case.sample is not None:
            return case.sample
        rng = np.random.default_rng([case.seed, *case.shape.values()])
        case = replace(case, shape=self.axes.sizes(case.shape))
        arrays = [self._draw(item, case, rng) for item in self.inputs]
        for index, (low, high) in self.calibrated.items():
            centred = (low + high) / 2 + arrays[index] * (high - low) / CALIBRATED_DEVIATIONS
            arrays[index] = np.clip(centred, low, high).astype(arrays[index].dtype)
        if case.tokens:
            arrays[case.tokens[0]] = np.resize(case.tokens[1], arrays[case.tokens[0]].shape)
        spans = {(item.batch, item.time): self._spans(item, case, rng) for item in self.lengths}
        for index, given in enumerate(self.inputs):
            if isinstance(given, Lengths):
                drawn = spans[given.batch, given.time]
                arrays[index] = encoded(given, drawn, case.shape[given.time])
                self._fill_padding(arrays, given, drawn, case)
        return arrays

    def earlier_calls(self, case: Case) -> list[Arrays]:
        return [self.arrays(replace(case, seed=case.seed + 1 + n)) for n in range(case.earlier)]

    def real_positions(self, arrays: Arrays, item: int) -> dict[str, Array]:
        """For each axis that has lengths: where along it this item is real."""
        sizes = self._sizes_in(arrays)
        return {
            given.time: real_frames(given, array[item], sizes[given.time])
            for given, array in zip(self.inputs, arrays, strict=True)
            if isinstance(given, Lengths)
        }

    def padded_size(self, arrays: Arrays) -> int:
        """Of the first axis that has lengths."""
        return self._sizes_in(arrays)[self.lengths[0].time]

    def _sizes_in(self, arrays: Arrays) -> Shape:
        each = (zip(self.axes_of(i), array.shape, strict=False) for i, array in enumerate(arrays))
        return self.axes.sizes({name: size for pairs in each for name, size in pairs})

    def batch_size(self, arrays: Arrays) -> int:
        pairs = zip(self.inputs, arrays, strict=True)
        return next(len(array) for given, array in pairs if isinstance(given, Lengths))

    def alone(self, arrays: Arrays, items: list[int], positions: dict[str, Array]) -> Arrays:
        """A batch of only `items` and `positions`, which wrap around, with no padding."""
        picked = []
        for given, array in zip(self.inputs, arrays, strict=True):
            if isinstance(given, Lengths):
                size = len(positions[given.time])
                array = encoded(given, Spans.whole(len(items), size), size).astype(array.dtype)
            for axis, name in enumerate(given.axes if isinstance(given, Input) else ()):
                if name == self.lengths[0].batch:
                    array = array.take(items, axis)
                elif name in positions:
                    array = array.take(positions[name], axis, mode="wrap")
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

    def shortest(self, lengths: Lengths) -> int:
        low, high = self.axes.ends[lengths.time]
        return max(low, 1) if low < high else (high + 1) // 2

    def _spans(self, item: Lengths, case: Case, rng: np.random.Generator) -> Spans:
        batch, time = case.shape[item.batch], case.shape[item.time]
        low = min(self.shortest(item), time) if case.is_padded and not case.tokens else time
        lengths = rng.integers(low, max(time, low + 1), batch)
        # A batch is padded to its longest item. If all batches are of one, half are padded anyway.
        if batch and (self.axes.ends[item.batch][1] > 1 or (time + case.seed) % 2):
            lengths[rng.integers(batch)] = time
        return placed(lengths, time, item.side, turn=time + case.seed)

    def _fill_padding(self, arrays: Arrays, given: Lengths, spans: Spans, case: Case) -> None:
        for item, array in zip(self.inputs, arrays, strict=True):
            if isinstance(item, Input) and {given.batch, given.time} <= set(item.axes):
                is_zero = case.silent == given.time and _allows_zero(item)
                value = 0 if given.padding is None and is_zero else given.padding
                indices: Arrays = np.indices(array.shape, sparse=True)
                places = dict(zip(item.axes, indices, strict=True))
                if value is not None:
                    real = spans.hold(places[given.batch], places[given.time])
                    array[np.broadcast_to(~real, array.shape)] = value

    def _draw(self, item: Any, case: Case, rng: np.random.Generator) -> Array:
        if not isinstance(item, Input):
            return np.zeros(0) if isinstance(item, Lengths) else self._cast(item)
        shape = [case.shape[name] for name in item.axes]
        if item.vocabulary:
            # Special tokens, and rows that a resized table lost, lie at the two ends.
            ends = rng.choice([0, 0, 1, 2, 3, -2, -1, -1], shape) % item.vocabulary
            anywhere = rng.integers(item.vocabulary, size=shape)
            array = np.where(rng.random(shape) < ENDS_SHARE, ends, anywhere)
        elif item.bounds:
            array = rng.uniform(*item.bounds, shape).astype(self.dtype)
        else:
            array = (rng.standard_normal(shape, np.float32) * (case.scale or 1)).astype(self.dtype)
        array = np.asarray(array)
        if self.is_compact and may_repeat(array):
            array = repeating(array, rng)
            array = array.clip(*item.bounds).astype(self.dtype) if item.bounds else array
        if case.silent in item.axes and _allows_zero(item) and not self._is_calibrated:
            axis = list(item.axes).index(case.silent)
            along, size = np.moveaxis(array, axis, 0), array.shape[axis]
            if not (
                item.vocabulary and (size == 1 or axis < array.ndim - 1)
            ):  # Never a whole text.
                along[size // 4 + 1 : size // 2 + 1 if size > 4 else 0] = along[size * 3 // 4 :] = 0
        return array

    def _cast(self, value: Any) -> Array:
        array = to_numpy(value)
        return array.astype(self.dtype) if is_float(array) else array


def _as_arguments(sample: Any) -> Sequence[Any]:
    return sample if isinstance(sample, tuple | list) else [sample]


def _arguments_of_the_first(samples: Any) -> list[Any]:
    if is_tensor(samples) or not len(samples):
        return []
    return as_nests_of_arrays(_as_arguments(samples[0]))


def as_nests_of_arrays(given: Sequence[Any]) -> list[Any]:
    """A list of plain numbers is one array, and no nest."""
    is_a_nest = (any(map(is_tensor, arguments.items_in(each))) for each in given)
    return [
        arguments.mapped(to_numpy, each) if nests else to_numpy(each)
        for each, nests in zip(given, is_a_nest, strict=True)
    ]


def _allows_zero(item: Input) -> bool:
    return not item.bounds or item.bounds[0] <= 0 <= item.bounds[1]


def _resampled(array: Array, rng: np.random.Generator) -> Array:
    values = rng.choice(array.ravel(), array.shape)
    if not is_float(array):
        return values
    # Halfway between two of its own values, which stays inside any bounds.
    spread = (values + rng.choice(array.ravel(), array.shape)) / 2
    return np.asarray(spread if array.size > 1 else array * 0.75, array.dtype)
