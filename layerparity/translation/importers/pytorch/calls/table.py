"""The table of torch's functions, and the helpers that make their arguments explicit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Value, number_in
from parity_core.vocabulary import Op


class NotDescribed(Exception):
    """The vocabulary has nothing for these arguments. It says which, as in "with max_norm"."""


class Call:
    def __init__(self, op: Op, /, **arguments: Any) -> None:
        self.op, self.arguments = op, arguments


@dataclass(frozen=True)
class Site:
    """One call of a torch function: its name, the operation of that name, and its results."""

    name: str
    op: Op
    results: Sequence[Value]
    # For any steps that must come before it.
    build: Builder


# Some readers need no site, and also serve a stock layer's call, which has none.
NoSite = Site | None
# (site, torch's arguments) -> a call, or one for each result.
Reader = Callable[..., Any]
Function = TypeVar("Function", bound=Reader)
# A function is looked up by its own name first, and then by its operation.
READERS: dict[str | Op, Reader] = {}


def reads(*keys: str | Op) -> Callable[[Function], Function]:
    def add(reader: Function) -> Function:
        READERS.update(dict.fromkeys(keys, reader))
        return reader

    return add


def rank_of(x: Any) -> int:
    return len(x.shape)


def axis_of(x: Any, dim: Any, new_axes: int = 0) -> int:
    if not (rank := rank_of(x) + new_axes):
        raise NotDescribed("along an axis of a tensor that has none")
    return int(number_in(dim)) % rank


def axes_of(x: Any, dims: Any) -> list[int]:
    """None stands for all."""
    if dims is None or not rank_of(x):
        return list(range(rank_of(x)))
    return [axis_of(x, dim) for dim in listed([dims])]


def listed(given: Sequence[Any]) -> list[Any]:
    """From `f(1, 2)` or `f((1, 2))`."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given)


def for_each_axis(setting: Any, count: int) -> list[Any]:
    given = listed([setting])
    return given * count if len(given) == 1 else given


def require_a_batch(x: Any, rank: int) -> None:
    if rank_of(x) < rank:
        raise NotDescribed("without a batch axis")
