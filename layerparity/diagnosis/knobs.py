"""The arguments of an operation that can be changed, and what to.

Some values corrupt memory inside a framework and end the process. So only arguments whose
meaning is known are varied, and numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from parity_core.arrays import Array, Arrays, is_float
from parity_core.graph.nodes import Node
from parity_core.graph.regions import Change
from parity_core.operations import PADS

_FLAGS = frozenset(
    """align_corners antialias half_pixel_centers ceil_mode count_include_pad center normalized
    training is_training use_input_stats unbiased transpose_a transpose_b adj_x adj_y exclusive
    reverse descending largest periodic""".split()
)
_PAD_MODES = ("constant", "reflect", "replicate", "circular")
_MODES = (
    ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "area"),
    _PAD_MODES,
    ("REFLECT", "SYMMETRIC"),
    ("SAME", "VALID"),
    ("same", "valid"),
    ("none", "tanh"),
    ("floor", "trunc"),
)
AXES = frozenset(
    ("dim", "axis", "dims", "dim0", "dim1", "reduction_indices", "dimension", "split_dim")
)
# Whole numbers, each with its least value.
_COUNTS = {
    **dict.fromkeys(("padding", "pad", "output_padding", "correction", "start"), 0),
    **dict.fromkeys(("stride", "dilation", "kernel_size", "num_groups", "depth_radius", "size"), 1),
    **dict.fromkeys(("diagonal", "shifts"), -8),
}
_PADDINGS = (
    "padding",
    "pad",
    "paddings",
    "output_padding",
    "ceil_mode",
    "count_include_pad",
    "center",
    "pad_mode",
)
_ROOTS = ("sqrt", "rsqrt", "Sqrt", "Rsqrt", "SQRT", "RSQRT")
_NOT_NUMBERS = (
    "momentum",
    "dropout",
    "dropout_p",
    "exponential_avg_factor",
    "scale_factor",
    "max_norm",
    "norm_type",
)
# Where a whole number stands for a real one.
_REAL = ("other", "value", "exponent", "min", "max", "fill_value", "min_val", "max_val")


@dataclass(frozen=True)
class Knob:
    """`choices` are the values to try. One that `is_number` can be fitted."""

    node: Node
    name: str
    value: Any
    set_to: Callable[[Any], Change]
    choices: Sequence[Any] = ()
    is_number: bool = False

    @property
    def is_padding(self) -> bool:
        return self.name in _PADDINGS or self.node.name in PADS

    @property
    def is_epsilon(self) -> bool:
        users = (user.name for value in self.node.outputs for user in value.users)
        is_small = self.is_number and 0 <= self.value < 0.1
        return self.name in ("eps", "epsilon") or (
            is_small and any(name in _ROOTS for name in users)
        )


def knobs_of(node: Node, operands: Sequence[Array | None]) -> Iterator[Knob]:
    if node.name.startswith("_"):  # Such as torch's _weight_norm, which trusts its arguments.
        return
    signature = node.signature()
    rank = max((value.array.ndim for _, value in node.data), default=0)
    for name, value in signature.arguments.items():
        set_to = partial(_with_argument, node, name)
        is_real = isinstance(value, float) or (type(value) is int and name in _REAL)
        on_floats = any(is_float(output.array) for output in node.outputs)
        if is_real and on_floats and name not in _NOT_NUMBERS and np.isfinite(value):
            yield Knob(node, name, value, set_to, is_number=True)
        elif choices := list(_choices(node, name, value, rank)):
            yield Knob(node, "the index" if name.isdigit() else name, value, set_to, choices)
    data = dict(node.data)
    for slot, (value, array) in enumerate(zip(node.inputs, operands, strict=True)):
        if array is None or value.varies or value.made_of:
            continue
        name = signature.operands[slot] if slot < len(signature.operands) else "the operand"
        set_to = partial(_with_operand, node, slot)
        if array.size == 1 and is_float(array) and np.isfinite(array).all():
            yield Knob(node, "the constant", float(f"{array.item():.7g}"), set_to, is_number=True)
        elif array.dtype.kind in "iu" and array.size and (slot not in data or array.size == 1):
            own = array.tolist()
            others = _axes(own, rank) if name in AXES else _nearby(array, least=-(2**31))
            yield Knob(node, name if len(name) > 1 else "the constant", own, set_to, list(others))


def _choices(node: Node, name: str, value: Any, rank: int) -> Iterator[Any]:
    if name in _FLAGS and (isinstance(value, bool) or value is None):
        yield not value
    elif isinstance(value, str):
        yield from (mode for modes in _MODES if value in modes for mode in modes if mode != value)
    elif name in AXES and _are_whole(value):
        yield from _axes(value, rank)
    elif (name in _COUNTS or name in _REAL) and _are_whole(value):
        nearby = _nearby(np.array(value), _COUNTS.get(name, -(2**31)))
        yield from (tuple(each) if isinstance(each, list) else each for each in nearby)
    elif node.name == "getitem":
        parts = value if isinstance(value, tuple) else (value,)
        for index, part in enumerate(parts):
            for other in _other_slices(part):
                yield (*parts[:index], other, *parts[index + 1 :])


def _are_whole(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return bool(items) and all(type(item) is int for item in items)


def _axes(value: Any, rank: int) -> Iterator[Any]:
    if isinstance(value, int):
        yield from (axis for axis in range(rank) if axis != value % max(rank, 1))
    elif len(value) == rank > 1 and sorted(axis % rank for axis in value) == list(range(rank)):
        yield from _swaps(np.array(value))
    else:
        sets = (axes for count in (1, 2, 3) for axes in combinations(range(rank), count))
        yield from (list(axes) for axes in sets if set(axes) != {axis % rank for axis in value})


def _swaps(array: Array) -> Iterator[Any]:
    for i, j in combinations(range(array.size), 2):
        if array.flat[i] != array.flat[j]:
            swapped = array.copy()
            swapped.flat[[i, j]] = array.flat[[j, i]]
            yield swapped.tolist()


def _nearby(array: Array, least: int) -> Iterator[Any]:
    """Each number one or two off, all of them so, two exchanged, and one moved to its neighbour."""
    dtype, array = array.dtype, array.astype(np.int64)
    limits = np.iinfo(dtype)
    units = [np.eye(array.size, dtype=int)[i].reshape(array.shape) for i in range(array.size)]
    steps = [*units, array != 0, np.ones_like(array), *(a - b for a, b in pairwise(units))]
    tried = [array + sign * step for sign in (-1, 1, -2, 2) for step in steps] + [array * 0]
    if array.size == 1:
        tried += [array * 2, array // 2]
    seen = {array.tobytes()}
    for each in (np.asarray(each, array.dtype) for each in tried):
        if (
            each.tobytes() not in seen
            and max(least, limits.min) <= each.min() <= each.max() <= limits.max
        ):
            seen.add(each.tobytes())
            yield each.tolist()
    yield from _swaps(array)


def _other_slices(part: Any) -> Iterator[Any]:
    if type(part) is int:
        yield from {part - 1, part + 1, 0, -1} - {part}
    elif isinstance(part, slice) and all(
        end is None or type(end) is int for end in (part.start, part.stop)
    ):
        starts = {part.start, None, (part.start or 0) + 1, (part.start or 0) - 1}
        stops = {part.stop, None, (part.stop or 0) + 1, (part.stop or 0) - 1}
        yield from (slice(a, b, part.step) for a in starts for b in stops if part != slice(None))


def _with_argument(node: Node, name: str, value: Any) -> Change:
    return lambda operands: node.replay(operands, {name: value}, False) if node.replay else []


def _with_operand(node: Node, slot: int, value: Any) -> Change:
    def change(operands: Arrays) -> list[Array]:
        own = operands[slot]
        with np.errstate(over="ignore"):
            given = (
                np.full(own.shape, value, own.dtype)
                if np.ndim(value) == 0
                else np.array(value, own.dtype)
            )
        return (
            node.replay([*operands[:slot], given, *operands[slot + 1 :]], {}, False)
            if node.replay
            else []
        )

    return change
