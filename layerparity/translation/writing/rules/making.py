"""New tensors, and casts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import (
    Laid,
    Number,
    Tensor,
    listed,
    sequence,
)
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation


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
