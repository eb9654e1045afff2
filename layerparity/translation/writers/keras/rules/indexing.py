"""Picking parts of a tensor, and writing to them."""

from typing import Any

from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules.table import Context, writes
from layerparity.translation.writers.operands import NoRule, index_code
from parity_core.vocabulary import Op

_ALL = slice(None)


@writes(Op.SLICE)
def _slice(op: Context, x: Tensor, indices: list[Any]) -> str:
    return x.code if all(each == _ALL for each in indices) else f"({x})[{index_code(indices)}]"


@writes(Op.CHUNK)
def _chunk(op: Context, x: Tensor, axis: int, count: Any) -> list[str]:
    if count == 1:
        return [x.code]
    return op.variables(f"ops.split({x}, {int(count)}, axis={x.axis(axis)})", *["part"] * count)


@writes(Op.TAKE)
def _take(op: Context, x: Tensor, axes: list[int], indices: list[Any]) -> str:
    if len(axes) == 1:
        (index,) = indices
        places = index if isinstance(index, Tensor) else [int(each) for each in index]
        return f"ops.take({x}, {places}, axis={axes[0]})"
    if axes != list(range(axes[0], axes[-1] + 1)) or any(isinstance(i, list) for i in indices):
        raise NoRule("by several indices that are not side by side")
    flat = f"{indices[0]}"
    for axis, index in zip(axes[1:], indices[1:], strict=True):
        flat = f"({flat}) * {x.size(axis)} + {index} % {x.size(axis)}"
    return f"ops.take(flatten({x}, {axes[0]}, {axes[-1] + 1}), {flat}, axis={axes[0]})"


@writes(Op.ASSIGN)
def _assign(op: Context, x: Tensor, indices: list[Any], value: Any) -> str:
    return f"assigned({x}, np.s_[{index_code(indices)}], {value})"


def _cut_to(x: Tensor, indices: Tensor, whole_axis: int | None = None) -> str:
    """The corner that the indices span, where Keras would broadcast."""
    parts = [
        _ALL if axis == whole_axis or size == x.shape[axis] else slice(indices.size(axis))
        for axis, size in enumerate(indices.shape)
    ]
    return x.code if all(part == _ALL for part in parts) else f"({x})[{index_code(parts)}]"


@writes(Op.GATHER)
def _gather(op: Context, x: Tensor, axis: int, indices: Tensor, broadcasts: bool) -> str:
    if indices.rank != x.rank:
        raise NoRule("by indices of another rank")
    source = x if broadcasts else _cut_to(x, indices, axis)
    return f"ops.take_along_axis({source}, {indices}, axis={axis})"


@writes(Op.SCATTER)
def _scatter(op: Context, x: Tensor, axis: int, indices: Tensor, values: Any, adds: bool) -> str:
    if indices.rank != x.rank or _cut_to(x, indices, axis) != x.code:
        raise NoRule("by an index that is smaller along another axis")
    given = _cut_to(values, indices) if isinstance(values, Tensor) and values.rank else values
    return f"scattered({x}, {indices}, {given}, {axis}{', add=True' if adds else ''})"
