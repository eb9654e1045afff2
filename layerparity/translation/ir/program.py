"""What a model does, as steps in nested scopes. It is all that an importer hands on.

A program holds no object of any framework, so it can be stored, and written out where that
framework is not installed. Each step is one `Op` of the vocabulary, with an argument for each of
its parameters. Each scope is one call of a module that becomes a class, or a block of a branch or
a loop. A step may use the values of any module's scope: which of them become parameters and results
is worked out later, by `routing`. A block's values leave it only as its results.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from parity_core.arrays import Array
from parity_core.vocabulary import Op


class TranslationError(ValueError):
    """It lists every place that cannot be translated."""


@dataclass(frozen=True)
class Problem:
    """`line` is "path:number", in the user's own code where there is any."""

    line: str
    what: str


INFERENCE_ONLY = Problem("", "this port is for inference only; translate it again with training")


class Site(NamedTuple):
    """The place in a model's code that makes a step or a scope. It is the same in every run."""

    # The path of the innermost running module, and what is called.
    module: str
    name: str
    # It stands for each call that leads there from the scope's own, to the column.
    calls: tuple[Any, ...]


@dataclass(frozen=True)
class Start:
    """How a weight is drawn in a new model.

    The `kind` is "constant", "uniform", "normal", "truncated" for a normal draw that is cut at two
    deviations, "orthogonal" with the `deviation` as its gain, or "unknown".
    """

    kind: str
    mean: float
    deviation: float = 0.0
    # If the variance is known to be `scale` over a fan: "in", "out" or "average".
    fan: str = ""
    scale: float = 0.0


UNKNOWN_START = Start("unknown", 0.0)


@dataclass(eq=False)
class Module:
    """One module or layer of the original.

    The `sources` are the user's own expressions for sizes, such as "4 * width". They are only
    hints for naming a constructor's arguments, and any may be missing.
    """

    class_name: str
    # It tells classes of one name apart.
    class_key: str
    docstring: str = ""
    # Those of its constructor, in order.
    parameter_names: list[str] = field(default_factory=list)
    # The attributes that hold a layer which its constructor was given.
    passed_layers: list[str] = field(default_factory=list)
    # The numbers that its constructor seems to have been given, those in a config among them.
    given: dict[str, float] = field(default_factory=dict)
    # By its attribute: the number that it holds, or the length of the list.
    attribute_sources: dict[str, str] = field(default_factory=dict)
    count_sources: dict[str, str] = field(default_factory=dict)
    # By its constructor's parameter: what its owner has passed.
    argument_sources: dict[str, str] = field(default_factory=dict)
    # Of a stock layer: its weights by role, in the neutral layout of `parity_core.layers`.
    units: list[dict[str, Array]] = field(default_factory=list)
    # For each unit, the roles that do not train. And whether it has weights and none trains.
    frozen_roles: list[list[str]] = field(default_factory=list)
    is_frozen: bool = False
    # By role, where that is known.
    starts: dict[str, Start] = field(default_factory=dict)
    # By role: what training adds to the loss for each absolute value, and for each square.
    penalties: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(eq=False)
class Stored:
    """A weight or a constant of `owner`: its own, or one of its stock `layer`."""

    owner: Module
    name: str
    array: Array
    is_trainable: bool
    layer: Module | None = None
    # Its role in that layer, if it is the whole of one, such as "kernel" or "scale".
    role: str | None = None
    # The user's expression for each of its sizes.
    size_sources: list[str] = field(default_factory=list)
    # None for a table, which has these very values in a new model too.
    start: Start | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape


@dataclass(eq=False)
class Value:
    """A tensor, or with no `shape` a number. Sizes and `number` are those of the traced run."""

    dtype: str
    shape: tuple[int, ...] | None
    step: "Step | None" = field(default=None, repr=False)
    number: Any = None
    # The axes whose sizes follow the inputs'. A number that does so has axis 0.
    free: frozenset[int] = frozenset()
    follows_inputs: bool = False
    has_gradient: bool = False
    is_random: bool = False
    # Its values, if they follow from no input and no weight.
    array: Array | None = field(default=None, repr=False)
    # What the user's code calls it, in each scope. And what to call it where that has no name.
    names: dict["Scope", list[str]] = field(default_factory=dict, repr=False)
    hint: str = field(default="", repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape or ())


@dataclass(frozen=True)
class StockLayer:
    """`path` leads to it from the module of its step's scope."""

    module: Module
    path: tuple[str, ...]


