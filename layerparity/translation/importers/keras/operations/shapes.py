"""Sizes, new tensors, and moving, joining and padding."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from layerparity.translation.importers.keras.calls import Call, NotDescribed
from layerparity.translation.importers.keras.numbers import in_an_array
from layerparity.translation.importers.keras.operations.table import reads
from layerparity.translation.ir.program import Value, number_in
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.vocabulary import Op


def _sizes(call: Call, given: Any) -> list[Any]:
    if not isinstance(x := given.meaning, Value):
        return list(x.shape)
    return [call.steps.size(x, axis) for axis in range(x.rank)]


def _as_meaning(numbers: list[Any], shape: Any, dtype: str) -> Any:
    is_free = any(isinstance(each, Value) for each in numbers)
    return in_an_array(numbers, shape) if is_free else np.array(numbers, dtype).reshape(shape)


@reads("Shape", "ShapeN", "VariableShape")
def _shape(call: Call, *given: Any, **_: Any) -> list[Any]:
    pairs = zip(given, call.results, strict=True)
    return [_as_meaning(_sizes(call, x), result.shape, result.dtype) for x, result in pairs]


@reads("Size")
def _count(call: Call, x: Any, **_: Any) -> list[Any]:
    count = reduce(partial(call.steps.arithmetic, "*"), _sizes(call, x), 1)
    return [_as_meaning([count], (), call.result.dtype)]


@reads("Rank")
def _rank(call: Call, x: Any, **_: Any) -> list[Any]:
    return [np.array(len(x.meaning.shape), np.int32)]


@reads("BroadcastArgs")
def _shape_of_both(call: Call, *shapes: Any, **_: Any) -> list[Any]:
    (rank,) = call.result.shape or ()
    padded = ([*[1] * rank, *call.numbers(each)][-rank:] for each in shapes)
    sizes = [call.steps.arithmetic("max", *each) for each in zip(*padded, strict=True)]
    return [_as_meaning(sizes, (rank,), call.result.dtype)]


@reads("Fill")
def _full(call: Call, shape: Any, value: Any, **_: Any) -> Value:
    filler = (
        call.constant(value)
        if isinstance(value.meaning, np.ndarray) and value.value is None
        else call.operand(value)
    )
    return call.gives(Op.FULL, shape=call.numbers(shape), value=filler)


@reads("ZerosLike", "OnesLike")
def _full_like(call: Call, x: Any, **_: Any) -> Value:
    return call.gives(Op.FULL_LIKE, x=call.tensor(x), value=int(call.steps.spelling == "OnesLike"))


@reads("Range")
def _range(call: Call, start: Any, stop: Any, step: Any, **_: Any) -> Value:
    start, stop, step = map(call.operand, (start, stop, step))
    return call.gives(Op.ARANGE, start=start, stop=stop, step=step)


@reads("OneHot")
def _one_hot(call: Call, ids: Any, depth: Any, on: Any, off: Any, axis: int, **_: Any) -> Value:
    """An id that is out of range gives a row of zeros, where torch's own would raise."""
    steps, result = call.steps, call.result
    axis, like = axis % result.rank, replace(result, dtype=ids.dtype.name)
    classes = steps.add(
        Op.ARANGE, rearranged(like, [axis]), start=0, stop=call.operand(depth), step=1
    )
    classes = steps.unsqueezed(classes, range(1, result.rank - axis))
    given = steps.unsqueezed(call.tensor(ids), [axis])
    is_on = steps.add(Op.EQUAL, replace(result, dtype="bool"), x=given, y=classes)
    if (on := call.operand(on), off := call.operand(off)) == (1, 0):
        return call.gives(Op.CAST, x=is_on)
    return call.gives(Op.WHERE, condition=is_on, x=on, y=off)


@reads("Transpose")
def _transpose(call: Call, x: Any, order: Any, **_: Any) -> Value:
    return call.steps.permuted(call.tensor(x), call.axes(order, call.result.rank))


@reads("ExpandDims")
def _unsqueeze(call: Call, x: Any, axis: Any, **_: Any) -> Value:
    return call.steps.unsqueezed(call.tensor(x), call.axes(axis, call.result.rank))


