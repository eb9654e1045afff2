"""One side of a pair, as a function from arrays to named arrays. What else it can do, it says."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arguments import Keywords, Outline, by_keyword, items_in, mapped, own_names
from parity_core.arrays import Array, Arrays, Outputs
from parity_core.compact import thinned
from parity_core.errors import Unsupported
from parity_core.graph.nodes import Graph, Node
from parity_core.layers import Layer, Weight
from parity_core.memory import Memory
from parity_core.noise import KnownNoise
from parity_core.operations import Hook
from parity_core.rounding import FLOAT32, Precision, Rounding
from parity_core.specs import Declared, TensorSpec
from parity_core.streams import Chunking

Order = tuple[int, ...]
# (the name of an output, its values) -> the weights of the loss, sum(weights * output)
Cotangent = Callable[[str, Array], Array]


class Capability(Enum):
    TRACE = auto()  # `trace` shows the operations of a run.
    PATCH = auto()  # A traced operation can run again, on other values.
    UPCAST = auto()  # `run` takes a rounding, and so can compute in float64.
    DIFFERENTIATE = auto()  # `gradients` and `influences`
    TRAIN = auto()  # It has a training mode, and state that a step can change.


@dataclass(frozen=True)
class Mode:
    """How one run is made. `earlier` are calls before it, whose state carries over."""

    rounding: Rounding | None = None
    earlier: Sequence[Arrays] = ()
    hooks: Sequence[Hook] = ()
    # Whether the next run is to draw the same random numbers as this one.
    rewinds_generators: bool = False
    # Whether it must really be made, even if the side remembers one like it.
    is_fresh: bool = False


PLAIN = Mode()


@dataclass(frozen=True)
class Gradients:
    """Of inputs by position, and of weights by key. Where none arrives, there is no entry."""

    inputs: dict[int, Array]
    weights: dict[int, Array]


@dataclass
class Convention:
    """How a side's inputs and outputs differ from the reference's, which is all callers see."""

    keywords: Keywords = ()
    input_orders: Mapping[int, Order] = field(default_factory=dict)
    # How the inputs nest, if they do.
    outline: Outline = ()
    # The names of each input's axes, in this side's order, where they have names.
    axes: Sequence[tuple[str, ...]] = ()
    # How the inputs are cut, if the side is a stream.
    chunking: Chunking | None = None
    output_orders: dict[str, Order] = field(default_factory=dict)
    output_names: dict[str, str] = field(default_factory=dict)
    skipped: set[nesting.Path] = field(default_factory=set)
    # The names of the outputs that the other side need not have, and lacks.
    spare: set[str] = field(default_factory=set)
    # The one to run, of a file that has several. By default it is the one that would be served.
    signature: str | None = None
    # Of an output with more values, only so many are kept. A recording may hold no more.
    most_values: int | None = None

    def inputs(self, arrays: Arrays) -> list[Array]:
        return [a.transpose(self.input_orders.get(i, range(a.ndim))) for i, a in enumerate(arrays)]

    def arguments(self, count: int) -> list[tuple[str | None, Any]]:
        """For so many inputs: each argument's keyword, if it has one, and its outline."""
        return list(
            by_keyword(self.outline or tuple(range(count)), self.keywords or [None] * count)
        )

    def names(self, count: int, parameters: Sequence[str] = ()) -> dict[int, str]:
        """Of the inputs that have one, by position: a keyword, a key in a dict, or a parameter."""
        found, unused = own_names(self.outline), iter(parameters)
        for keyword, outline in self.arguments(count):
            name = keyword or next(unused, "")
            if name and len(positions := items_in(outline)) == 1:
                found[positions[0]] = keyword or found.get(positions[0], name)
        return found

    def split(self, given: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments that go by position, and those that go by keyword."""
        pairs = [(k, mapped(given.__getitem__, each)) for k, each in self.arguments(len(given))]
        args = [each for keyword, each in pairs if keyword is None]
        return args, {keyword: each for keyword, each in pairs if keyword}

    def input_back(self, index: int, array: Array) -> Array:
        return array.transpose(np.argsort(self.input_orders.get(index, range(array.ndim))))

    def named(self, found: Mapping[nesting.Path, Any]) -> dict[str, Any]:
        named = nesting.named(found, self.skipped).items()
        renamed = {self.output_names.get(name, name): leaf for name, leaf in named}
        return {name: leaf for name, leaf in renamed.items() if name not in self.spare}

    def output_order(self, name: str, rank: int) -> Order:
        order = self.output_orders.get(name, ())
        return order if len(order) == rank else tuple(range(rank))

    def outputs(self, found: Mapping[nesting.Path, Array]) -> Outputs:
        return {
            name: thinned(y.transpose(self.output_order(name, y.ndim)), self.most_values)
            for name, y in self.named(found).items()
        }


class Side(ABC):
    """Every run starts from the state in which the model was found, and leaves it so.

    A run raises `ModelError` if the model does, and `Unsupported` if it cannot be made.
    """

    capabilities: frozenset[Capability] = frozenset()
    # The type of float that it takes, and the precision that it declares.
    dtype: np.dtype[Any] = np.dtype(np.float32)
    precision: Precision = FLOAT32
    # The path that stands for the model's own code, outside all of its layers.
    own_name: str = ""

    def __init__(self, convention: Convention) -> None:
        self.convention = convention
        # The outputs met so far that are no tensors, with the names of their types.
        self.unreadable: dict[nesting.Path, str] = {}
        # The layers in which the last run left state, before that was put back.
        self.changed_layers: list[str] = []
        # By input: the range that it was calibrated for, outside which it does not hold.
        self.calibrated: dict[int, tuple[float, float]] = {}
        # Why a difference may lie only in how its inputs or outputs were matched.
        self.doubt: str | None = None
        # Whether a watched run is made by other code than a plain one, as the Python of a compiled
        # function is. It is known after the first such run.
        self.has_stand_in = False
        # A way of rounding whose noise cannot be measured, in words that follow "the port".
        self.unknown_rounding: str | None = None
        # The signature of a file that is run, and then those that are not.
        self.signatures: list[str] = []
        # Whether a file that is made of it may well return fewer outputs, or more.
        self.has_optional_outputs = False
        # What a report should say of how it is run.
        self.notes: list[str] = []
        # With one, a run that has been made is not made again.
        self.memory: Memory | None = None

    def run(self, arrays: Arrays, mode: Mode = PLAIN) -> Outputs:
        return self.convention.outputs(self.answer(arrays, mode))

    def answer(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        """As `run_raw`, but from memory if it can be."""
        if self.memory is None or mode.is_fresh or mode.rewinds_generators:
            return self.run_raw(arrays, mode)
        run = partial(self.run_raw, arrays, mode)
        return self.memory.answer(arrays, mode.earlier, mode.rounding, mode.hooks, run)

    @abstractmethod
    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        """The outputs in the side's own nesting and axis order."""

    @abstractmethod
    def usage(self) -> str:
        """How the model is called, and what it takes."""

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def input_names(self) -> list[str]:
        return []

    def declared_inputs(self) -> list[Declared]:
        """Empty unless the model says what it takes, as a file or a functional model does."""
        return []

    def expect(self, given: Sequence[TensorSpec]) -> None:  # noqa: B027
        """Learn what it will be given. It raises ValueError if it is known not to take that."""

    def name_outputs(self, own: Outputs, wanted: Outputs) -> bool:
        """Take the other side's names, if its own are only a format's. It says whether it did."""
        return False

    def known_noise(self, arrays: Arrays, earlier: Sequence[Arrays]) -> Mapping[str, KnownNoise]:
        return {}

    def clips(self, arrays: Arrays) -> bool:
        """Whether an inner value leaves the range that it was calibrated for."""
        return False

    def path_of(self, node: Node | None) -> str:
        """What stands for an operation that lies in none of its layers."""
        return self.own_name

    def layers(self) -> list[Layer]:
        """Parents first."""
        return []

    def weights(self) -> list[Weight]:
        found = {w.key: w for layer in reversed(self.layers()) for w in reversed(layer.weights)}
        return list(found.values())[::-1]

    def trace(self, arrays: Arrays, mode: Mode = PLAIN) -> Graph:
        """If the model raises, the graph ends there and holds the error."""
        raise Unsupported("it cannot be traced")

    def gradients(self, arrays: Arrays, cotangent: Cotangent, mode: Mode = PLAIN) -> Gradients:
        raise Unsupported("it has no gradients")

    def influences(
        self, arrays: Arrays, cotangent: Cotangent, mode: Mode = PLAIN
    ) -> dict[str, float]:
        """For each layer that runs, the norm of its output times the loss's gradient there."""
        raise Unsupported("it has no gradients")

    def state_after(self, arrays: Arrays, weights: Sequence[Weight], mode: Mode) -> list[Array]:
        """What a run leaves in these weights, before they are put back."""
        raise Unsupported("it has no state")

    def close(self) -> None:  # noqa: B027
        """Put back all that any run has changed."""