@dataclass(eq=False)
class Step:
    op: Op
    arguments: dict[str, Any]
    scope: "Scope" = field(repr=False)
    # Where the original makes this call, and what it calls there.
    line: str = ""
    spelling: str = ""
    outputs: list[Value] = field(default_factory=list)
    # If a stock layer makes it. Only then may a `Stored` stand for a tensor among the arguments.
    layer: StockLayer | None = None
    # Whether it is only a part of the original's call, and so gets no variable of its own.
    is_inline: bool = False
    site: Site | None = field(default=None, repr=False)

    @property
    def blocks(self) -> list["Scope"]:
        given = self.arguments.values() if self.op in (Op.BRANCH, Op.LOOP) else ()
        return [each for each in given if isinstance(each, Scope)]

    @property
    def operands(self) -> list[Value]:
        leaves = leaves_in(self.arguments)
        if self.op in (Op.BRANCH, Op.LOOP):
            leaves += [result for block in self.blocks for result in block.results]
        return [leaf for leaf in leaves if isinstance(leaf, Value)]


@dataclass(eq=False)
class Scope:
    """One call of a module that becomes a class. `path` leads to it from its parent's module.

    A block has its parent's module. It is among the arguments of a step, and not among the items.
    """

    module: Module
    parent: "Scope | None" = field(default=None, repr=False)
    path: tuple[str, ...] = ()
    # What the original's call was given, with the names of its parameters, and what it returned.
    arguments: dict[Value, str] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)
    items: list["Step | Scope"] = field(default_factory=list)
    is_block: bool = False
    site: Site | None = field(default=None, repr=False)

    @property
    def home(self) -> "Scope":
        """The module's call that it is, or is a block of."""
        return self.parent.home if self.is_block and self.parent else self

    def new_block(self) -> "Scope":
        return Scope(self.module, self, is_block=True)

    def lineage(self) -> list["Scope"]:
        return [*(self.parent.lineage() if self.parent else ()), self]

    def steps(self) -> Iterator[Step]:
        """A step comes after those of its blocks."""
        for item in self.items:
            for inner in _scopes_of(item):
                yield from inner.steps()
            if isinstance(item, Step):
                yield item

    def scopes(self) -> Iterator["Scope"]:
        yield self
        for item in self.items:
            for inner in _scopes_of(item):
                yield from inner.scopes()


def _scopes_of(item: Step | Scope) -> list[Scope]:
    return [item] if isinstance(item, Scope) else item.blocks


@dataclass(frozen=True)
class Example:
    """Inputs that the model takes: the shape of each, and a number to fill it with."""

    shapes: list[tuple[int, ...]]
    fillers: list[int]
    training: bool = False


@dataclass(eq=False)
class Program:
    root: Scope
    # Values, nested in dicts, tuples and lists.
    output: Any = None
    # What cannot be translated.
    problems: list[Problem] = field(default_factory=list)
    # What the original does in training and this does not. Its port must refuse to train.
    untrainable: list[Problem] = field(default_factory=list)
    # Between them, they reach every layer that has weights.
    examples: list[Example] = field(default_factory=list)
    # Then `output` is a pair: the model's own, and what its call adds to the loss.
    has_added_loss: bool = False
    # If any argument nests: each by its name, with its inputs' positions in `root.arguments`.
    nests: dict[str, Any] = field(default_factory=dict)

    @property
    def has_penalties(self) -> bool:
        return any(step.layer.module.penalties for step in self.root.steps() if step.layer)

    def live_steps(self, without: Collection[Step] = ()) -> list[Step]:
        """Those that the output or a guard needs, in order."""
        needed, guarded = set(values_in(self.output)), set[Scope]()
        steps = [step for step in self.root.steps() if step not in without]
        for step in steps:
            if step.op in (Op.GUARD, Op.ROUNDS):
                guarded.update(step.scope.lineage())
        live = []
        for step in reversed(steps):
            is_guard = step.op in (Op.GUARD, Op.ROUNDS) or not guarded.isdisjoint(step.blocks)
            if is_guard or not needed.isdisjoint(step.outputs):
                needed.update(step.operands)
                live.append(step)
        return live[::-1]


def is_constant(value: Value) -> bool:
    """Whether it is the same in every call."""
    if value.free or value.follows_inputs or value.has_gradient or value.is_random:
        return False
    if value.step is None or value.step.op is Op.SIZE:
        return True
    return all(map(is_constant, value.step.operands))


def number_in(argument: Any) -> Any:
    """What a number was in the traced run, whether a step computes it or not."""
    return argument.number if isinstance(argument, Value) else argument


def is_tensor(argument: Any) -> bool:
    return isinstance(argument, Value) and argument.shape is not None


_CONTAINERS = (dict, list, tuple, slice)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """With `function` applied to all that is no container."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple(mapped(function, item) for item in value)
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    return function(value)


def leaves_in(value: Any) -> list[Any]:
    """In the order in which `mapped` meets them."""
    if isinstance(value, dict):
        value = [*value.values()]
    elif isinstance(value, slice):
        value = value.start, value.stop, value.step
    elif not isinstance(value, list | tuple):
        return [value]
    found = []
    for item in value:
        found += leaves_in(item) if isinstance(item, _CONTAINERS) else [item]
    return found


def values_in(value: Any) -> Iterable[Value]:
    return (leaf for leaf in leaves_in(value) if isinstance(leaf, Value))
