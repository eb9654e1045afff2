"""The user's example as arrays for both sides, and stronger inputs of our own that are like it.

An example is often a poor test: all zeros, far too large, or one frame long, so that attention has
only one key. The proof may therefore rescale it, redraw it, or lengthen its axes of size 1. Masks
and lengths keep their values through all of that.

If the target has an example of its own, that is usually the source's transposed, and then it is
derived from the source's. Otherwise the two sides' arrays are kept side by side, just as given.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from parity_core.arguments import items_in, outline_of
from parity_core.arrays import Array, Arrays, is_float
from parity_core.graph.nodes import Graph
from parity_core.inputs import describes_inputs
from parity_core.pair import Pair
from parity_core.side import Convention, Order
from parity_core.space import Case, Space, as_nests_of_arrays
from weight_transfer.errors import TransferError

# An axis of size 1 is lengthened to this, so that a softmax or a norm over it has work to do.
LONGER_SIZE = 3
# Six axes have 720 orders. An array with more is not searched for its transposition.
MOST_PERMUTED_AXES = 6
# An additive mask holds 0, and -1e4 or less.
MASKED_BELOW = -5e3
# An input whose root mean square lies outside this range is scaled to 1.
SMALLEST_SCALE, LARGEST_SCALE = 0.2, 5
# Ids are drawn up to the example's largest, or up to this, so that they are not all the same.
LEAST_TOP_ID = 2


class Axis(NamedTuple):
    """One axis of one of an example's arrays."""

    array: int
    axis: int


@dataclass
class _OwnArrays(Convention):
    """Takes its own part of both sides' arrays, where one's do not follow from the other's."""

    part: slice = field(kw_only=True)

    def inputs(self, arrays: Arrays) -> list[Array]:
        return list(arrays[self.part])


@dataclass(frozen=True)
class Example:
    # Empty if the user gave none.
    arrays: Arrays
    # How the source and the target each get their inputs from the arrays.
    conventions: tuple[Convention, Convention]

    @classmethod
    def of(cls, example: Any, target_example: Any) -> "Example":
        items = example if isinstance(example, tuple | list) else [example]
        if describes_inputs(items):
            space = Space(items)
            arrays = space.arrays(Case(space.roomy_shape(), is_padded=False))
            return cls(arrays, space.conventions())
        source, ours = _as_arrays(example)
        target, theirs = _as_arrays(example if target_example is None else target_example)
        if (orders := _transpositions(ours, theirs)) is not None:
            return cls(ours, (source, replace(target, input_orders=orders)))
        source = _OwnArrays(source.keywords, outline=source.outline, part=slice(len(ours)))
        target = _OwnArrays(target.keywords, outline=target.outline, part=slice(len(ours), None))
        return cls([*ours, *theirs], (source, target))

    @property
    def can_change(self) -> bool:
        """Not if each side has its own arrays, since they would no longer be the same data."""
        return not isinstance(self.conventions[1], _OwnArrays)

    @property
    def is_reordered(self) -> bool:
        """Whether the target takes its input in another layout than the source."""
        orders = self.conventions[1].input_orders.values()
        return not self.can_change or any(order != tuple(sorted(order)) for order in orders)

    def traced(self, pair: Pair) -> list[Graph]:
        """It also builds what is unbuilt. With no example, the graphs are empty."""
        source, target = (
            side.trace(self.arrays) if self.arrays else Graph() for side in pair.sides
        )
        if source.error:
            raise TransferError(
                f"the source, {pair.reference.usage()}, cannot run the example:\n{source.error}"
            )
        if target.error:
            raise TransferError(
                f"the target, {pair.port.usage()}, cannot run the example; if it wants another "
                f"axis order, pass target_example:\n{target.error}"
            )
        pair.skip_unreadable()
        return [source, target]

    def well_scaled(self) -> Iterator["Example"]:
        """Best first. Values are kept where they can be, since a model may hold only for them."""
        if self.can_change:
            arrays = [_well_scaled(array, position) for position, array in enumerate(self.arrays)]
            yield replace(self, arrays=arrays)
        yield self

    def axes_to_lengthen(self) -> Iterator[list[Axis]]:
        """Those of size 1: first the same axis of several arrays together, and then each alone."""
        if not self.can_change:
            return
        short = [
            Axis(position, axis)
            for position, array in enumerate(self.arrays)
            for axis, size in enumerate(array.shape)
            if size == 1
        ]
        for axis in sorted({each.axis for each in short}):
            together = [each for each in short if each.axis == axis]
            if len(together) > 1:
                yield together
        for each in short:
            yield [each]

    def with_longer(self, axes: Sequence[Axis]) -> "Example":
        arrays = list(self.arrays)
        for position, axis in axes:
            if arrays[position].shape[axis] == 1:
                longer = np.repeat(arrays[position], LONGER_SIZE, axis)
                is_kept = _is_mask_or_lengths(longer, position)
                arrays[position] = longer if is_kept else _drawn(longer, seed=position)
        return replace(self, arrays=arrays)


