"""A run as operations and the values that flow between them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from parity_core.arrays import Array, Arrays, is_float
from parity_core.layers import Weight
from parity_core.operations import LOOKUPS, Effect, LayerCall, Signature

# (operands, changed arguments, whether in float64) -> results. It raises ModelError.
Replay = Callable[[Arrays, Mapping[str, Any], bool], list[Array]]
_LONGEST_SETTING = 10


class Origin(Enum):
    INPUT = auto()
    WEIGHT = auto()
    CONSTANT = auto()
    RESULT = auto()


@dataclass(eq=False)
class Value:
    """`varies` says whether it is computed from the model's inputs."""

    array: Array
    origin: Origin
    node: "Node | None" = None
    weight: Weight | None = None
    varies: bool = False
    # The weights that it is made of, if it is made of nothing that varies.
    made_of: tuple[Weight, ...] = ()
    # False for what comes from ids, lengths and constants alone, such as a mask.
    is_signal: bool = False
    users: list["Node"] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        self.made_of = (self.weight,) if self.weight else self.made_of
        self.is_signal |= self.origin is Origin.WEIGHT or (
            self.origin is Origin.INPUT and is_float(self.array)
        )


@dataclass(eq=False)
class Node:
    """`lines` are the user's source lines, innermost first, each as "path:number"."""

    index: int
    name: str
    effect: Effect
    inputs: list[Value]
    outputs: list[Value] = field(default_factory=list, repr=False)
    signature: Callable[[], Signature] = Signature
    call: LayerCall | None = None
    lines: tuple[str, ...] = ()
    replay: Replay | None = None

    @cached_property
    def data(self) -> list[tuple[int, Value]]:
        """The operands by position, less those that are only settings, such as a shape or axis."""
        numbered = list(enumerate(self.inputs))
        has_floats = any(is_float(value.array) for value in self.inputs)
        if not has_floats and (self.computes or not any(value.varies for value in self.inputs)):
            return numbered
        most = 0 if self.name in LOOKUPS else 2
        return [
            (slot, value)
            for slot, value in numbered
            if value.varies
            or value.array.dtype.kind not in "iu"
            or value.array.size > _LONGEST_SETTING
            or value.array.ndim > most
        ]

    @property
    def computes(self) -> bool:
        return self.effect is not Effect.MOVES or self.name in LOOKUPS


@dataclass
class Graph:
    """Outputs are in the side's own axis order. After an `error`, the last node may have raised."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    returned: list[tuple[LayerCall, list[Value]]] = field(default_factory=list)
    error: str | None = None

    def add(self, name: str, effect: Effect, inputs: Sequence[Value], **details: Any) -> Node:
        node = Node(len(self.nodes), name, effect, list(inputs), **details)
        for value in inputs:
            value.users.append(node)
        self.nodes.append(node)
        return node

    def values(self) -> list[Value]:
        """In the order in which they appear."""
        met = (value for node in self.nodes for value in (*node.inputs, *node.outputs))
        return list(dict.fromkeys([*self.inputs, *met, *self.outputs.values()]))


def result_of(node: Node, array: Array) -> Value:
    value = Value(array, Origin.RESULT, node, varies=any(each.varies for each in node.inputs))
    value.is_signal = any(each.is_signal for each in node.inputs)
    if not value.varies:
        value.made_of = tuple(dict.fromkeys(w for each in node.inputs for w in each.made_of))
    node.outputs.append(value)
    return value


def ancestors(values: Iterable[Value], stop: Callable[[Value], bool]) -> list[Node]:
    """The nodes that make `values`, back to those at which to `stop`, in run order."""
    found: set[Node] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value.node and value.node not in found and not stop(value):
            found.add(value.node)
            waiting += [operand for _, operand in value.node.data]
    return sorted(found, key=lambda node: node.index)
