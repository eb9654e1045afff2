"""New tensors, and casts."""

from typing import Any

from layerparity.translation.writers.operands import is_just, sequence
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules.table import Context, writes
from parity_core.vocabulary import Op


@writes(Op.FULL)
def _full(op: Context, shape: list[Any], value: Any) -> str:
    if is_just(value, 0) or is_just(value, 1):
        return op.made("ones" if value else "zeros", *shape or ["()"])
    if isinstance(value, Tensor):
        return f"({value}).expand({sequence(shape)})"
    return op.made("full", sequence(shape), value, usual="")


@writes(Op.FULL_LIKE)
def _full_like(op: Context, x: Tensor, value: Any) -> str:
    """The importer gives only zeros and ones."""
    return f"torch.{'ones' if value else 'zeros'}_like({x})"


@writes(Op.CONSTANT)
def _constant(op: Context, data: Any) -> str:
    def nested(item: Any) -> str:
        return f"[{', '.join(map(nested, item))}]" if isinstance(item, list) else f"{item}"

    if not isinstance(data, list):  # Unlike `torch.tensor`, this takes a size that is free.
        return op.made("full", "()", data, usual="")
    return op.made("tensor", nested(data), usual="")


@writes(Op.ARANGE)
def _arange(op: Context, start: Any, stop: Any, step: Any) -> str:
    given = [start, stop, step]
    if is_just(step, 1):
        given = [stop] if is_just(start, 0) else [start, stop]
    return op.made("arange", *given, usual="int64")


@writes(Op.UNIFORM, Op.NORMAL)
def _drawn(op: Context, shape: list[Any]) -> str:
    return op.made("rand" if op.op is Op.UNIFORM else "randn", *shape or ["()"])


@writes(Op.CAST)
def _cast(op: Context, x: Tensor) -> str:
    return x.as_type(op.dtype).code
