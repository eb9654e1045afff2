"""Making, casting, picking and moving values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from layerparity.translation.writing.operands import (
    Laid,
    NoRule,
    Number,
    Tensor,
    aligned,
    listed,
    number,
    sequence,
)
from layerparity.translation.writing.rules.arithmetic import masked_fill
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation

_ALL = slice(None)


def _typed(op: Context) -> str:
    return "" if op.dtype == "float32" else f", dtype={op.dtype!r}"


def _filled(op: Context, shape: str, value: Any) -> str:
    if isinstance(value, Tensor) or getattr(value, "is_free", False):
        return f"ops.ones({shape}{_typed(op)}) * ops.cast({value}, {op.dtype!r})"
    if value in (0, 1):
        return f"ops.{'ones' if value else 'zeros'}({shape}{_typed(op)})"
    return f"ops.full({shape}, {value}, dtype={op.dtype!r})"


def _new(value: int, skipped: int, op: Context, *sizes: Any, size: Any = None, **_: Any) -> str:
    return _filled(op, sequence(listed(sizes[skipped:]) if size is None else size), value)


def _like(value: Any, op: Context, x: Tensor, fill_value: Any = None, **_: Any) -> Laid:
    return x.then(_filled(op, f"ops.shape({x.code})", value if fill_value is None else fill_value))


for _name, _value in (("zeros", 0), ("empty", 0), ("ones", 1)):
    OPERATIONS[_name], OPERATIONS[f"new_{_name}"] = (partial(_new, _value, n) for n in (0, 1))
    OPERATIONS[f"{_name}_like"] = partial(_like, _value)
OPERATIONS.update(dict.fromkeys(("full_like", "fill", "zero"), partial(_like, 0)))


@operation("full")
def _full(op: Context, size: Sequence[Any], fill_value: Any, **_: Any) -> str:
    return _filled(op, sequence(size), fill_value)


@operation("new_full")
def _new_full(op: Context, x: Tensor, size: Sequence[Any], fill_value: Any, **_: Any) -> str:
    return _full(op, size, fill_value)


@operation("tensor as_tensor scalar_tensor new_tensor")
def _tensor(op: Context, *given: Any, **_: Any) -> Any:
    def nested(data: Any) -> str:
        if isinstance(data, list | tuple):
            return f"[{', '.join(map(nested, data))}]"
        return data.as_type(op.dtype) if isinstance(data, Number) else f"{data}"

    if isinstance(data := given[-1], Tensor):
        return data.as_type(op.dtype)
    return (
        f"ops.convert_to_tensor({nested(data.tolist() if hasattr(data, 'tolist') else data)}, "
        f"{op.dtype!r})"
    )


@operation("arange")
def _arange(op: Context, *ends: Any, **named: Any) -> str:
    given = [*ends, *(named[name] for name in ("start", "end", "step") if name in named)]
    is_whole = all(isinstance(n, int) or getattr(n, "dtype", "") == "int32" for n in given)
    dtype = "int32" if is_whole else "float32"
    code = f"ops.arange({', '.join(f'{n.as_type(dtype)}' for n in given)})"
    return code if dtype == op.dtype else f"ops.cast({code}, {op.dtype!r})"


@operation("linspace")
def _linspace(op: Context, start: Any, end: Any, steps: Any, **_: Any) -> str:
    first, last, count = (each.as_type("float32") for each in (start, end, steps))
    step = f"(({last}) - ({first})) / ops.maximum({count} - 1.0, 1.0)"
    return f"ops.cast(ops.arange({steps}), 'float32') * ({step}) + {first}"


@operation("eye")
def _eye(op: Context, n: Any, m: Any = None, **_: Any) -> str:
    rows = f"ops.expand_dims(ops.arange({n}), 1)"
    return f"ops.cast({rows} == ops.arange({n if m is None else m}), {op.dtype!r})"


@operation("meshgrid")
def _meshgrid(op: Context, *vectors: Any, indexing: str | None = None) -> list[str]:
    given = ", ".join(f"{x}" for x in listed(vectors))
    return op.variables(
        f"ops.meshgrid({given}, indexing={indexing or 'ij'!r})", *["grid"] * len(op.results)
    )


@operation("one_hot")
def _one_hot(op: Context, x: Tensor, num_classes: Any) -> str:
    return f"ops.cast(ops.expand_dims({x}, -1) == ops.arange({num_classes}), 'int32')"


@operation("to type type_as float double long int bool clone contiguous")
def _cast(op: Context, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x.as_type(op.dtype)


@operation("item")
def _item(op: Context, x: Tensor) -> str:
    return f"ops.reshape({x.code}, ())" if x.order else x.code


@operation("permute")
def _permute(op: Context, x: Tensor, *order: Any, dims: Any = None) -> Tensor:
    sources = [dim % x.rank for dim in dims or listed(order)]
    return replace(x, order=tuple(map(sources.index, x.order)))


@operation("transpose swapaxes t T mT")
def _transpose(op: Context, x: Tensor, dim0: int = -2, dim1: int = -1) -> Tensor:
    order = list(range(x.rank))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(op, x, order)


@operation("movedim")
def _movedim(op: Context, x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return _permute(op, x, order)


@operation("unsqueeze")
def _unsqueeze(op: Context, x: Tensor, dim: int) -> Tensor:
    new = dim % (x.rank + 1)
    value = replace(x.value, shape=(*x.shape[:new], 1, *x.shape[new:]))
    return replace(x, order=tuple(axis + (axis >= new) for axis in x.order), value=value)


@operation("squeeze")
def _squeeze(op: Context, x: Tensor, dim: Any = None) -> Laid:
    dims = range(x.rank) if dim is None else [each % x.rank for each in listed([dim])]
    if x.value.free.intersection(dims):
        raise NoRule("of an axis whose size varies; name the axes that are always 1")
    ones = [axis for axis in dims if x.shape[axis] == 1]
    axes = tuple(x.order.index(axis) for axis in ones if axis in x.order)
    code = f"ops.squeeze({x.code}, {axes if len(axes) > 1 else axes[0]})" if axes else x.code
    return x.without(code, ones)


@operation("view reshape")
def _reshape(op: Context, x: Tensor, *sizes: Any, shape: Any = None, size: Any = None) -> str:
    given, result = list(shape or size or listed(sizes)), op.results[0]
    if given == [result.dtype]:
        raise NoRule("as another type")
    # TensorFlow could not work out a -1 beside sizes that it does not know.
    if -1 in given and result.free and (axis := given.index(-1)) not in result.free:
        given[axis] = number((result.shape or ())[axis])
    return f"ops.reshape({x}, {sequence(given)})"


@operation("view_as reshape_as")
def _reshape_as(op: Context, x: Tensor, other: Tensor) -> str:
    return f"ops.reshape({x}, {other.sizes()})"


@operation("flatten")
def _flatten(op: Context, x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Laid:
    merged, x = tuple(range(start_dim % x.rank, end_dim % x.rank + 1)), x.whole()
    if x.order[x.order.index(merged[0]) :][: len(merged)] != merged:
        x = x.in_order(range(x.rank))
    start = x.order.index(merged[0])
    stop = f", {start + len(merged)}" * (start + len(merged) < x.rank)
    return x.without(f"flatten({x.code}, {start}{stop})", merged[1:])


@operation("unflatten")
def _unflatten(op: Context, x: Tensor, dim: int, sizes: Sequence[Any]) -> str:
    kept = [x.size(axis) for axis in range(x.rank)]
    return _reshape(op, x, [*kept[: dim % x.rank], *sizes, *kept[dim % x.rank + 1 :]])


@operation("expand broadcast_to")
def _expand(op: Context, x: Tensor, *sizes: Any, size: Any = None) -> str:
    given = list(size or listed(sizes))
    shape = [x.size(axis - len(given)) if n == -1 else n for axis, n in enumerate(given)]
    return f"ops.broadcast_to({x.laid(range(x.rank), may_broadcast=True)}, {sequence(shape)})"


@operation("expand_as")
def _expand_as(op: Context, x: Tensor, other: Tensor) -> Laid:
    other = replace(other.whole(), age=-1)
    (code, _), order = aligned([x, other], [x.dtype, other.dtype])
    return Laid(f"ops.broadcast_to({code}, ops.shape({other.laid(order)}))", order)


@operation("repeat tile")
def _repeat(op: Context, x: Tensor, *counts: Any) -> str:
    given = [*[1] * (x.rank - len(listed(counts))), *listed(counts)]
    while x.rank < len(given):
        x = _unsqueeze(op, x, 0)
    return f"tile({x}, {sequence(given)})"


@operation("repeat_interleave")
def _repeat_interleave(
    op: Context, x: Tensor, repeats: Any, dim: int, output_size: Any = None
) -> Laid:
    if isinstance(repeats, Tensor):
        raise NoRule("by a tensor of counts")
    x = x.whole()
    places = f"ops.arange({x.size(dim)} * {repeats}) // {repeats}"
    return x.then(f"ops.take({x.code}, {places}, axis={x.axis(dim)})")


@operation("cat concat concatenate")
def _cat(op: Context, tensors: Sequence[Tensor], dim: int = 0) -> Laid:
    tensors = [x for x in tensors if x.shape != (0,)]  # torch lets that stand for nothing.
    first = max(tensors, key=lambda x: len(x.order)).whole()
    parts = [x.as_type(op.dtype).laid(first.order) for x in tensors]
    code = f"ops.concatenate([{', '.join(parts)}], axis={first.axis(dim)})"
    return first.then(code if len(parts) > 1 else parts[0])


@operation("stack")
def _stack(op: Context, tensors: Sequence[Tensor], dim: int = 0) -> str:
    return f"ops.stack([{', '.join(f'{x.as_type(op.dtype)}' for x in tensors)}], axis={int(dim)})"


@operation("chunk")
def _chunk(op: Context, x: Tensor, chunks: Any, dim: int = 0) -> list[Laid]:
    if x.shape[dim] % chunks or dim % x.rank in x.value.free:
        return _split(op, x, f"(({x.size(dim)} + {chunks} - 1) // {chunks})", dim)
    x = x.whole()
    code = f"ops.split({x.code}, {int(chunks)}, axis={x.axis(dim)})"
    return [x.then(part) for part in op.variables(code, *["part"] * chunks)]


@operation("split")
def _split(op: Context, x: Tensor, sizes: Any, dim: int = 0) -> list[Laid]:
    count = len(op.results)
    if isinstance(sizes, list | tuple):
        ends = list(accumulate((f"{size}" for size in sizes), lambda a, b: f"{a} + {b}"))
    else:
        ends = [f"{index} * " * (index > 1) + f"{sizes}" for index in range(1, count + 1)]
    bounds = [None, *ends[:-1], None]
    return [_along(op, x, dim, slice(*bounds[index : index + 2])) for index in range(count)]


@operation("unbind")
def _unbind(op: Context, x: Tensor, dim: int = 0) -> list[Laid]:
    return [_along(op, x, dim, index) for index in range(len(op.results))]


@operation("narrow")
def _narrow(op: Context, x: Tensor, dim: int, start: Any, length: Any) -> Laid:
    return _along(op, x, dim, slice(start, f"{start} + {length}"))


@operation("select index_select")
def _along(op: Context, x: Tensor, dim: int, index: Any) -> Laid:
    return _getitem(op, x, (*[_ALL] * (dim % x.rank), index))


def _index(parts: Sequence[Any]) -> str:
    def written(part: Any) -> str:
        if not isinstance(part, slice):
            return f"{part}"
        ends = ("" if end is None else f"{end}" for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    while len(parts) > 1 and parts[-1] == _ALL:
        parts = parts[:-1]
    return ", ".join(map(written, parts))


def _spelled_out(x: Tensor, index: Any) -> list[Any]:
    parts = list(index) if isinstance(index, tuple) else [index]
    parts += [...] * all(part is not ... for part in parts)
    rest = x.rank - sum(part is not None and part is not ... for part in parts)
    return [each for part in parts for each in ([_ALL] * rest if part is ... else [part])]


def _is_gathering(part: Any) -> bool:
    return isinstance(part, list) or (isinstance(part, Tensor) and part.rank > 0)


@operation("getitem")
def _getitem(op: Context, x: Tensor, index: Any) -> Laid:
    """LiteRT cannot add an axis in a slice, so new axes stay pending."""
    parts = _spelled_out(x, index)
    if any(isinstance(part, Tensor) and part.dtype == "bool" for part in parts):
        raise NoRule("by a mask, whose result has no known size; use torch.where")
    own = [part for part in parts if part is not None]
    x = x.whole() if any(own[axis] != _ALL for axis in range(x.rank) if axis not in x.order) else x
    plain = [_ALL if _is_gathering(own[axis]) else own[axis] for axis in x.order]
    code = x.code if all(part == _ALL for part in plain) else f"({x.code})[{_index(plain)}]"
    kept = [
        part for part in parts if part is None or isinstance(part, slice) or _is_gathering(part)
    ]
    sources = [
        axis for axis, part in enumerate(own) if isinstance(part, slice) or _is_gathering(part)
    ]
    places = dict(zip(sources, (i for i, part in enumerate(kept) if part is not None), strict=True))
    order = tuple(places[axis] for axis in x.order if axis in places)
    axes = [axis for axis, part in enumerate(kept) if _is_gathering(part)]
    if not axes:
        return replace(x, code=code, order=order)
    picked = replace(x, code=code, order=order, value=replace(x.value, shape=(2,) * len(kept)))
    return _gathered(picked, axes, [kept[axis] for axis in axes])


@operation("index")
def _index_by_tensors(op: Context, x: Tensor, indices: Sequence[Any]) -> Laid:
    return _getitem(op, x, tuple(_ALL if each is None else each for each in indices))


def _gathered(x: Tensor, axes: list[int], indices: list[Any]) -> Laid:
    if len(axes) == 1 and isinstance(index := indices[0], list):
        return x.then(f"ops.take({x.code}, {list(map(int, index))}, axis={x.order.index(axes[0])})")
    if axes != list(range(axes[0], axes[-1] + 1)) or any(isinstance(i, list) for i in indices):
        raise NoRule("by several indices that are not side by side")
    rank = max(index.rank for index in indices)
    codes = [f"{indices[0]}"]
    for axis, index in zip(axes[1:], indices[1:], strict=True):
        codes = [f"({codes[0]}) * {x.size(axis)} + {index} % {x.size(axis)}"]
    source = f"flatten({x}, {axes[0]}, {axes[-1] + 1})" if len(axes) > 1 else f"{x}"
    code = f"ops.take({source}, {codes[0]}, axis={axes[0]})"
    return Laid(code, tuple(range(x.rank - len(axes) + rank)))


@operation("setitem")
def _setitem(op: Context, x: Tensor, index: Any, value: Any) -> Any:
    if isinstance(index, Tensor) and index.dtype == "bool" and getattr(value, "rank", 0) < 2:
        if getattr(value, "rank", 0) > x.rank - index.rank:
            raise NoRule("by a mask, from as many values; use torch.where")
        while index.rank < x.rank:
            index = _unsqueeze(op, index, -1)
        return masked_fill(op, x, index, value)
    parts = _spelled_out(x, index)
    if any(part is None or _is_gathering(part) for part in parts):
        raise NoRule("by a tensor of indices")
    return f"assigned({x}, np.s_[{_index(parts)}], {value})"


@operation("copy")
def _copy(op: Context, x: Tensor, source: Tensor, non_blocking: bool = False) -> Laid:
    return _expand_as(op, source.as_type(op.dtype), x)


@operation("gather")
def _gather(op: Context, x: Tensor, dim: int, index: Tensor) -> str:
    return f"ops.take_along_axis({x}, {index}, axis={dim % x.rank})"


@operation("flip")
def _flip(op: Context, x: Tensor, *given: Any, dims: Any = None) -> Laid:
    axes = {dim % x.rank for dim in listed(given if dims is None else [dims])}
    return _getitem(
        op, x, tuple(slice(None, None, -1) if a in axes else _ALL for a in range(x.rank))
    )


@operation("roll")
def _roll(op: Context, x: Tensor, shifts: Any, dims: Any) -> Laid:
    x = x.whole()
    code = x.code
    for shift, dim in zip(listed([shifts]), listed([dims]), strict=True):
        places = f"(ops.arange({x.size(dim)}) - {shift}) % {x.size(dim)}"
        code = f"ops.take({code}, {places}, axis={x.axis(dim)})"
    return x.then(code)


def _triangle(is_upper: bool, op: Context, x: Tensor, diagonal: Any = 0) -> str:
    zero = "False" if op.dtype == "bool" else "0"
    if is_upper:
        return f"ops.where(triangle({x}, {diagonal} - 1), {zero}, {x})"
    return f"ops.where(triangle({x}, {diagonal}), {x}, {zero})"


OPERATIONS.update(tril=partial(_triangle, False), triu=partial(_triangle, True))


@operation("unfold")
def _unfold(op: Context, x: Tensor, dimension: int, size: Any, step: Any) -> Laid:
    axis = dimension % x.rank
    order = (*range(axis + 1), x.rank, *range(axis + 1, x.rank))
    return Laid(f"windows({x}, {size}, {step}, {axis})", order)


@operation("pad")
def pad(
    op: Context, x: Tensor, pad: Sequence[Any], mode: str = "constant", value: Any = None
) -> Laid:
    x = x.whole()
    widths = {x.rank - 1 - i // 2: (pad[i], pad[i + 1]) for i in range(0, len(pad), 2)}
    code = x.code
    if mode in ("replicate", "circular"):
        for axis, (left, right) in widths.items():
            places, size = f"ops.arange(-{left}, {x.size(axis)} + {right})", x.size(axis)
            places = (
                f"{places} % {size}" if mode == "circular" else f"ops.clip({places}, 0, {size} - 1)"
            )
            code = f"ops.take({code}, {places}, axis={x.axis(axis)})"
        return x.then(code)
    ends = [widths.get(axis, (0, 0)) for axis in x.order]
    if any(n < 0 for n in pad):
        cuts = [slice(f"-{a}" if a < 0 else None, b if b < 0 else None) for a, b in ends]
        code, ends = (
            f"({code})[{_index(cuts)}]",
            [(a if a >= 0 else 0, b if b >= 0 else 0) for a, b in ends],
        )
    how = ", mode='reflect'" if mode == "reflect" else f", constant_values={value}" * bool(value)
    return x.then(f"ops.pad({code}, [{', '.join(map(sequence, ends))}]{how})")
