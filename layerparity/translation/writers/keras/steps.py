"""What Keras writes in its own way in a step: weights, and arithmetic on sizes."""

import builtins
from typing import Any

from layerparity.translation.ir.program import Module, Stored, number_in
from layerparity.translation.passes.instances import written
from layerparity.translation.passes.syntax import NUMBER
from layerparity.translation.writers.keras.operands import keras_type, typed
from layerparity.translation.writers.operands import NoRule, sequence
from layerparity.translation.writers.steps import StepWriter
from layerparity.translation.writers.table import Table
from parity_core.vocabulary import Op

TABLE = Table()
# A weight's role -> the attribute of Keras's layer that holds it.
_WEIGHTS = {
    "kernel": "kernel",
    "bias": "bias",
    "table": "embeddings",
    "scale": "gamma",
    "offset": "beta",
}


class KerasStep(StepWriter):
    table, mode = TABLE, "training"

    @property
    def dtype(self) -> str:
        """That of the first result."""
        return keras_type(self.results[0].dtype)

    def initializers(self, is_depthwise: bool = False) -> dict[str, str]:
        """The keywords that make a stock layer's weights start as the module's do."""
        return self.shared.initializers.of_a_layer(self._module, self.op, is_depthwise)

    def seed(self) -> str:
        """The code of the generator that this instance draws its random numbers from."""
        return written(self.instance.add("seed", ("seed",), "keras.random.SeedGenerator()"))

    def _frozen(self, code: str) -> str:
        """A frozen batch norm would stop using the batch's statistics, which torch's does not."""
        if self.op is Op.BATCH_NORM:
            return code
        return f"{code[:-1]}, trainable=False)".replace("(, ", "(")

    def _stored(self, stored: Stored) -> str:
        if stored.layer is not None:
            return self._of_a_layer(stored, stored.layer)
        owner = self.shared.instances[stored.owner]
        settings = [f"shape={sequence(self.sizes_of(stored))}"]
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
