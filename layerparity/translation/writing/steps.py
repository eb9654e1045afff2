"""One step as code: by its rule, or as a weight, a size or arithmetic on sizes."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from layerparity.translation import program
from layerparity.translation.program import Step, Stored, Value
from layerparity.translation.writing import sources
from layerparity.translation.writing.instances import Access, Instance, written
from layerparity.translation.writing.operands import (
    NUMBER,
    Laid,
    NoRule,
    keras_type,
    literal,
    sequence,
)
from layerparity.translation.writing.rules import LAYERS, OPERATIONS
from layerparity.translation.writing.rules.table import Rule
from layerparity.translation.writing.statements import Body
from parity_core.arrays import Array

_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", ">=": "<", ">": "<=", "!=": "=="}
_ALIASES = {
    **{"multiply": "mul", "divide": "div", "subtract": "sub", "negative": "neg"},
    **{"greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le", "not_equal": "ne"},
    **{"absolute": "abs", "moveaxis": "movedim", "swapdims": "transpose", "mod": "remainder"},
    **{"arccos": "acos", "arcsin": "asin", "arctan": "atan", "arctan2": "atan2"},
    **{"special_erf": "erf", "special_expit": "sigmoid", "split_with_sizes": "split"},
}
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


@dataclass
class Filling:
    """Where the weights go: arrays to variables, and each stock module to its Keras layers."""

    arrays: dict[tuple[Instance, Access], Array] = field(default_factory=dict)
    layers: dict[Any, dict[tuple[Instance, Access], None]] = field(default_factory=dict)


class Shared(Protocol):
    rules: Mapping[str, Rule]
    used: set[Value]
    instances: dict[Any, Instance]
    filling: Filling


def layer_rule(module: Any) -> tuple[Rule, Any] | None:
    """That of the nearest of torch's own classes."""
    stock = next(c for c in type(module).__mro__ if c.__module__.startswith("torch.nn."))
    return LAYERS.get(stock.__name__.removeprefix("NonDynamicallyQuantizable"))


def has_layer(module: Any, arguments: Mapping[str, Any]) -> bool:
    found = layer_rule(module)
    return bool(found and found[1](module, **arguments))


