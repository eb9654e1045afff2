"""Picking parts of a tensor, and writing to them."""

from functools import partial, reduce
from typing import Any

from layerparity.translation.importers.keras.calls import Call
from layerparity.translation.importers.keras.operations.table import reads
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.ir.program import Value, number_in
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.vocabulary import Op

_ALL = slice(None)


def _positions(call: Call, given: Any) -> list[Any]:
    """As numbers. A single one may be a tensor's value."""
    x = given.meaning
    if isinstance(x, Value) and x.array is None and x.shape == (1,):
        return [call.steps.indexed(x, rearranged(x, []), 0, 0)]
    return call.numbers(given)


@reads("StridedSlice")
def _strided_slice(call: Call, given: Any, *bounds: Any, **masks: Any) -> Value:
    """Each mask has one bit for each part of the index."""
    x, indices = call.tensor(given), list[Any]()
    for place, (start, stop, step) in enumerate(
        zip(*(_positions(call, each) for each in bounds), strict=True)
    ):
        has = {name for name, mask in masks.items() if name.endswith("_mask") and mask >> place & 1}
        if "ellipsis_mask" in has:
            indices.append(...)
        elif "new_axis_mask" in has:
            indices.append(None)
        elif "shrink_axis_mask" in has:
            indices.append(start)
        else:
            is_from_the_start = "begin_mask" in has or (start == 0 and number_in(step) > 0)
            start, stop = None if is_from_the_start else start, None if "end_mask" in has else stop
            indices.append(slice(start, stop, None if step == 1 else step))
    rest = [_ALL] * (x.rank - sum(each is not None and each is not ... for each in indices))
    place = next((place for place, each in enumerate(indices) if each is ...), len(indices))
    return call.gives(Op.INDEX, x=x, indices=[*indices[:place], *rest, *indices[place + 1 :]])


@reads("Slice")
def _slice(call: Call, x: Any, starts: Any, sizes: Any, **_: Any) -> Value:
    indices = [
        slice(start or None, None if size == -1 else call.steps.arithmetic("+", start, size))
        for start, size in zip(call.numbers(starts), call.numbers(sizes), strict=True)
    ]
    return call.gives(Op.INDEX, x=call.tensor(x), indices=indices)


@reads("ReverseV2")
def _reverse(call: Call, x: Any, axes: Any, **_: Any) -> Value:
    rank = call.result.rank
    indices = [slice(None, None, -1) if a in call.axes(axes, rank) else _ALL for a in range(rank)]
    return call.gives(Op.INDEX, x=call.tensor(x), indices=indices)


@reads("Split")
def _chunk(call: Call, along: Any, x: Any, num_split: int, **_: Any) -> list[Value]:
    (axis,) = call.axes(along, call.result.rank)
    return call.gives_all(Op.CHUNK, x=call.tensor(x), axis=axis, count=num_split)


@reads("SplitV")
def _split(call: Call, given: Any, parts: Any, along: Any, **_: Any) -> list[Value]:
    x, sizes, (axis,) = call.tensor(given), call.numbers(parts), call.axes(along, call.result.rank)
    if -1 in sizes[:-1]:
        others = [size for size in sizes if size != -1]
        rest = reduce(partial(call.steps.arithmetic, "-"), others, call.steps.size(x, axis))
        sizes[sizes.index(-1)] = rest
    return call.gives_all(Op.SPLIT, x=x, axis=axis, sizes=sizes)


@reads("Unpack")
def _unbind(call: Call, given: Any, axis: int, **_: Any) -> list[Value]:
    x = call.tensor(given)
    return call.gives_all(Op.UNBIND, x=x, axis=axis % x.rank)


@reads("GatherV2", "ResourceGather")
def gather(
    call: Call, given: Any, ids: Any, along: Any = None, batch_dims: int = 0, **_: Any
) -> Value:
    x, index = call.tensor(given), call.operand(ids)
    (axis,) = [batch_dims] if along is None else call.axes(along, x.rank)
    if batch_dims:
        return _gathered_by_item(
            call, x, call.tensor(ids), axis, batch_dims % len(ids.shape) or batch_dims
        )
    is_a_table = x.step is not None and x.step.op is Op.STORED and x.has_gradient
    if (
        is_a_table
        and (x.rank, axis) == (2, 0)
        and call.result.rank > 1
        and call.steps.spelling != "take"
    ):
        return call.gives(Op.EMBEDDING, x=index, table=x, padding_id=None)
    return call.steps.indexed(x, call.result, axis, index)


def _gathered_by_item(call: Call, x: Value, ids: Value, axis: int, shared: int) -> Value:
    """The first `shared` axes are those of the ids too."""
    steps, own = call.steps, [call.steps.size(ids, each) for each in range(shared, ids.rank)]
    flat = steps.flattened(ids, shared, ids.rank) if own else steps.unsqueezed(ids, [shared])
    flat = steps.unsqueezed(flat, [*range(shared, axis), *range(axis + 1, x.rank)])
    like = resized(x, axis, (flat.shape or ())[axis], axis in flat.free)
    picked = steps.add(Op.GATHER, like, x=x, axis=axis, indices=flat, broadcasts=True)
    if not own:
        return call.gives(Op.SQUEEZE, x=picked, axes=[axis])
    return picked if len(own) == 1 else call.gives(Op.UNFLATTEN, x=picked, axis=axis, sizes=own)


def _one_for_each_axis(call: Call, given: Any) -> list[Value]:
    """The last axis of these indices runs over the first axes of a tensor."""
    ids = call.tensor(given)
    like, last = rearranged(ids, range(ids.rank - 1)), ids.rank - 1
    return [call.steps.indexed(ids, like, last, axis) for axis in range((ids.shape or ())[last])]


@reads("GatherNd")
def _gather_nd(call: Call, given: Any, ids: Any, **_: Any) -> Value:
    x, indices = call.tensor(given), _one_for_each_axis(call, ids)
    return call.gives(Op.INDEX, x=x, indices=[*indices, *[_ALL] * (x.rank - len(indices))])


@reads("TensorScatterUpdate")
def _assign(call: Call, x: Any, ids: Any, values: Any, **_: Any) -> Value:
    indices = _one_for_each_axis(call, ids)
    return call.gives(Op.ASSIGN, x=call.tensor(x), indices=indices, value=call.tensor(values))


@reads("TensorScatterAdd")
def _scatter_add(call: Call, x: Any, ids: Any, values: Any, **_: Any) -> Value:
    indices = _one_for_each_axis(call, ids)
    return call.gives(Op.ADD_AT, x=call.tensor(x), indices=indices, values=call.tensor(values))


@reads("ScatterNd")
def _scatter(call: Call, ids: Any, values: Any, shape: Any, **_: Any) -> Value:
    zeros, indices = (
        call.gives(Op.FULL, shape=call.numbers(shape), value=0),
        _one_for_each_axis(call, ids),
    )
    return call.gives(Op.ADD_AT, x=zeros, indices=indices, values=call.tensor(values))
