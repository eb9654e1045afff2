"""What a running model shows of itself: its layer calls and its operations, in neutral terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

from parity_core.arrays import Array

Tensors = Sequence[Any]


class Effect(Enum):
    """What an operation does to values."""

    COMPUTES = auto()
    MOVES = auto()  # It only copies, picks, pads, casts or reorders.
    RANKS = auto()  # As argmax does, so a tie can go either way.
    ROUNDS = auto()  # As floor does.
    DRAWS = auto()  # At random.


# Operations that pick rows of a table by ids, in each framework and file format.
LOOKUPS = frozenset(
    ("embedding", "index_select", "Gather", "GatherV2", "GATHER", "EMBEDDING_LOOKUP")
)
# Those whose gradient jumps at some value.
KINKS = frozenset(
    """relu relu6 leaky_relu prelu threshold hardtanh hardswish hardsigmoid clamp clamp_min
    clamp_max clip abs maximum minimum amax max_pool1d max_pool2d max_pool3d Relu Relu6 LeakyRelu
    Abs Maximum Minimum ClipByValue Max MaxPool MaxPool3D""".split()
)
# Those that pad, and those that slide a window.
PADS = frozenset(
    ("pad", "constant_pad_nd", "Pad", "PadV2", "MirrorPad", "PAD", "PADV2", "MIRROR_PAD")
)
WINDOWS = frozenset(
    [
        f"{name}{rank}d"
        for name in ("conv", "conv_transpose", "max_pool", "avg_pool")
        for rank in "123"
    ]
    + """stft unfold Conv Conv2D Conv3D Conv2DBackpropInput Conv3DBackpropInputV2 ConvTranspose
    DepthwiseConv2dNative MaxPool MaxPool3D AvgPool AvgPool3D AveragePool CONV_2D DEPTHWISE_CONV_2D
    TRANSPOSE_CONV MAX_POOL_2D AVERAGE_POOL_2D""".split()
)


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


# The `scope` of `Operation.widened` in which every result keeps its extra digits.
WHOLE_RUN = LayerCall(None, "")


@dataclass(frozen=True)
class Operation:
    """`run(operands, changes)` computes it, with some arguments changed.

    `widened(operands, scope)` computes it in float64. The extra digits reach later operations of
    the same scope where the framework allows, and otherwise the result is rounded.
    """

    name: str
    effect: Effect
    operands: Tensors
    converter: Converter
    run: Callable[[Tensors, Mapping[str, Any]], Tensors]
    widened: Callable[[Tensors, LayerCall | None], Tensors]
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

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        return proceed(operation)

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        """A layer has returned these tensors."""

    def dropout(self, dropout: Dropout) -> HeldDropout | None:
        return None

    def draw(self, draw: Draw) -> Array | float | None:
        """Numbers between 0 and 1 to use in place of other random ones."""
        return None
