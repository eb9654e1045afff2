"""How each weight of a new model starts: by an initializer of `nn.init`'s kind, or from a file."""

import math
from collections import Counter

import numpy as np

from layerparity.translation.ir.program import Module, Program, Start, Stored
from layerparity.translation.writers.pytorch.operands import torch_type
from layerparity.translation.writers.tables import LARGEST_WRITTEN_TABLE, Tables, shortest
from parity_core.arrays import Array
from parity_core.vocabulary import Op

# They are Keras's defaults, and those of the helpers `init_weights` and `recurrent`.
USUAL = {
    "kernel": "nn.init.xavier_uniform_",
    "recurrent_kernel": "nn.init.orthogonal_",
    "bias": "nn.init.zeros_",
    "scale": "nn.init.ones_",
    "offset": "nn.init.zeros_",
}
WITH_A_KERNEL = (Op.LINEAR, Op.CONV, Op.CONV_TRANSPOSE)
# (the kind of draw, its variance times the fan, which fan) -> the initializer
_BY_FANS = {
    ("uniform", 1, "average"): "nn.init.xavier_uniform_",
    ("uniform", 2, "in"): "nn.init.kaiming_uniform_",
    ("normal", 1, "average"): "nn.init.xavier_normal_",
    ("normal", 2, "in"): "nn.init.kaiming_normal_",
}
_OF_ZERO_AND_ONE = {0.0: "zeros", 1.0: "ones"}


class Initializers:
    """`kernel` is how most layers' kernels start, and is None if the model has no such layer."""

    def __init__(self, program: Program) -> None:
        self.tables = Tables()
        steps = (step for step in program.root.steps() if step.op in WITH_A_KERNEL)
        layers = dict.fromkeys(step.layer.module for step in steps if step.layer)
        votes = Counter(self.of_a_layer(each).get("kernel", USUAL["kernel"]) for each in layers)
        self.kernel = max(votes, key=votes.__getitem__, default=None)

    def of_a_layer(self, module: Module) -> dict[str, str]:
        """By role."""
        weights = module.units[0] if module.units else {}
        known = (role for role in module.starts if role in weights)
        return {role: _initializer(module.starts[role], weights[role].shape) for role in known}

    def of_a_weight(self, stored: Stored, sizes: str) -> str:
        """The code of a new tensor of these sizes."""
        start, dtype = stored.start, torch_type(stored.array.dtype.name)
        assert start is not None
        sizes = sizes if not stored.shape else sizes[1:-1].removesuffix(",")
        sizes += "" if dtype == "float32" else f", dtype=torch.{dtype}"
        if start.kind == "constant" and start.mean in _OF_ZERO_AND_ONE:
            return f"torch.{_OF_ZERO_AND_ONE[start.mean]}({sizes})"
        if start.kind == "constant":
            return f"torch.ones({sizes}) * {start.mean!r}"
        # torch takes the last axis of a matrix for its inputs, and a plain weight is not turned.
        shape = stored.shape[::-1] if len(stored.shape) == 2 else ()
        initializer, empty = _initializer(start, shape), f"torch.empty({sizes})"
        if initializer.startswith("partial("):
            return initializer.removeprefix("partial(").replace(",", f"({empty},", 1)
        return f"{initializer}({empty})"

    def of_a_table(self, stored: Stored) -> str:
        array = stored.array.astype(torch_type(stored.array.dtype.name))
        if _fits_the_source(array):
            values = np.reshape([*map(shortest, array.flat)], array.shape).tolist()
            return f"torch.tensor({values})"
        return f"stored_table({self.tables.name_for(stored.name, array)!r})"


def _fits_the_source(array: Array) -> bool:
    is_usual = array.dtype in (np.float32, np.int64)
    return is_usual and 0 < array.size <= LARGEST_WRITTEN_TABLE and bool(np.isfinite(array).all())


def _initializer(start: Start, shape: tuple[int, ...]) -> str:
    """`shape` is in the neutral layout: a window, the inputs and the outputs."""
    mean, deviation = start.mean, start.deviation
    if start.kind == "constant" and mean in _OF_ZERO_AND_ONE:
        return f"nn.init.{_OF_ZERO_AND_ONE[mean]}_"
    if start.kind == "constant":
        return f"partial(nn.init.constant_, val={mean!r})"
    if start.kind == "orthogonal":
        gain = f"partial(nn.init.orthogonal_, gain={_rounded(deviation)})"
        return "nn.init.orthogonal_" if deviation == 1 else gain
    if by_fans := _by_fans(start, shape):
        return by_fans
    if start.kind == "uniform":
        low, high = (_rounded(mean + sign * deviation * math.sqrt(3)) for sign in (-1, 1))
        return f"partial(nn.init.uniform_, a={low}, b={high})"
    spread = f"std={_rounded(deviation)}" + (f", mean={_rounded(mean)}" if mean else "")
    if start.kind == "truncated":
        return f"truncated_normal({spread})"
    return f"partial(nn.init.normal_, {spread})"


def _by_fans(start: Start, shape: tuple[int, ...]) -> str | None:
    """Keras counts the fans of a depthwise kernel the other way round, so each fan is tried."""
    if not start.fan or len(shape) < 2:
        return None
    area, given, made = math.prod(shape[:-2]), shape[-2], shape[-1]
    fans = {"in": area * given, "out": area * made, "average": area * (given + made) / 2}
    for fan in (start.fan, *fans):
        if math.isclose(start.deviation**2 * fans[fan], start.scale, rel_tol=1e-6):
            other = f"variance_scaling({_rounded(start.scale)}, {fan!r}, {start.kind!r})"
            return _BY_FANS.get((start.kind, start.scale, fan), other)  # type: ignore[arg-type]
    return None


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")
