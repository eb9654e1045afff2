"""Moving, reshaping, joining, padding and picking."""

from collections.abc import Sequence
from typing import Any

from layerparity.translation.writers.operands import index_code, is_just, one_or_several, sequence
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules.table import Context, writes
from layerparity.translation.writers.table import call
from parity_core.vocabulary import Op

Widths = Sequence[Sequence[Any]]
_ALL = slice(None)


@writes(Op.PERMUTE)
def _permute(op: Context, x: Tensor, order: list[int]) -> Tensor:
    return x.rearranged(order)


@writes(Op.UNSQUEEZE)
def _unsqueeze(op: Context, x: Tensor, axes: list[int]) -> Tensor:
    return x.with_new_axes(axes)


@writes(Op.SQUEEZE)
def _squeeze(op: Context, x: Tensor, axes: list[int]) -> str:
    return f"({x}).squeeze({one_or_several(axes)})" if axes else x.code


@writes(Op.RESHAPE, Op.BROADCAST, Op.TILE)
def _with_sizes(op: Context, x: Tensor, shape: Any = None, counts: Any = None) -> str:
    method = {Op.RESHAPE: "reshape", Op.BROADCAST: "expand", Op.TILE: "repeat"}[op.op]
    return call(f"({x}).{method}", *shape or counts or ["()"])


@writes(Op.FLATTEN)
def _flatten(op: Context, x: Tensor, axes: list[int]) -> str:
    return call(f"({x}).flatten", axes[0], *[axes[-1]] * (axes[-1] < x.rank - 1))


@writes(Op.UNFLATTEN)
def _unflatten(op: Context, x: Tensor, axis: int, sizes: list[Any]) -> str:
    return f"({x}).unflatten({x.axis(axis)}, {sequence(sizes)})"


@writes(Op.CONCAT, Op.STACK)
def _joined(op: Context, tensors: list[Tensor], axis: int) -> str:
    parts = ", ".join(x.code for x in tensors)
    if op.op is Op.STACK:
        return f"torch.stack([{parts}], dim={-1 if axis == tensors[0].rank > 0 else axis})"
    return f"torch.cat([{parts}], dim={tensors[0].axis(axis)})" if tensors[1:] else parts


@writes(Op.ROLL)
def _roll(op: Context, x: Tensor, axes: list[int], shifts: list[Any]) -> str:
    return f"({x}).roll({one_or_several(shifts)}, dims={one_or_several(axes)})"


@writes(Op.TRIANGLE)
def _triangle(op: Context, x: Tensor, diagonal: Any, is_upper: bool) -> str:
    return f"({x}).{'triu' if is_upper else 'tril'}({'' if is_just(diagonal, 0) else diagonal})"


@writes(Op.WINDOWS)
def _windows(op: Context, x: Tensor, axis: int, size: Any, step: Any) -> str:
    """The layout holds the window's own axis right after `axis`."""
    code = f"({x}).unfold({axis}, {size}, {step})"
    return code if axis == x.rank - 1 else f"{code}.movedim(-1, {axis + 1})"


@writes(Op.PAD)
def _pad(op: Context, x: Tensor, widths: Widths, mode: str, value: Any) -> str:
    padded = [a for a, ends in enumerate(widths) if not all(is_just(n, 0) for n in ends)]
    if not padded:
        return x.code
    if mode == "constant":
        from_the_last = [width for ends in reversed(widths[padded[0] :]) for width in ends]
        return call("F.pad", x, sequence(from_the_last), value=None if is_just(value, 0) else value)
    code, repeats_edge = x.code, mode == "symmetric" or None
    for axis in padded:
        code = call("mirrored", code, axis, *widths[axis], repeats_edge=repeats_edge)
    return code


@writes(Op.SLICE)
def _slice(op: Context, x: Tensor, indices: list[Any]) -> str:
    """torch has no negative steps, so such an axis is flipped and then counted from its end."""
    code, indices = x.code, list(indices)
    for axis, index in enumerate(indices):
        if isinstance(index, slice) and index.step is not None and index.step < 0:
            start, stop = (None if n is None else f"-1 - ({n})" for n in (index.start, index.stop))
            indices[axis] = slice(start, stop, None if index.step == -1 else -index.step)
            code = f"({code}).flip({x.axis(axis)})"
    if all(each == _ALL for each in indices):
        return code
    if x.rank > 2 and all(each == _ALL for each in indices[:-1]):
        return f"({code})[..., {index_code(indices[-1:])}]"
    return f"({code})[{index_code(indices)}]"


@writes(Op.CHUNK)
def _chunk(op: Context, x: Tensor, axis: int, count: Any) -> list[str]:
    if count == 1:
        return [x.code]
    return op.variables(f"({x}).chunk({int(count)}, dim={x.axis(axis)})", *["part"] * count)


@writes(Op.TAKE)
def _take(op: Context, x: Tensor, axes: list[int], indices: list[Any]) -> str:
    parts: list[Any] = [_ALL] * x.rank
    for axis, index in zip(axes, indices, strict=True):
        parts[axis] = index if isinstance(index, Tensor) else [int(each) for each in index]
    return f"({x})[{index_code(parts)}]"


@writes(Op.GATHER)
def _gather(op: Context, x: Tensor, axis: int, indices: Tensor, broadcasts: bool) -> str:
    return f"({x}).take_along_dim({indices}, dim={x.axis(axis)})"


@writes(Op.ASSIGN)
def _assign(op: Context, x: Tensor, indices: list[Any], value: Any) -> str:
    return f"assigned({x}, np.s_[{index_code(indices)}], {value})"


@writes(Op.ADD_AT)
def _scatter_add(op: Context, x: Tensor, indices: list[Tensor], values: Tensor) -> str:
    return f"({x}).index_put({sequence(indices)}, {values}, accumulate=True)"
