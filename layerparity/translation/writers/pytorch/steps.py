"""What PyTorch writes in its own way in a step: weights, devices, and arithmetic on sizes."""

from typing import Any

from layerparity.translation.ir.program import Module, Stored
from layerparity.translation.passes.instances import written
from layerparity.translation.writers.operands import NoRule, sequence
from layerparity.translation.writers.pytorch.operands import Tensor, torch_type
from layerparity.translation.writers.steps import StepWriter
from layerparity.translation.writers.table import Table, call

TABLE = Table()
# A weight's role -> how its name starts in torch's layers, and in the recurrent ones.
WEIGHTS = {
    "kernel": "weight",
    "bias": "bias",
    "table": "weight",
    "scale": "weight",
    "offset": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
RECURRENT_WEIGHTS = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias"}
# These keep a size free under `torch.export`, which `int` and `math.sqrt` would not.
_FUNCTIONS = {
    "neg": "-({})",
    "sqrt": "({}) ** 0.5",
    "int": "math.trunc({})",
    **{name: f"{name}({{}})" for name in ("abs", "min", "max", "round")},
}


class TorchStep(StepWriter):
    table, mode = TABLE, "self.training"

    @property
    def dtype(self) -> str:
        """That of the first result."""
        return torch_type(self.results[0].dtype)

    @property
    def module(self) -> Module:
        """The stock layer that makes this step."""
        assert self._module is not None
        return self._module

    def made(self, function: str, *given: Any, usual: str = "float32") -> str:
        """A new tensor, on the device of what this `forward` takes. `usual` is the type that the
        function gives by itself."""
        taken: Any = next((each for each in self._taken if isinstance(each, Tensor)), None)
        if taken is None:
            code = "nn.Buffer(torch.empty(0), persistent=False)"
            taken = written(self.instance.add("anchor", ("anchor",), code))
        dtype = None if self.dtype == usual else f"torch.{self.dtype}"
        return call(f"torch.{function}", *given, dtype=dtype, device=f"{taken}.device")

    def stock(self, code: str, names: dict[str, str] = WEIGHTS) -> str:
        """Build a layer that holds the module's weights. `names` are torch's for their roles."""
        penalties = {names[role]: each for role, each in self.module.penalties.items()}
        if penalties:
            given = {
                name: call("penalty", l1=a or None, l2=b or None)
                for name, (a, b) in penalties.items()
            }
            code = call("regularized", code, **given)
        return self.layer(code, is_filled=True)

    def _frozen(self, code: str) -> str:
        return f"frozen({code})"

    def _stored(self, stored: Stored) -> str:
        if stored.layer is not None:
            return self._of_a_layer(stored, stored.layer)
        owner, initializers = self.shared.instances[stored.owner], self.shared.initializers
        if stored.start is None:
            code = f"nn.Buffer({initializers.of_a_table(stored)}, persistent=False)"
        else:
            values = initializers.of_a_weight(stored, sequence(self.sizes_of(stored)))
            code = call(
                "nn.Parameter", values, requires_grad=None if stored.is_trainable else False
            )
        access = owner.add(stored, (f"{stored.name}_",), code)
        self.shared.filling.arrays[owner, access] = stored.array
        return written((*owner.access_from(self.instance), *access))

    def _of_a_layer(self, stored: Stored, module: Module) -> str:
        """A weight that a stock layer holds, and that is used outside it too."""
        places = list(self.shared.filling.layers.get(module, ()))
        if len(places) != 1 or stored.role not in WEIGHTS:
            raise NoRule(f"{stored.name} of a {module.class_name}, outside that layer")
        owner, access = places[0]
        return written((*owner.access_from(self.instance), *access, WEIGHTS[stored.role]))

    def _arithmetic(self, symbol: str, numbers: list[Any]) -> str:
        codes = [f"{each}" for each in numbers]
        if not symbol.isalpha():
            return f"({codes[0]}) {symbol} ({codes[1]})"
        return _FUNCTIONS.get(symbol, f"math.{symbol}({{}})").format(", ".join(codes))
