"""What a model does, as steps in nested scopes. It is all that the importer hands to the writer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from parity_core.arrays import Array


class TranslationError(ValueError):
    """It lists every place that cannot be translated."""


@dataclass(frozen=True)
class Problem:
    """`line` is "path:number", in the user's own code where there is any."""

    line: str
    what: str


@dataclass(eq=False)
class Value:
    """A tensor, or with no `shape` a number, which is `number` in this run.

    `free` are the axes whose sizes follow the inputs'. A number that does so has axis 0.
    """

    dtype: str
    shape: tuple[int, ...] | None
    step: "Step | None" = None
    number: Any = None
    free: frozenset[int] = frozenset()
    follows_inputs: bool = False
    has_gradient: bool = False
    is_random: bool = False
    # Its values, if they follow from no input and no weight.
    array: Array | None = None
    # What the user's code calls it, in each scope.
    names: dict["Scope", list[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Stored:
    """A weight or a constant of `owner`: its own, or the one called `name` of its stock `layer`."""

    owner: Any
    name: str
    array: Array
    is_trainable: bool
    layer: Any = None


@dataclass(eq=False)
class Step:
    """A torch function by its plain name, arithmetic on numbers, or one of those below.

    `key` is the same in every run. `module` is the innermost one that was running.
    """

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    scope: "Scope"
    module: Any
    line: str
    key: tuple[Any, ...]
    outputs: list[Value] = field(default_factory=list)

    @property
    def operands(self) -> list[Value]:
        return list(values_in((self.args, self.kwargs)))


# (Stored), (name), (tensor, axis), (module, path; its arguments) and (symbol, left, right, holds).
STORED, ATTRIBUTE, SIZE, LAYER, CONDITION = "<stored>", "<attribute>", "<size>", "<layer>", "<if>"
# (symbol or function, *numbers)
ARITHMETIC = "<arithmetic>"


@dataclass(eq=False)
class Scope:
    """One call of a module that becomes a class. `path` leads to it from its parent's module."""

    module: Any
    parent: "Scope | None" = None
    path: tuple[str, ...] = ()
    arguments: dict[Value, str] = field(default_factory=dict)
    items: list["Step | Scope"] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def lineage(self) -> list["Scope"]:
        return [*(self.parent.lineage() if self.parent else ()), self]

    def steps(self) -> Iterator[Step]:
        for item in self.items:
            yield from item.steps() if isinstance(item, Scope) else [item]


@dataclass
class Program:
    """`output` nests values in dicts, tuples and lists. `limits` are the conditions to keep.

    `suspects` are places that may be at fault, should the translation not be equal.
    """

    root: Scope
    output: Any = None
    limits: list[Step] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    suspects: list[Problem] = field(default_factory=list)

    def live_steps(self) -> list[Step]:
        """Those that the output or a limit needs, in order."""
        needed = set(values_in(self.output))
        live = []
        for step in reversed(list(self.root.steps())):
            if step in self.limits or not needed.isdisjoint(step.outputs):
                needed.update(step.operands)
                live.append(step)
        return live[::-1]


def is_constant(value: Value) -> bool:
    """Whether it is the same in every call."""
    if value.free or value.follows_inputs or value.has_gradient or value.is_random:
        return False
    return not value.step or value.step.name == SIZE or all(map(is_constant, value.step.operands))


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """With `function` applied to all that is no container."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, v) for v in value)
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    return function(value)


def leaves_in(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def values_in(value: Any) -> Iterable[Value]:
    return (leaf for leaf in leaves_in(value) if isinstance(leaf, Value))
