"""The arguments of an operation that an experiment can change, and what to.

A knob is a named argument, or an operand that is a constant. A real number can be fitted. Anything
else gets a short list of the values that a slip would give: the other state of a flag, another mode
or axis, a count that is one or two off.

Some values corrupt memory inside a framework and end the process. So apart from real numbers, only
arguments whose meaning is known are varied. The lists here use the names that `argument_of` gives.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from layerparity.diagnosis.near_misses import other_axes, other_indices, other_integers
from parity_core.arrays import Array, Arrays, is_float
from parity_core.graph.nodes import Node
from parity_core.graph.regions import Change, Region
from parity_core.vocabulary import Op, argument_of, groups, op_of

# A region's numbers are gathered from this many of its operations, to bound the cost.
MOST_NODES_READ = 200
# A constant under a square root is an epsilon if it is below this.
LARGEST_EPSILON = 0.1
THE_CONSTANT = "the constant"

_FLAGS = frozenset(
    """align_corners antialias half_pixel_centers ceil_mode counts_padding center normalized
    training unbiased transpose_a transpose_b adj_x adj_y exclusive reverse descending largest
    periodic""".split()
)
_MODES = (
    ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "area"),
    ("constant", "reflect", "replicate", "circular"),
    ("REFLECT", "SYMMETRIC"),
    ("SAME", "VALID"),
    ("same", "valid"),
    ("none", "tanh"),
    ("floor", "trunc"),
)
# Operands that may be given as plain numbers. A whole number there may stand for a real one.
_CONSTANTS = ("other", "value", "fill_value")
_REAL = (*_CONSTANTS, "exponent", "min", "max", "min_val", "max_val")
# Real numbers that change no value of a traced run, or that change its sizes.
_NOT_FITTED = ("momentum", "rate", "scale_factor", "max_norm", "norm_type")
_ANY_INTEGER = -(2**31)
# Whole numbers, each with its least value. An offset may be a little below zero.
_COUNTS = {
    **dict.fromkeys(("padding", "output_padding", "correction", "start"), 0),
    **dict.fromkeys(("strides", "dilations", "kernel_size", "groups", "depth_radius", "size"), 1),
    **dict.fromkeys(("diagonal", "shifts"), -8),
    **dict.fromkeys(_REAL, _ANY_INTEGER),
}
_OF_PADDING = ("padding", "output_padding", "padding_mode", "counts_padding", "ceil_mode", "center")


@dataclass(frozen=True)
class Knob:
    node: Node
    # As its framework spells it, since the user reads it.
    name: str
    value: Any
    set_to: Callable[[Any], Change]
    # The values to try. One that `is_number` is fitted instead.
    choices: Sequence[Any] = ()
    is_number: bool = False

    @property
    def is_axis(self) -> bool:
        return argument_of(self.name) == "axis"

    @property
    def is_stride(self) -> bool:
        return argument_of(self.name) == "strides"

    @property
    def is_training_mode(self) -> bool:
        return argument_of(self.name) == "training"

    @property
    def is_constant(self) -> bool:
        return self.name in (THE_CONSTANT, *_CONSTANTS)

    @property
    def is_padding(self) -> bool:
        return argument_of(self.name) in _OF_PADDING or op_of(self.node.name) is Op.PAD

    @property
    def is_epsilon(self) -> bool:
        if argument_of(self.name) == "epsilon":
            return True
        users = (user for value in self.node.outputs for user in value.users)
        is_small = self.is_number and 0 <= self.value < LARGEST_EPSILON
        return is_small and any(op_of(user.name) in groups.ROOTS for user in users)


def knobs_of(node: Node, operands: Sequence[Array | None]) -> Iterator[Knob]:
    if node.name.startswith("_"):  # A private operation trusts its arguments.
        return
    rank = max((value.array.ndim for _, value in node.data), default=0)
    yield from _arguments(node, rank)
    yield from _constant_operands(node, operands, rank)


def numbers_in(region: Region) -> list[float]:
    """The real constants that it computes with."""
    nodes = region.nodes[:MOST_NODES_READ]
    knobs = (knob for node in nodes for knob in knobs_of(node, region.operands(node)))
    return [knob.value for knob in knobs if knob.is_number]


def _arguments(node: Node, rank: int) -> Iterator[Knob]:
    gives_floats = any(is_float(output.array) for output in node.outputs)
    for name, value in node.signature().arguments.items():
        set_to = partial(_with_argument, node, name)
        if gives_floats and _can_be_fitted(argument_of(name), value):
            yield Knob(node, name, value, set_to, is_number=True)
        elif choices := _choices(op_of(node.name), argument_of(name), value, rank):
            yield Knob(node, "the index" if name.isdigit() else name, value, set_to, choices)


def _constant_operands(node: Node, operands: Sequence[Array | None], rank: int) -> Iterator[Knob]:
    names, data = node.signature().operands, dict(node.data)
    for slot, (value, array) in enumerate(zip(node.inputs, operands, strict=True)):
        if array is None or value.varies or value.made_of:
            continue
        set_to = partial(_with_operand, node, slot)
        is_setting = array.size == 1 or (array.size > 1 and slot not in data)
        if array.size == 1 and is_float(array) and np.isfinite(array).all():
            as_written = float(f"{array.item():.7g}")  # float32 holds no more digits.
            yield Knob(node, THE_CONSTANT, as_written, set_to, is_number=True)
        elif is_setting and array.dtype.kind in "iu":
            name = names[slot] if slot < len(names) else "the operand"
            if argument_of(name) == "axis":
                choices = other_axes(array.tolist(), rank)
            else:
                choices = other_integers(array, _ANY_INTEGER)
            # A name such as "x" or "y" tells the user nothing.
            yield Knob(
                node, name if len(name) > 1 else THE_CONSTANT, array.tolist(), set_to, choices
            )


def _can_be_fitted(argument: str, value: Any) -> bool:
    is_real = isinstance(value, float) or (type(value) is int and argument in _REAL)
    return is_real and argument not in _NOT_FITTED and bool(np.isfinite(value))


def _choices(op: Op | None, argument: str, value: Any, rank: int) -> list[Any]:
    if argument in _FLAGS and isinstance(value, bool | None):
        return [not value]
    if isinstance(value, str):
        return [mode for modes in _MODES if value in modes for mode in modes if mode != value]
    if argument == "axis" and _are_whole(value):
        return other_axes(value, rank)
    if argument in _COUNTS and _are_whole(value) and _is_free(op, argument, value, rank):
        nearby = other_integers(np.array(value), _COUNTS[argument])
        return [tuple(each) if isinstance(each, list) else each for each in nearby]
    if op is Op.INDEX:
        return other_indices(value)
    return []


def _are_whole(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return bool(items) and all(type(item) is int for item in items)


def _is_free(op: Op | None, argument: str, value: Any, rank: int) -> bool:
    """Whether a count can change by itself."""
    if argument == "groups":  # Those of a convolution are tied to its kernel's shape.
        return op is Op.GROUP_NORM
    if argument in ("strides", "dilations"):  # Not where they cover the batch and channels too.
        return np.size(value) < rank
    return True


def _with_argument(node: Node, name: str, value: Any) -> Change:
    return lambda operands: _replayed(node, operands, {name: value})


def _with_operand(node: Node, slot: int, value: Any) -> Change:
    def change(operands: Arrays) -> list[Array]:
        changed, own = list(operands), operands[slot]
        with np.errstate(over="ignore"):
            if np.ndim(value) == 0:
                changed[slot] = np.full(own.shape, value, own.dtype)
            else:
                changed[slot] = np.array(value, own.dtype)
        return _replayed(node, changed, {})

    return change


def _replayed(node: Node, operands: Arrays, changes: dict[str, Any]) -> list[Array]:
    return node.replay(operands, changes, False) if node.replay else []
