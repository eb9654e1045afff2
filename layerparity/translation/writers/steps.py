"""One step as code: by its rule, or as a weight, a size or arithmetic on sizes."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, ClassVar, Protocol

from layerparity.translation.ir.program import Module, Step, Stored, Value
from layerparity.translation.ir.refusing import code_at
from layerparity.translation.passes.instances import Access, Instance, written
from layerparity.translation.passes.statements import Body
from layerparity.translation.passes.syntax import NUMBER
from layerparity.translation.writers.operands import NoRule, Tensor, literal
from layerparity.translation.writers.table import Rule, Table
from parity_core.arrays import Array
from parity_core.vocabulary import Op

# What a stock layer's setting is called as an argument, if the user's code has no name for it.
_ARGUMENTS = {
    "rate": "dropout",
    "units": "{layer}_units",
    "filters": "{layer}_filters",
    "rows": "num_embeddings",
    "width": "embedding_dim",
    "groups": "num_groups",
    "heads": "num_heads",
    "head_size": "head_dim",
}


@dataclass
class Filling:
    """Where the weights go: arrays to variables, and each stock module to its layers."""

    arrays: dict[tuple[Instance, Access], Array] = field(default_factory=dict)
    layers: dict[Module, dict[tuple[Instance, Access], None]] = field(default_factory=dict)
    # The code that builds each of those modules' last layer.
    codes: dict[Module, str] = field(default_factory=dict)
    # Those of `arrays` that a new model needs too, and that no initializer gives.
    by_path: list[tuple[Instance, Access]] = field(default_factory=list)


class Shared(Protocol):
    rules: Mapping[str, Rule]
    used: set[Value]
    instances: dict[Module, Instance]
    filling: Filling
    # Each writer has its own kind.
    initializers: Any


class Caller(Protocol):
    """The `call` or `forward` that is being written."""

    instance: Instance
    body: Body
    # What it takes, as its statements know them.
    taken: list[Any]

    @property
    def writer(self) -> Shared: ...


class StepWriter(ABC):
    """A rule gets it as its context. `results` are what the step gave in the traced run, and
    `place` tells a step from all others of its call."""

    table: ClassVar[Table]
    # The code that says whether the model trains.
    mode: ClassVar[str]

    def __init__(self, caller: Caller, step: Step, place: Any) -> None:
        self.shared, self.instance, self.body = caller.writer, caller.instance, caller.body
        self.step, self.op, self.results = step, step.op, step.outputs
        self._taken, self._place, self._count = caller.taken, place, 0
        self._module = step.layer.module if step.layer else None
        # The only layers that a function's rule builds are dropouts.
        self._path = step.layer.path if step.layer else ("dropout",)

    @abstractmethod
    def _stored(self, stored: Stored) -> str: ...

    @abstractmethod
    def _arithmetic(self, symbol: str, numbers: list[Any]) -> str: ...

    @abstractmethod
    def _frozen(self, code: str) -> str:
        """The code of a stock layer whose weights do not train."""

    def is_used(self, value: Value) -> bool:
        return value in self.shared.used

    def variables(self, code: str, *names: str) -> list[str]:
        """Compute something once. It gives the code of each of its results."""
        return self.body.add(code, *names)

    def size(self, setting: str, value: Any) -> str:
        """A stock layer's setting, to become an argument of the constructor."""
        source = self._module.argument_sources.get(setting, "") if self._module else ""
        layer = next((part for part in reversed(self._path) if not part.isdigit()), "layer")
        usual = _ARGUMENTS.get(setting, setting).format(layer=layer)
        return f"{NUMBER}({value!r}, {source!r}, {usual!r})"

    def sizes_of(self, stored: Stored) -> list[Any]:
        """Those of a plain weight, to become arguments too."""
        sizes = list[Any](stored.shape)
        for axis, size in enumerate(stored.shape):
            if size > 1 and stored.is_trainable:
                source = stored.size_sources[axis] if stored.size_sources else ""
                sizes[axis] = f"{NUMBER}({size}, {source!r}, {stored.name + '_size'!r})"
        return sizes

    def layer(
        self, code: str, suffix: str = "", is_filled: bool = False, is_listed: bool = False
    ) -> str:
        """Build a layer in the constructor. It gives the code that refers to it. One that
        `is_filled` gets the module's weights, and one that `is_listed` goes in a list."""
        self._count += 1
        module, path = self._module, self._path
        if is_listed and not path[-1].isdigit():
            path = (*path, "0")
        if is_filled and module and module.is_frozen:
            code = self._frozen(code)
        access = self.instance.add((module or self._place, self._count), path, code, suffix)
        if is_filled and module:
            self.shared.filling.layers.setdefault(module, {})[self.instance, access] = None
            self.shared.filling.codes[module] = code
        return written(access)

    def results_of(self, arguments: dict[str, Any]) -> list[Any]:
        own: dict[Op, Rule] = {
            Op.STORED: self._stored,
            Op.ATTRIBUTE: self._attribute,
            Op.SIZE: Tensor.size,
            Op.ARITHMETIC: self._arithmetic,
            Op.TRAINING: lambda: self.mode,
            Op.GUARD: self._guard,
            Op.FOREIGN: self._foreign,
        }
        if self.op in own:
            result = own[self.op](*(arguments[name] for name in self.op.parameters))
        elif self.step.layer:
            result = self.table.layer_rules[self.op].write(self, **arguments)
        elif self.op in self.table.rules:
            result = self.table.rules[self.op](self, **arguments)
        else:
            raise NoRule
        return result if isinstance(result, list) else [result]

    def _foreign(self, args: tuple[Any, ...], kwargs: dict[str, Any], why: str) -> Any:
        if not (rule := self.shared.rules.get(self.step.spelling)):
            raise NoRule(why)
        try:
            with suppress(ValueError):  # It is built in, and shows no signature.
                inspect.signature(rule).bind(*args, **kwargs)
        except TypeError:
            raise NoRule("with these arguments") from None
        return rule(*args, **kwargs)

    def _attribute(self, name: str) -> str:
        source = self.instance.module.attribute_sources.get(name, "")
        code = f"{NUMBER}({literal(self.results[0].number)}, {source!r}, {name!r})"
        return written(self.instance.add(("attribute", name), (f"{name}_",), code))

    def _guard(self, condition: Any, holds: bool) -> list[Any]:
        """A merged program's conditions must all hold."""
        line = self.step.line
        message = f"the original takes another path here: {PurePath(line).name}: {code_at(line)}"
        self.body.add(f"require({condition}, {message.removesuffix(': ')!r})")
        return []
