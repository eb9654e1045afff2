"""What a running model shows of itself: its layer calls and its operations, in neutral terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

from parity_core.arrays import Array
from parity_core.vocabulary import groups, spellings_of

Tensors = Sequence[Any]


class Effect(Enum):
    """What an operation does to values."""

    COMPUTES = auto()
    MOVES = auto()  # It only copies, picks, pads, casts or reorders.
    RANKS = auto()  # As argmax does, so a tie can go either way.
    ROUNDS = auto()  # As floor does.
    DRAWS = auto()  # At random.


_EFFECTS = {
    **dict.fromkeys(spellings_of(groups.MOVES), Effect.MOVES),
    **dict.fromkeys(spellings_of(groups.RANKING), Effect.RANKS),
    **dict.fromkeys(spellings_of(groups.ROUNDING), Effect.ROUNDS),
    **dict.fromkeys(spellings_of(groups.DRAWING), Effect.DRAWS),
}
LOOKUPS = spellings_of(groups.LOOKUPS)


def effect_of(name: str) -> Effect:
    """By a framework's name for an operation."""
    return _EFFECTS.get(name, Effect.COMPUTES)


class Converter(Protocol):
    # The axis of a kernel along which its output channels lie.
    output_axis: int

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array: ...
    def to_tensor(self, array: Array, like: Any = None) -> Any: ...
    def dtype_name(self, tensor: Any) -> str: ...
    def with_values(self, tensor: Any, array: Array) -> Any:
        """A tensor that holds `array`, and passes gradients on as `tensor` would."""

    def is_view(self, result: Any, operands: Tensors) -> bool: ...


@dataclass(eq=False)
class LayerCall:
    """One call of one layer. A stock layer is the framework's own, with its parts inside it."""

    layer: Any
    path: str
    parent: "LayerCall | None" = None
    is_stock: bool = False
    # The user's lines that made the call, innermost first. Only a trace fills them in.
    lines: tuple[str, ...] = ()

    def lineage(self) -> list["LayerCall"]:
        """From the outermost call to this one."""
        return self._lineage

    @cached_property
    def _lineage(self) -> list["LayerCall"]:
        return [*(self.parent.lineage() if self.parent else ()), self]


@dataclass(frozen=True)
class Signature:
    """A name for each operand, and the arguments that are not tensors."""

    operands: Sequence[str] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)


# The `scope` of `Operation.upcast` in which every result keeps its extra digits.
WHOLE_RUN = LayerCall(None, "")


@dataclass(frozen=True)
class Operation:
    """`run(operands, changes)` computes it, with some arguments changed.

    `upcast(operands, scope)` computes it in float64. The extra digits reach later operations of
    the same scope where the framework allows, and otherwise the result is rounded.
    """

    name: str
    effect: Effect
    operands: Tensors
    converter: Converter
    run: Callable[[Tensors, Mapping[str, Any]], Tensors]
    upcast: Callable[[Tensors, LayerCall | None], Tensors]
    signature: Callable[[], Signature]
    call: LayerCall | None = None
    # The variable that it reads, in a framework whose variables are not tensors.
    reads: Any = None
    # Whether it refuses wrong sizes and integers. Some operations corrupt memory instead.
    checks_operands: bool = False


@dataclass(frozen=True)
class Draw:
    """Random numbers that a model asks for. `lines` answers only while it does."""

    shape: tuple[int, ...]
    call: LayerCall | None
    lines: Callable[[], tuple[str, ...]]


@dataclass(frozen=True)
class Dropout(Draw):
    """`shape` is its mask's. That has fewer values than `size` if several share one."""

    rate: float
    size: int
    values: Callable[[], Array]

    @property
    def draws(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class HeldDropout:
    """What stands for a random mask: factors for negative and positive values, and a fixed mask."""

    negative: float
    positive: float
    mask: Array | None = None


Proceed = Callable[[Operation], Tensors]


class Hook:
    """Stands between a model and its framework for one run. By default it changes nothing."""

    # Whether it wants the steps of fused operations, such as attention, and writes through views.
    is_detailed = False
    # Whether it acts alike in every run and notes nothing, so that one run can stand for another.
    is_repeatable = False

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        return proceed(operation)

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        """A layer has returned these tensors."""

    def dropout(self, dropout: Dropout) -> HeldDropout | None:
        return None

    def draw(self, draw: Draw) -> Array | float | None:
        """Numbers between 0 and 1 to use in place of other random ones."""
        return None
