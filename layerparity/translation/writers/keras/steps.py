"""One step as code: by its rule, or as a weight, a size or arithmetic on sizes."""

import builtins
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Protocol

from layerparity.translation.ir.program import Module, Step, Stored, Value, number_in
from layerparity.translation.ir.refusing import code_at
from layerparity.translation.passes.instances import Access, Instance, written
from layerparity.translation.passes.statements import Body
from layerparity.translation.passes.syntax import NUMBER
from layerparity.translation.writers.keras.initializers import Initializers
from layerparity.translation.writers.keras.operands import (
    NoRule,
    Tensor,
    keras_type,
    literal,
    sequence,
    typed,
)
from layerparity.translation.writers.keras.rules import LAYER_RULES, RULES
from layerparity.translation.writers.keras.rules.table import Rule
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
# A weight's role -> the attribute of Keras's layer that holds it.
_WEIGHTS = {
    "kernel": "kernel",
    "bias": "bias",
    "table": "embeddings",
    "scale": "gamma",
    "offset": "beta",
}


@dataclass
class Filling:
    """Where the weights go: arrays to variables, and each stock module to its Keras layers."""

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
    initializers: Initializers


class StepWriter:
    """It is the `Context` of a rule. `place` tells a step from all others of its `call`."""

    def __init__(
        self, shared: Shared, instance: Instance, body: Body, step: Step, place: Any
    ) -> None:
        self.shared, self.instance, self.body, self.step = shared, instance, body, step
        self.op, self.results, self._place, self._count = step.op, step.outputs, place, 0
        self._module = step.layer.module if step.layer else None
        # The only layers that a function's rule builds are dropouts.
        self._path = step.layer.path if step.layer else ("dropout",)

    @property
    def dtype(self) -> str:
        return keras_type(self.results[0].dtype)

    def is_used(self, value: Value) -> bool:
        return value in self.shared.used

    def variables(self, code: str, *names: str) -> list[str]:
        return self.body.add(code, *names)

    def size(self, setting: str, value: Any) -> str:
        source = self._module.argument_sources.get(setting, "") if self._module else ""
        layer = next((part for part in reversed(self._path) if not part.isdigit()), "layer")
        usual = _ARGUMENTS.get(setting, setting).format(layer=layer)
        return f"{NUMBER}({value!r}, {source!r}, {usual!r})"

    def initializers(self, is_depthwise: bool = False) -> dict[str, str]:
        assert self._module is not None
        return self.shared.initializers.of_a_layer(self._module, self.op, is_depthwise)

    def seed(self) -> str:
        return written(self.instance.add("seed", ("seed",), "keras.random.SeedGenerator()"))

    def layer(
        self, code: str, suffix: str = "", is_filled: bool = False, is_listed: bool = False
    ) -> str:
        self._count += 1
        module, path = self._module, self._path
        if is_listed and not path[-1].isdigit():
            path = (*path, "0")
        # A frozen batch norm would stop using the batch's statistics, which torch's does not.
        if is_filled and module and module.is_frozen and self.op is not Op.BATCH_NORM:
            code = f"{code[:-1]}, trainable=False)".replace("(, ", "(")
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
            Op.TRAINING: lambda: "training",
            Op.GUARD: self._guard,
            Op.FOREIGN: self._foreign,
        }
        if self.op in own:
            result = own[self.op](*(arguments[name] for name in self.op.parameters))
        elif self.step.layer:
            result = LAYER_RULES[self.op].write(self, **arguments)
        elif self.op in RULES:
            result = RULES[self.op](self, **arguments)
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

    def _stored(self, stored: Stored) -> str:
        if stored.layer is not None:
            return self._of_a_layer(stored, stored.layer)
        owner, sizes = self.shared.instances[stored.owner], list[Any](stored.shape)
        for axis, size in enumerate(stored.shape):
            if size > 1 and stored.is_trainable:
                source = stored.size_sources[axis] if stored.size_sources else ""
                sizes[axis] = f"{NUMBER}({size}, {source!r}, {stored.name + '_size'!r})"
        settings = [f"shape={sequence(sizes)}"]
        if (dtype := keras_type(stored.array.dtype.name)) != "float32":
            settings.append(f"dtype={dtype!r}")
        if dtype == "int32" and (stored.array.astype(dtype) != stored.array).any():
            raise NoRule("a table of integers beyond int32")
        initializer = self.shared.initializers.of_a_weight(stored)
        if initializer != "'glorot_uniform'":
            settings.append(f"initializer={initializer or repr('zeros')}")
        if not stored.is_trainable:
            settings.append("trainable=False")
        access = owner.add(stored, (f"{stored.name}_",), f"self.add_weight({', '.join(settings)})")
        self.shared.filling.by_path += [(owner, access)] * (initializer is None)
        self.shared.filling.arrays[owner, access] = stored.array
        return written((*owner.access_from(self.instance), *access))

    def _of_a_layer(self, stored: Stored, module: Module) -> str:
        """A weight that a Keras layer holds, and that is used outside it too."""
        places = list(self.shared.filling.layers.get(module, ()))
        code = self.shared.filling.codes.get(module, "")
        if len(places) != 1 or stored.role not in _WEIGHTS or code.startswith("layers.Depthwise"):
            raise NoRule(f"{stored.name} of a {module.class_name}, outside that layer")
        name = "scale" if code.startswith("layers.RMSNorm") else _WEIGHTS[stored.role]
        owner, access = places[0]
        return written((*owner.access_from(self.instance), *access, name))

    def _arithmetic(self, symbol: str, numbers: list[Any]) -> str:
        """A size that varies is a tensor under tf.function, which Python's own cannot take."""
        result = self.results[0]
        is_whole = isinstance(result.number, int) and not any(isinstance(n, float) for n in numbers)
        if all(isinstance(number_in(n), bool) for n in self.step.arguments["numbers"]):
            return f"({numbers[0]}) {symbol} ({numbers[1]})"
        codes = [typed(each, "int32" if is_whole else "float32") for each in numbers]
        if (idle := {"+": f"{NUMBER}(0)", "*": f"{NUMBER}(1)"}.get(symbol)) in codes:
            return codes[1] if codes[0] == idle else codes[0]
        if not symbol.isalpha():
            return f"({codes[0]}) {symbol} ({codes[1]})"
        if symbol == "neg":
            return f"-({codes[0]})"
        if not result.free:
            function = symbol if symbol in vars(builtins) else f"math.{symbol}"
            return f"{function}({', '.join(codes)})"
        code = codes[0]
        if symbol in ("min", "max"):
            for other in codes[1:]:
                code = f"ops.{symbol}imum({code}, {other})"
        elif symbol not in ("int", "float"):
            code = f"ops.{symbol}({code})"
        return f"ops.cast({code}, 'int32')" if self.dtype == "int32" and not is_whole else code

    def _guard(self, condition: Any, holds: bool) -> list[Any]:
        """A merged program's conditions must all hold."""
        line = self.step.line
        message = f"the original takes another path here: {PurePath(line).name}: {code_at(line)}"
        self.body.add(f"require({condition}, {message.removesuffix(': ')!r})")
        return []
