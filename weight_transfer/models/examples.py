"""The user's example as arrays for both sides, and stronger inputs of our own that are like it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from parity_core.arrays import Array, Arrays, is_float
from parity_core.backends.loaded import to_numpy
from parity_core.graph.nodes import Graph
from parity_core.inputs import Input, Lengths
from parity_core.pair import Pair
from parity_core.side import Convention, Order
from parity_core.space import Case, Space
from weight_transfer.errors import TransferError

GROWN = 3


@dataclass
class _Share(Convention):
    """Takes its own part of both sides' arrays, where one's do not follow from the other's."""

    part: slice = field(kw_only=True)

    def inputs(self, arrays: Arrays) -> list[Array]:
        return list(arrays[self.part])


@dataclass(frozen=True)
class Example:
    arrays: Arrays
    conventions: tuple[Convention, Convention]

    @property
    def is_reordered(self) -> bool:
        port = self.conventions[1]
        return isinstance(port, _Share) or any(
            o != tuple(sorted(o)) for o in port.input_orders.values()
        )

    @classmethod
    def of(cls, example: Any, target_example: Any) -> "Example":
        items = example if isinstance(example, tuple | list) else [example]
        if any(isinstance(item, Input | Lengths) for item in items):
            space = Space(items)
            return cls(
                space.arrays(Case(space.roomy_shape(), is_padded=False)), space.conventions()
            )
        (keywords, ours), (others, theirs) = map(
            _arrays, (example, example if target_example is None else target_example)
        )
        orders = [_order(a, b) for a, b in zip(ours, theirs, strict=False)]
        if len(ours) == len(theirs) and None not in orders:
            return cls(ours, (Convention(keywords), Convention(others, dict(enumerate(orders)))))  # type: ignore[arg-type]
        parts = slice(len(ours)), slice(len(ours), None)
        return cls(
            [*ours, *theirs], (_Share(keywords, part=parts[0]), _Share(others, part=parts[1]))
        )

    def traced(self, pair: Pair) -> list[Graph]:
        """It also builds what is unbuilt. With no example, the graphs are empty."""
        graphs = [side.trace(self.arrays) if self.arrays else Graph() for side in pair.sides]
        for whose, side, graph in zip(("source", "target"), pair.sides, graphs, strict=True):
            if graph.error:
                remedy = "; if it wants another axis order, pass target_example" * (
                    whose == "target"
                )
                raise TransferError(
                    f"the {whose}, {side.usage()}, cannot run the example{remedy}:\n{graph.error}"
                )
        pair.skip_unreadable()
        return graphs

    def well_scaled(self) -> Iterator["Example"]:
        """Best first. Values are kept where they can be, since a model may hold only for them."""
        if not isinstance(self.conventions[1], _Share):
            yield replace(
                self, arrays=[_well_scaled(a, index) for index, a in enumerate(self.arrays)]
            )
        yield self

    def grown(self) -> Iterator[list[tuple[int, int]]]:
        """Axes of size 1 that might be longer, as (input, axis): together, and then each alone."""
        ones = [
            (i, axis) for i, a in enumerate(self.arrays) for axis, n in enumerate(a.shape) if n == 1
        ]
        if not isinstance(self.conventions[1], _Share):
            together = (
                [each for each in ones if each[1] == axis] for axis in sorted({a for _, a in ones})
            )
            yield from (axes for axes in together if len(axes) > 1)
            yield from ([each] for each in ones)

    def with_longer(self, axes: Sequence[tuple[int, int]]) -> "Example":
        arrays = list(self.arrays)
        for index, axis in (each for each in axes if arrays[each[0]].shape[each[1]] == 1):
            longer = np.repeat(arrays[index], GROWN, axis)
            arrays[index] = longer if _is_mask(longer, index) else _drawn(longer, index)
        return replace(self, arrays=arrays)


def _arrays(example: Any) -> tuple[list[str | None], list[Array]]:
    if isinstance(example, Mapping):
        return list(example), [to_numpy(value) for value in example.values()]
    items = [] if example is None else example if isinstance(example, tuple | list) else [example]
    return [None] * len(items), [to_numpy(item) for item in items]


def _order(ours: Array, theirs: Array) -> Order | None:
    """The transposition that makes the target's array of the source's."""
    orders = permutations(range(ours.ndim)) if ours.ndim == theirs.ndim <= 6 else ()
    fitting = [
        o
        for o in orders
        if np.array_equal(
            ours.transpose(o).astype(np.float64), theirs.astype(np.float64), equal_nan=True
        )
    ]
    # A constant array fits several ways. Channels go from first to last, or the other way.
    usual = [
        tuple(range(ours.ndim)),
        (0, *range(2, ours.ndim), 1),
        (0, ours.ndim - 1, *range(1, ours.ndim - 1)),
    ]
    return next((order for order in (*usual, *fitting) if order in fitting), None)


def _is_mask(array: Array, index: int) -> bool:
    """Or lengths, or anything else whose values must stay."""
    if not is_float(array):
        return index > 0 and (
            array.ndim < 2 or array.dtype == bool or bool(array.all() and array.max() == 1)
        )
    values = np.unique(array.astype(np.float64))
    is_binary = bool(((values == 0) | (values == 1) | (values < -5e3)).all())
    return index > 0 and is_binary and (values.size > 1 or (array.ndim < 3 and bool(values.any())))


def _drawn(like: Array, index: int) -> Array:
    rng = np.random.default_rng(index)
    if is_float(like):
        return rng.standard_normal(like.shape).astype(like.dtype)
    return rng.integers(max(int(like.max(initial=0)), 2), size=like.shape, endpoint=True).astype(
        like.dtype
    )


def _well_scaled(array: Array, index: int) -> Array:
    if _is_mask(array, index) or not array.size:
        return array
    values = array.astype(np.float64)
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        return _drawn(array, index)
    size = float(np.sqrt(np.mean(values**2)))
    return (values / size).astype(array.dtype) if is_float(array) and not 0.2 < size < 5 else array
