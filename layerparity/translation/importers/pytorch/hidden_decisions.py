"""What torch's own functions decide by a size. Each is given the tracer and torch's arguments."""

from collections.abc import Callable
from typing import Any, Protocol

from torch import Tensor

from layerparity.translation.importers.pytorch.numbers import plain


class Decider(Protocol):
    def decided(self, symbol: str, left: Any, right: Any) -> bool: ...
    def counted(self, count: Any) -> None: ...


def _squeeze(tracer: Decider, x: Tensor, dim: Any = None) -> None:
    given = dim if isinstance(dim, list | tuple) else [dim]
    for axis in range(x.ndim) if dim is None or not x.ndim else given:
        tracer.decided("==", x.size(axis), 1)


def _pad(tracer: Decider, x: Tensor, pad: Any, *_: Any, **__: Any) -> None:
    for width in pad:  # A negative one cuts.
        tracer.decided("<", width, 0)


def _narrow(tracer: Decider, x: Tensor, dim: int, start: Any, length: Any) -> None:
    tracer.decided("<", start, 0)


def _split(tracer: Decider, x: Tensor, size: Any, dim: int = 0) -> None:
    if isinstance(size, int) and plain(size):
        tracer.counted((x.size(dim) + size - 1) // size)


def _unbind(tracer: Decider, x: Tensor, dim: int = 0) -> None:
    tracer.counted(x.size(dim))


def _chunk(tracer: Decider, x: Tensor, chunks: Any, dim: int = 0) -> None:
    """A short axis gives fewer than are asked for."""
    if plain(length := x.size(dim)):
        size = (length + chunks - 1) // chunks
        count = (length + size - 1) // size
        tracer.decided("==", count, plain(count))


HIDDEN_DECISIONS: dict[str, Callable[..., None]] = {
    "squeeze": _squeeze,
    "pad": _pad,
    "narrow": _narrow,
    "split": _split,
    "unbind": _unbind,
    "chunk": _chunk,
}
