"""Moving, reshaping, repeating, joining and padding."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from layerparity.translation.ir.program import Value
from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules.table import Context, writes
from layerparity.translation.writers.operands import (
    Number,
    index_code,
    is_just,
    number,
    one_or_several,
    sequence,
)
from parity_core.vocabulary import Op

Widths = Sequence[Sequence[Any]]


@writes(Op.PERMUTE)
def _permute(op: Context, x: Tensor, order: list[int]) -> Tensor:
    return x.rearranged(order)


@writes(Op.UNSQUEEZE)
def _unsqueeze(op: Context, x: Tensor, axes: list[int]) -> Tensor:
    return x.with_new_axes(axes)


@writes(Op.SQUEEZE)
def _squeeze(op: Context, x: Tensor, axes: list[int]) -> str:
    if len(axes) == 1 and axes[0] % len(x.shape) in x.free:
        return f"ops.take({x}, 0, axis={axes[0]})"  # Before 3.16, Keras squeezes no unknown size.
    return f"ops.squeeze({x}, {one_or_several(axes)})" if axes else x.code


@writes(Op.RESHAPE)
def _reshape(op: Context, x: Tensor, shape: list[Any]) -> str:
    sizes, result = list(shape), op.results[0]
    # TensorFlow could not work out a -1 beside sizes that it does not know.
    if -1 in sizes and result.free and (axis := sizes.index(-1)) not in result.free:
        sizes[axis] = _what_is_left(x, shape, result, axis)
    return f"ops.reshape({x}, {sequence(sizes)})"


def _what_is_left(x: Tensor, shape: list[Any], result: Value, axis: int) -> Any:
    """From the fixed sizes alone where that gives it, so that it follows the class's arguments."""
    wanted = (result.shape or ())[axis]
    given = [each for each in range(x.rank) if each not in x.free and x.shape[each] > 1]
    taken = [
        n for each, n in enumerate(shape) if each not in {axis, *result.free} and not is_just(n, 1)
    ]
    has_sizes = given and all(isinstance(n, Number) and not n.is_free for n in taken)
    if not has_sizes or math.prod(x.shape[each] for each in given) != wanted * math.prod(taken):
        return number(wanted)
    return " // ".join([" * ".join(map(x.size, given)), *(f"({n})" for n in taken)])


@writes(Op.RESHAPE_LIKE)
def _reshape_like(op: Context, x: Tensor, like: Tensor) -> str:
    return f"ops.reshape({x}, {like.sizes()})"


@writes(Op.FLATTEN)
def _flatten(op: Context, x: Tensor, axes: list[int]) -> str:
    stop = axes[-1] + 1
    return f"flatten({x}, {axes[0]})" if stop == x.rank else f"flatten({x}, {axes[0]}, {stop})"


@writes(Op.UNFLATTEN)
def _unflatten(op: Context, x: Tensor, axis: int, sizes: list[Any]) -> str:
    kept = [x.size(each) for each in range(x.rank)]
    rest = " // ".join([kept[axis], *(f"({size})" for size in sizes if size != -1)])
    shape = [*kept[:axis], *(rest if size == -1 else size for size in sizes), *kept[axis + 1 :]]
    return f"ops.reshape({x}, {sequence(shape)})"


@writes(Op.BROADCAST)
def _broadcast(op: Context, x: Tensor, shape: list[Any]) -> str:
    sizes = [x.size(axis - len(shape)) if size == -1 else size for axis, size in enumerate(shape)]
    kept = len(list(takewhile(lambda size: size == -1, reversed(shape))))
    if kept > 1 and x.source is None:
        sizes[-kept:] = [f"*ops.shape({x})[{x.rank - kept or ''}:]"]
    return f"ops.broadcast_to({x}, {sequence(sizes)})"


@writes(Op.BROADCAST_LIKE)
def _broadcast_like(op: Context, x: Tensor, like: Tensor) -> str:
    return f"ops.broadcast_to({x.as_type(op.dtype)}, ops.shape({like}))"