def _as_arrays(example: Any) -> tuple[Convention, list[Array]]:
    """How its inputs are passed, and their values. A dict holds keyword inputs."""
    if example is None:
        return Convention(), []
    if isinstance(example, Mapping):
        names, given = list(example), list(example.values())
    else:
        given = list(example) if isinstance(example, tuple | list) else [example]
        names = [None] * len(given)
    arguments = as_nests_of_arrays(given)
    keywords = [name for name, nest in zip(names, arguments, strict=True) for _ in items_in(nest)]
    return Convention(keywords, outline=outline_of(arguments)), items_in(arguments)


def _transpositions(ours: Arrays, theirs: Arrays) -> dict[int, Order] | None:
    """By position. None unless each of the target's arrays is the source's transposed."""
    if len(ours) != len(theirs):
        return None
    orders = {}
    for position, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        if (order := _transposition(own, other)) is None:
            return None
        orders[position] = order
    return orders


def _transposition(ours: Array, theirs: Array) -> Order | None:
    rank = ours.ndim
    if theirs.ndim != rank or rank > MOST_PERMUTED_AXES:
        return None
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    fitting = [
        order
        for order in permutations(range(rank))
        if np.array_equal(ours.transpose(order), theirs, equal_nan=True)
    ]
    # A constant array fits several ways, so the usual ones come first.
    unchanged = tuple(range(rank))
    to_channels_last = (0, *range(2, rank), 1)
    to_channels_first = (0, rank - 1, *range(1, rank - 1))
    preferred = (unchanged, to_channels_last, to_channels_first, *fitting)
    return next((order for order in preferred if order in fitting), None)


def _is_mask_or_lengths(array: Array, position: int) -> bool:
    """Or anything else whose values must stay. The first input is always data."""
    if position == 0:
        return False
    if not is_float(array):
        return array.ndim < 2 or array.dtype == bool or bool(array.all() and array.max() == 1)
    values = np.unique(array.astype(np.float64))
    if not ((values == 0) | (values == 1) | (values < MASKED_BELOW)).all():
        return False
    # One value throughout is more likely lazy data, unless it is shaped as (batch, time) and not 0.
    return values.size > 1 or (array.ndim <= 2 and bool(values.any()))


def _drawn(like: Array, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    if is_float(like):
        return rng.standard_normal(like.shape).astype(like.dtype)
    top = max(int(like.max(initial=0)), LEAST_TOP_ID)
    return rng.integers(top, size=like.shape, endpoint=True).astype(like.dtype)


def _well_scaled(array: Array, position: int) -> Array:
    if _is_mask_or_lengths(array, position) or not array.size:
        return array
    values = array.astype(np.float64)
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        return _drawn(array, seed=position)
    scale = float(np.sqrt(np.mean(values**2)))
    if is_float(array) and not SMALLEST_SCALE < scale < LARGEST_SCALE:
        return (values / scale).astype(array.dtype)
    return array