class StepWriter:
    """It is the `Context` of a rule. `place` tells a step from all others of its `call`."""

    def __init__(
        self, shared: Shared, instance: Instance, body: Body, step: Step, place: Any
    ) -> None:
        self.shared, self.instance, self.body, self.step = shared, instance, body, step
        self.results, self._place, self._count = step.outputs, place, 0
        is_layer = step.name == program.LAYER
        self._module, self._path = step.args if is_layer else (None, ("dropout",))
        self.name = type(self._module).__name__ if is_layer else step.name
        self.hint = "x" if step.outputs and step.outputs[0].shape is not None else "size"

    @property
    def dtype(self) -> str:
        return keras_type(self.results[0].dtype)

    def is_used(self, value: Value) -> bool:
        return value in self.shared.used

    def variables(self, code: str, *names: str) -> list[str]:
        return self.body.add(code, *names)

    def size(self, argument: str, value: Any) -> str:
        module, name = self._module, self._path[0]
        source = sources.of_argument(self.instance.module, name, module, argument) if module else ""
        last = next((part for part in reversed(self._path) if not part.isdigit()), "layer")
        usual = {"p": "dropout", "out_features": f"{last}_units", "out_channels": f"{last}_filters"}
        return f"{NUMBER}({value!r}, {source!r}, {usual.get(argument, argument)!r})"

    def layer(
        self, code: str, suffix: str = "", is_filled: bool = False, is_listed: bool = False
    ) -> str:
        self._count += 1
        module, path = (
            self._module,
            (*self._path, *["0"] * (is_listed and not self._path[-1].isdigit())),
        )
        weights = list(module.parameters()) if is_filled and module is not None else []
        # A frozen batch norm would stop using the batch's statistics, which torch's does not.
        if weights and not any(w.requires_grad for w in weights) and "BatchNorm" not in code:
            code = f"{code[:-1]}, trainable=False)".replace("(, ", "(")
        access = self.instance.add(
            (self._place if module is None else module, self._count), path, code, suffix
        )
        if is_filled:
            self.shared.filling.layers.setdefault(module, {})[self.instance, access] = None
        return written(access)

    def results_of(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        own: dict[str, Rule] = {
            program.STORED: self._stored,
            program.ATTRIBUTE: self._attribute,
            program.SIZE: lambda x, axis: x.size(axis),
            program.ARITHMETIC: self._arithmetic,
            program.CONDITION: self._condition,
        }
        rule = own.get(self.step.name) or self.shared.rules.get(self.name)
        if self._module is not None and (found := layer_rule(self._module)):
            rule, args = found[0], (self, self._module)
        elif not rule:
            if not (rule := OPERATIONS.get(_ALIASES.get(self.name, self.name))):
                return list(map(self._as_a_constant, self.results))
            kwargs = {_SPELLINGS.get(name, name): each for name, each in kwargs.items()}
            args = (self, *([kwargs.pop("input")] if "input" in kwargs else []), *args)
        try:
            with suppress(ValueError):  # It is built in.
                inspect.signature(rule).bind(*args, **kwargs)
        except TypeError:
            raise NoRule("with these arguments") from None
        result = rule(*args, **kwargs)
        return result if isinstance(result, list) else [result]

    def _as_a_constant(self, value: Value) -> str:
        """What no rule computes can still be stored, if it never changes."""
        if value.array is None or not program.is_constant(value):
            raise NoRule
        stored = Stored(self.instance.module, self.name, value.array, is_trainable=False)
        return self._stored(stored, key=(self._place, self.results.index(value)))

    def _attribute(self, name: str) -> str:
        value, source = self.results[0].number, sources.of_attribute(self.instance.module, name)
        code = f"{NUMBER}({literal(value)}, {source!r}, {name!r})"
        return written(self.instance.add(("attribute", name), (f"{name}_",), code))

    def _stored(self, stored: Stored, key: Any = None) -> Any:
        if stored.layer is not None:
            return self._of_a_layer(stored)
        owner, shape = self.shared.instances[stored.owner], stored.array.shape
        names = sources.of_shape(stored.owner, stored.name, len(shape))
        sizes = [
            f"{NUMBER}({size}, {source!r}, {stored.name + '_size'!r})"
            if size > 1 and stored.is_trainable
            else size
            for size, source in zip(shape, names, strict=True)
        ]
        dtype = keras_type(stored.array.dtype.name)
        settings = f", dtype={dtype!r}" * (dtype != "float32")
        settings += ", initializer='zeros', trainable=False" * (not stored.is_trainable)
        access = owner.add(
            key or stored,
            (f"{stored.name}_",),
            f"self.add_weight(shape={sequence(sizes)}{settings})",
        )
        self.shared.filling.arrays[owner, access] = stored.array
        return written((*owner.access_from(self.instance), *access))

    def _of_a_layer(self, stored: Stored) -> Laid:
        """A weight that a Keras layer holds, and that is used outside it too."""
        places = list(self.shared.filling.layers.get(stored.layer, ()))
        kind, rank = type(stored.layer).__name__, stored.array.ndim
        if hasattr(stored.layer, "num_embeddings"):
            name, order = "embeddings", tuple(range(rank))
        elif hasattr(stored.layer, "eps"):
            name, order = (
                {"weight": "gamma", "bias": "beta"}.get(stored.name, ""),
                tuple(range(rank)),
            )
        else:
            name = {"weight": "kernel", "bias": "bias"}.get(stored.name, "")
            order = (*range(2, rank), 1, 0) if rank > 1 else (0,)
        if len(places) != 1 or not name or getattr(stored.layer, "groups", 1) > 1:
            raise NoRule(f"{stored.name} of a {kind}, outside that layer")
        owner, access = places[0]
        return Laid(written((*owner.access_from(self.instance), *access, name)), order)

    def _arithmetic(self, symbol: str, *numbers: Any) -> str:
        """A size that varies is a tensor under tf.function, which Python's own cannot take."""
        result = self.results[0]
        is_whole = all(isinstance(n, int) for n in (*numbers, result.number))
        codes = [
            n.as_type("int32" if is_whole else "float32") if hasattr(n, "code") else repr(int(n))
            for n in numbers
        ]
        if (idle := {"+": f"{NUMBER}(0)", "*": f"{NUMBER}(1)"}.get(symbol)) in codes:
            return codes[codes[0] == idle]
        if not symbol.isalpha():
            return f"({codes[0]}) {symbol} ({codes[1]})"
        if symbol == "neg":
            return f"-({codes[0]})"
        if not result.free:
            return (
                "" if symbol in ("int", "float", "min", "max") else "math."
            ) + f"{symbol}({', '.join(codes)})"
        code = codes[0]
        if symbol in ("min", "max"):
            for other in codes[1:]:
                code = f"ops.{symbol}imum({code}, {other})"
        elif symbol not in ("int", "float"):
            code = f"ops.{symbol}({code})"
        return f"ops.cast({code}, 'int32')" if self.dtype == "int32" and not is_whole else code

    def _condition(self, symbol: str, left: Any, right: Any, holds: bool) -> list[Any]:
        test = f"{left} {symbol if holds else _OPPOSITES[symbol]} {right}"
        self.body.add(f"require({test}, 'the original takes another path at this size')")
        return []