@writes(Op.TILE)
def _tile(op: Context, x: Tensor, counts: list[Any]) -> str:
    return f"tile({x}, {sequence(counts)})"


@writes(Op.REPEAT_EACH)
def _repeat_each(op: Context, x: Tensor, axis: int, count: Any) -> str:
    return f"ops.take({x}, ops.arange({x.size(axis)} * {count}) // {count}, axis={x.axis(axis)})"


@writes(Op.CONCAT)
def _concat(op: Context, tensors: list[Tensor], axis: int) -> str:
    parts = [x.as_type(op.dtype).code for x in tensors]
    if len(parts) == 1:
        return parts[0]
    return f"ops.concatenate([{', '.join(parts)}], axis={tensors[0].axis(axis)})"


@writes(Op.STACK)
def _stack(op: Context, tensors: list[Tensor], axis: int) -> str:
    parts = ", ".join(x.as_type(op.dtype).code for x in tensors)
    return f"ops.stack([{parts}], axis={-1 if axis == tensors[0].rank > 0 else axis})"


@writes(Op.ROLL)
def _roll(op: Context, x: Tensor, axes: list[int], shifts: list[Any]) -> str:
    code = x.code
    for axis, shift in zip(axes, shifts, strict=True):
        places = f"(ops.arange({x.size(axis)}) - {shift}) % {x.size(axis)}"
        code = f"ops.take({code}, {places}, axis={x.axis(axis)})"
    return code


@writes(Op.TRIANGLE)
def _triangle(op: Context, x: Tensor, diagonal: Any, is_upper: bool) -> str:
    zero = "False" if op.dtype == "bool" else "0"
    if is_upper:
        return f"ops.where(triangle({x}, {diagonal} - 1), {zero}, {x})"
    return f"ops.where(triangle({x}, {diagonal}), {x}, {zero})"


@writes(Op.WINDOWS)
def _windows(op: Context, x: Tensor, axis: int, size: Any, step: Any) -> str:
    """The layout holds the window's own axis right after `axis`."""
    return f"windows({x}, {size}, {step}, {axis})"


@writes(Op.PAD)
def _pad(op: Context, x: Tensor, widths: Widths, mode: str, value: Any) -> str:
    return padded(x, widths, mode, value)


def padded(x: Tensor, widths: Widths, mode: str = "constant", value: Any = 0) -> str:
    if mode in ("replicate", "circular"):
        return _padded_from_within(x, widths, mode)
    code = x.code
    if any(map(_cuts, (width for ends in widths for width in ends))):
        cuts = [
            slice(_negated(a) if _cuts(a) else None, b if _cuts(b) else None) for a, b in widths
        ]
        code = f"({code})[{index_code(cuts)}]"
        widths = [[0 if _cuts(width) else width for width in ends] for ends in widths]
    if not any(map(_may_pad, (width for ends in widths for width in ends))):
        return code
    how = ""
    if mode == "reflect":
        how = ", mode='reflect'"
    elif not is_just(value, 0):
        how = f", constant_values={value}"
    return f"ops.pad({code}, [{', '.join(map(sequence, widths))}]{how})"


def _padded_from_within(x: Tensor, widths: Widths, mode: str) -> str:
    code = x.code
    for axis, (before, after) in reversed(list(enumerate(widths))):
        if _may_pad(before) or _may_pad(after):
            size = x.size(axis)
            places = f"ops.arange(-{before}, {size} + {after})"
            if mode == "circular":
                places = f"{places} % {size}"
            else:
                places = f"ops.clip({places}, 0, {size} - 1)"
            code = f"ops.take({code}, {places}, axis={x.axis(axis)})"
    return code


def _cuts(width: Any) -> bool:
    return not isinstance(width, Tensor) and width < 0


def _may_pad(width: Any) -> bool:
    return bool(getattr(width, "is_free", False) or width)


def _negated(width: Any) -> Any:
    return f"-{width}" if width.is_free else number(-width)
