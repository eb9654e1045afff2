"""A run as a graph: its operations, and the values that flow between them.

A graph must look the same whichever framework or file it came from. So it tells only two sorts of
operation apart. One that *computes* makes new numbers, and a *move* only copies, picks, pads, casts
or reorders them. Two sound ports compute much the same values, with quite different moves between.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from parity_core.arrays import Array, Arrays, is_float
from parity_core.layers import Weight
from parity_core.operations import LOOKUPS, Effect, LayerCall, Signature
from parity_core.source_lines import Span

# (operands, changed arguments, whether in float64) -> results. It raises ModelError.
Replay = Callable[[Arrays, Mapping[str, Any], bool], list[Array]]

# The largest setting that is passed as a tensor is a table of pads: two for each of five axes.
LARGEST_SETTING, MOST_AXES_OF_A_SETTING = 10, 2
# Some libraries add 1e-9 before a softmax, which changes nothing that matters.
NO_CHANGE_WITHIN = 1e-8


class Origin(Enum):
    INPUT = auto()
    WEIGHT = auto()
    CONSTANT = auto()
    RESULT = auto()


@dataclass(eq=False)
class Value:
    """One tensor of a run."""

    array: Array
    origin: Origin
    # The operation that made it, if it is a result.
    node: "Node | None" = None
    # The weight that it is, if it is one.
    weight: Weight | None = None
    # Whether it is computed from the model's inputs.
    varies: bool = False
    # The weights that it is made of, if it is made of nothing that varies.
    made_of: tuple[Weight, ...] = ()
    # False for what comes from ids, lengths and constants alone, such as a mask.
    is_signal: bool = False
    # The operations that take it, in run order.
    users: list["Node"] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        if self.weight:
            self.made_of = (self.weight,)
        if self.origin is Origin.WEIGHT or (self.origin is Origin.INPUT and is_float(self.array)):
            self.is_signal = True

    @property
    def is_activation(self) -> bool:
        """A signal that follows the inputs, and so no weight, mask or length."""
        return self.varies and self.is_signal

    @property
    def is_computed(self) -> bool:
        """Whether the very operation that made it computes."""
        return self.node is not None and self.node.computes

    @property
    def is_bare_weight(self) -> bool:
        """A weight, or what moves alone have made of one."""
        return bool(self.made_of) and not any(node.computes for node in ancestors([self]))

    def before_moves(self) -> "Value":
        """The value that this one only rearranges, which may be itself."""
        value = self
        while value.node and value.node.only_rearranges:
            _, value = value.node.data[0]
        return value


@dataclass(eq=False)
class Node:
    """One operation of a run."""

    # Its place in the run.
    index: int
    # As its framework spells it.
    name: str
    effect: Effect
    inputs: list[Value]
    # Empty if it raised.
    outputs: list[Value] = field(default_factory=list, repr=False)
    signature: Callable[[], Signature] = Signature
    # The innermost call of a layer in which it ran.
    call: LayerCall | None = None
    # The user's source lines, innermost first, each as "path:number".
    lines: tuple[str, ...] = ()
    # For each of those, the expression that was running. A recording has none.
    spans: tuple[Span, ...] = ()
    # None if it cannot run again, as in a recording.
    replay: Replay | None = None

    @cached_property
    def data(self) -> list[tuple[int, Value]]:
        """The operands by position, less those that are only settings, such as a shape or axis."""
        operands = list(enumerate(self.inputs))
        has_floats = any(is_float(value.array) for value in self.inputs)
        if not has_floats and (self.computes or not any(value.varies for value in self.inputs)):
            return operands  # In arithmetic on lengths or shapes, small integers are the data.
        return [(slot, value) for slot, value in operands if not self._is_setting(value)]

    @property
    def changes_nothing(self) -> bool:
        """Whether it computes, and yet gives one of its operands back."""
        if not (self.computes and self.outputs):
            return False
        result = self.outputs[0].array
        alike = (value.array for value in self.inputs if value.array.shape == result.shape)
        return any(np.allclose(each, result, rtol=0, atol=NO_CHANGE_WITHIN) for each in alike)

    @property
    def label(self) -> str:
        """Its name and its layer, for a message."""
        return f"{self.name} in {self.call.path!r}" if self.call and self.call.path else self.name

    @property
    def computes(self) -> bool:
        """A lookup counts, since it turns ids into a signal."""
        return self.effect is not Effect.MOVES or self.name in LOOKUPS

    @property
    def only_rearranges(self) -> bool:
        """A move of one value, unlike a concatenation."""
        return not self.computes and len(self.data) == 1

    @property
    def weights(self) -> list[Weight]:
        """Those that its operands are made of."""
        return [weight for value in self.inputs for weight in value.made_of]

    @property
    def applies_weights(self) -> bool:
        return self.computes and any(value.made_of for value in self.inputs)

    def _is_setting(self, value: Value) -> bool:
        # A lookup's only setting is its axis. A list of integers there is its ids.
        most_axes = 0 if self.name in LOOKUPS else MOST_AXES_OF_A_SETTING
        is_small = value.array.size <= LARGEST_SETTING and value.array.ndim <= most_axes
        return is_small and value.array.dtype.kind in "iu" and not value.varies


@dataclass
class Graph:
    inputs: list[Value] = field(default_factory=list)
    # In run order.
    nodes: list[Node] = field(default_factory=list)
    # In the side's own axis order.
    outputs: dict[str, Value] = field(default_factory=dict)
    # Each call of a layer, with what it returned.
    returned: list[tuple[LayerCall, list[Value]]] = field(default_factory=list)
    # What the model raised, either in the last node or after it.
    error: str | None = None
    # The user's line on which it did.
    error_line: str | None = None

    def add(self, name: str, effect: Effect, inputs: Sequence[Value], **details: Any) -> Node:
        node = Node(len(self.nodes), name, effect, list(inputs), **details)
        for value in inputs:
            value.users.append(node)
        self.nodes.append(node)
        return node

    def unused(self) -> list[Node]:
        """The nodes that make a signal which nothing takes."""
        returned = set(self.outputs.values())
        results = ((node, node.outputs[0]) for node in self.nodes if node.outputs)
        return [node for node, x in results if x.is_signal and not (x.users or x in returned)]

    def values(self) -> list[Value]:
        """In the order in which they appear."""
        inner = (value for node in self.nodes for value in (*node.inputs, *node.outputs))
        return list(dict.fromkeys([*self.inputs, *inner, *self.outputs.values()]))


def result_of(node: Node, array: Array) -> Value:
    """Add an output to `node`. What is known of it follows from the node's operands."""
    value = Value(array, Origin.RESULT, node)
    value.varies = any(operand.varies for operand in node.inputs)
    value.is_signal = any(operand.is_signal for operand in node.inputs)
    if not value.varies:
        value.made_of = tuple(dict.fromkeys(node.weights))
    node.outputs.append(value)
    return value


def ancestors(
    values: Iterable[Value], stop: Callable[[Value], bool] = lambda value: False
) -> list[Node]:
    """The nodes that make `values`, back to the values at which to `stop`, in run order."""
    found: set[Node] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value.node and value.node not in found and not stop(value):
            found.add(value.node)
            waiting += [operand for _, operand in value.node.data]
    return sorted(found, key=lambda node: node.index)
