"""How a user describes what a pair takes."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from types import EllipsisType
from typing import Any

import numpy as np

from parity_core import formulas
from parity_core.arguments import items_in

VALUE_LIMIT = 250_000_000
SIDES = ("right", "left", "both")


class Input:
    """One input of a pair. Keywords are its axes in order, under any names: an int is fixed, a
    pair is an inclusive range, and a text such as "past + time" follows from other axes. Inputs
    that use the same name share that axis.

    >>> Input(batch=(1, 4), time=(7, 64), features=20).axes
    {'batch': (1, 4), 'time': (7, 64), 'features': (20, 20)}
    """

    def __init__(self, /, **axes: int | tuple[int, int] | str) -> None:
        self.axes = {name: _as_size(name, size) for name, size in axes.items()}
        self.vocabulary: int | None = None
        self.bounds: tuple[float, float] | None = None
        self.order_in_port: tuple[int, ...] = tuple(range(len(axes)))
        self.keywords: tuple[str | None, str | None] = (None, None)
        require_room(size[1] for size in self.axes.values() if not isinstance(size, str))

    def tokens(self, vocabulary: int) -> "Input":
        """Integers from 0 to `vocabulary` - 1, in place of floats.

        >>> import numpy as np
        >>> from layerparity import check
        >>> table = np.linspace(0, 1, 100, dtype="float32")
        >>> check(lambda ids: table[ids], table.take, Input(time=(2, 9)).tokens(100)).verdict
        'equal'
        """
        return self._with(vocabulary=_as_range("the vocabulary", vocabulary, least=1)[0])

    def within(self, low: float, high: float) -> "Input":
        """Floats from `low` to `high`, for a model that is defined only there.

        >>> import numpy as np
        >>> from layerparity import check
        >>> check(np.sqrt, lambda x: x**0.5, Input(time=(2, 9)).within(0, 4)).verdict
        'equal'
        """
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"within() needs finite bounds with low < high, got {low}, {high}")
        return self._with(bounds=(low, high))

    def port_order(self, *names: str) -> "Input":
        """The order in which the port wants these axes, such as NHWC against NCHW.

        >>> from layerparity import check
        >>> x = Input(channels=3, time=(4, 9)).port_order("time", "channels")
        >>> check(lambda x: x.max(axis=0), lambda x: x.max(axis=1), x).verdict
        'equal'
        """
        if sorted(names) != sorted(self.axes):
            raise ValueError(f"port_order must list each of {', '.join(self.axes)} once")
        return self._with(order_in_port=tuple(list(self.axes).index(name) for name in names))

    def keyword(self, reference: str | None, port: str | EllipsisType | None = ...) -> "Input":
        """Pass it by these keywords. One serves both sides, and None passes it by position.

        >>> from layerparity import check
        >>> x = Input(time=(2, 9)).keyword(None, "audio")
        >>> check(lambda x: 2 * x, lambda *, audio: audio + audio, x).verdict
        'equal'
        """
        return self._with(keywords=(reference, reference if port is ... else port))

    def _with(self, **changes: Any) -> "Input":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


@dataclass(frozen=True)
class Lengths:
    """An input of true lengths along the axis `time`, one for each item along `batch`.

    Padding holds random values, or `padding` for a model that relies on a certain value there.
    It lies on the `side` "right", "left" or, for a mask, "both". With `isolated`, a model that lets
    padding in fails, even if the other does the same.

    >>> from hypothesis import find
    >>> from layerparity import cases
    >>> inputs = Input(batch=2, time=(5, 9)), Lengths()
    >>> x, lengths = find(cases(*inputs), lambda arrays: True)
    >>> x.shape, lengths.tolist()
    ((2, 5), [5, 5])
    """

    batch: str = "batch"
    time: str = "time"
    padding: float | None = None
    keywords: tuple[str | None, str | None] = (None, None)
    isolated: bool = False
    # Set by `as_mask`: the name of its type, and its value at real positions.
    mask: tuple[str, bool] | None = None
    side: str = "right"

    def __post_init__(self) -> None:
        if self.side not in SIDES:
            raise ValueError(
                f"side must be one of {', '.join(map(repr, SIDES))}; got {self.side!r}"
            )

    def keyword(self, reference: str | None, port: str | EllipsisType | None = ...) -> "Lengths":
        """Pass it by these keywords. One serves both sides, and None passes it by position."""
        return replace(self, keywords=(reference, reference if port is ... else port))

    def as_mask(self, dtype: Any = "int64", real: int | bool = 1) -> "Lengths":
        """A (batch, time) mask in place of the lengths: `real` at real positions, and the other
        of 0 and 1 at padding. `dtype` may be NumPy's, torch's or TensorFlow's.

        >>> from hypothesis import find
        >>> from layerparity import cases
        >>> inputs = Input(batch=1, time=(3, 9)), Lengths().as_mask(bool)
        >>> x, mask = find(cases(*inputs), lambda arrays: True)
        >>> mask.tolist()
        [[True, True, True]]
        """
        name = dtype if isinstance(dtype, type) else getattr(dtype, "name", str(dtype))
        name = np.dtype(name.removeprefix("torch.") if isinstance(name, str) else name).name
        if real not in (0, 1):
            raise ValueError(f"real must be 1 or 0, or True or False; got {real!r}")
        return replace(self, mask=(name, bool(real)))


def describes_inputs(nest: Any) -> bool:
    """Whether it is an `Input` or a `Lengths`, or holds one."""
    return any(isinstance(item, Input | Lengths) for item in items_in(nest))


def require_room(largest_sizes: Iterable[int]) -> None:
    if (largest := math.prod(largest_sizes)) > VALUE_LIMIT:
        raise ValueError(
            f"this Input has up to {largest:,} values, over the memory limit of "
            f"{VALUE_LIMIT:,} (1 GB); lower the upper ends of its ranges"
        )


def _as_size(name: str, size: Any) -> tuple[int, int] | str:
    if not isinstance(size, str):
        return _as_range(name, size, least=0)
    if not formulas.names_in(size):
        raise ValueError(f"{name} is the text {size!r}, which names no axis; give it as an int")
    return size


def _as_range(name: str, size: Any, least: int) -> tuple[int, int]:
    ends = tuple(size) if isinstance(size, tuple | list) else (size, size)
    whole = all(isinstance(end, Integral) and not isinstance(end, bool) for end in ends)
    if len(ends) != 2 or not whole or not least <= ends[0] <= ends[1]:
        raise ValueError(
            f"{name} must be an int of at least {least}, or (low, high) with {least} <= low <= "
            f"high; got {size!r}"
        )
    return int(ends[0]), int(ends[1])