@reads("Squeeze")
def _squeeze(call: Call, given: Any, squeeze_dims: list[int], **_: Any) -> Value:
    x = call.tensor(given)
    if not squeeze_dims and x.free:
        raise NotDescribed("with no axis, which drops a batch or a time of 1 too")
    axes = squeeze_dims or [axis for axis, size in enumerate(x.shape or ()) if size == 1]
    return call.gives(Op.SQUEEZE, x=x, axes=sorted(axis % x.rank for axis in axes))


@reads("Reshape")
def _reshape(call: Call, given: Any, shape: Any, **_: Any) -> Value:
    x, sizes = call.tensor(given), call.numbers(shape)
    if not (x.free or call.result.free) and x.shape == call.result.shape:
        return x
    return call.gives(Op.RESHAPE, x=x, shape=sizes)


@reads("BroadcastTo")
def _broadcast(call: Call, x: Any, shape: Any, **_: Any) -> Value:
    return call.gives(Op.BROADCAST, x=call.tensor(x), shape=call.numbers(shape))


@reads("Tile")
def _tile(call: Call, x: Any, counts: Any, **_: Any) -> Value:
    return call.gives(Op.TILE, x=call.tensor(x), counts=call.numbers(counts))


@reads("ConcatV2")
def _concat(call: Call, *given: Any, **_: Any) -> Value:
    (axis,) = call.axes(given[-1], call.result.rank)
    return call.gives(Op.CONCAT, tensors=list(map(call.tensor, given[:-1])), axis=axis)


@reads("Pack")
def _stack(call: Call, *given: Any, axis: int, **_: Any) -> Value:
    return call.gives(Op.STACK, tensors=list(map(call.tensor, given)), axis=axis % call.result.rank)


@reads("Roll")
def _roll(call: Call, x: Any, shifts: Any, axes: Any, **_: Any) -> Value:
    along = call.axes(axes, call.result.rank)
    return call.gives(Op.ROLL, x=call.tensor(x), axes=along, shifts=call.numbers(shifts))


@reads("MatrixBandPart")
def _band(call: Call, given: Any, lower: Any, upper: Any, **_: Any) -> Value:
    """A negative count keeps that whole triangle."""
    x, below, above = call.tensor(given), call.operand(lower), call.operand(upper)
    if number_in(below) >= 0:
        x = call.gives(
            Op.TRIANGLE, x=x, diagonal=call.steps.arithmetic("neg", below), is_upper=True
        )
    return (
        call.gives(Op.TRIANGLE, x=x, diagonal=above, is_upper=False) if number_in(above) >= 0 else x
    )


@reads("Pad", "PadV2", "MirrorPad")
def _pad(
    call: Call, x: Any, paddings: Any, value: Any = None, mode: str = "constant", **_: Any
) -> Value:
    flat, filler = call.numbers(paddings), 0 if value is None else call.constant(value)
    widths = list(zip(flat[::2], flat[1::2], strict=True))
    return call.gives(Op.PAD, x=call.tensor(x), widths=widths, mode=mode.lower(), value=filler)


@reads("DepthToSpace", "SpaceToDepth")
def _between_depth_and_space(
    call: Call, given: Any, block_size: int, data_format: str, **_: Any
) -> Value:
    """Both split the axes into six, and swap the middle two."""
    if data_format != "NHWC":
        raise NotDescribed(f"in {data_format}")
    steps, x = call.steps, call.tensor(given)
    batch, height, width, _depth = (steps.size(x, axis) for axis in range(4))
    if steps.spelling == "DepthToSpace":
        cells, symbol = [batch, height, width, block_size, block_size, -1], "*"
    else:
        rows, columns = (steps.arithmetic("//", size, block_size) for size in (height, width))
        cells, symbol = [batch, rows, block_size, columns, block_size, -1], "//"
    free = frozenset(axis for axis, size in enumerate(cells) if isinstance(size, Value))
    like = replace(
        x, shape=np.empty(x.shape or (), bool).reshape([*map(number_in, cells)]).shape, free=free
    )
    swapped = steps.permuted(steps.add(Op.RESHAPE, like, x=x, shape=cells), [0, 1, 3, 2, 4, 5])
    window = [steps.arithmetic(symbol, size, block_size) for size in (height, width)]
    return call.gives(Op.RESHAPE, x=swapped, shape=[batch, *window, -1])
