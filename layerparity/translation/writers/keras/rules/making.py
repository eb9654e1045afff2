"""New tensors, and casts."""

from typing import Any

from layerparity.translation.writers.keras.operands import Tensor, typed
from layerparity.translation.writers.keras.rules.table import Context, writes
from layerparity.translation.writers.operands import (
    Number,
    is_just,
    sequence,
)
from parity_core.vocabulary import Op


def _filled(op: Context, shape: str, value: Any) -> str:
    of_type = "" if op.dtype == "float32" else f", dtype={op.dtype!r}"
    if getattr(value, "is_free", False):
        return f"ops.ones({shape}{of_type}) * ops.cast({value}, {op.dtype!r})"
    if value in (0, 1):
        return f"ops.{'ones' if value else 'zeros'}({shape}{of_type})"
    return f"ops.full({shape}, {value}, dtype={op.dtype!r})"


@writes(Op.FULL)
def _full(op: Context, shape: list[Any], value: Any) -> str:
    return _filled(op, sequence(shape), value)


@writes(Op.FULL_LIKE)
def _full_like(op: Context, x: Tensor, value: Any) -> str:
    return _filled(op, f"ops.shape({x})", value)


@writes(Op.CONSTANT)
def _constant(op: Context, data: Any) -> str:
    def nested(item: Any) -> str:
        if isinstance(item, list | tuple):
            return f"[{', '.join(map(nested, item))}]"
        return typed(item, op.dtype) if isinstance(item, Number) else f"{item}"

    return f"ops.convert_to_tensor({nested(data)}, {op.dtype!r})"


@writes(Op.ARANGE)
def _arange(op: Context, start: Any, stop: Any, step: Any) -> str:
    given = [start, stop, step]
    if is_just(step, 1):
        given = [stop] if is_just(start, 0) else [start, stop]
    is_whole = all(isinstance(n, int) or getattr(n, "dtype", "") == "int32" for n in given)
    dtype = "int32" if is_whole else "float32"
    code = f"ops.arange({', '.join(typed(each, dtype) for each in given)})"
    return code if dtype == op.dtype else f"ops.cast({code}, {op.dtype!r})"


@writes(Op.LINSPACE)
def _linspace(op: Context, start: Any, stop: Any, count: Any) -> str:
    first, last, points = (typed(each, "float32") for each in (start, stop, count))
    step = f"(({last}) - ({first})) / ops.maximum({points} - 1.0, 1.0)"
    return f"ops.cast(ops.arange({count}), 'float32') * ({step}) + {first}"


@writes(Op.EYE)
def _eye(op: Context, rows: Any, columns: Any) -> str:
    is_diagonal = f"ops.expand_dims(ops.arange({rows}), 1) == ops.arange({columns})"
    return f"ops.cast({is_diagonal}, {op.dtype!r})"


@writes(Op.MESHGRID)
def _meshgrid(op: Context, vectors: list[Tensor], indexing: str) -> list[str]:
    if len(vectors) == 1:
        return [f"ops.reshape({vectors[0]}, (-1,))"]
    given = ", ".join(x.code for x in vectors)
    return op.variables(f"ops.meshgrid({given}, indexing={indexing!r})", *["grid"] * len(vectors))


@writes(Op.ONE_HOT)
def _one_hot(op: Context, x: Tensor, classes: Any) -> str:
    return f"ops.cast(ops.expand_dims({x}, -1) == ops.arange({classes}), 'int32')"


@writes(Op.UNIFORM, Op.NORMAL)
def _drawn(op: Context, shape: list[Any]) -> str:
    return f"keras.random.{op.op.name.lower()}({sequence(shape)}, seed={op.seed()})"


@writes(Op.CAST)
def _cast(op: Context, x: Tensor) -> str:
    return x.as_type(op.dtype).code


@writes(Op.ITEM)
def _item(op: Context, x: Tensor) -> str:
    return f"ops.reshape({x}, ())" if x.rank else x.code
