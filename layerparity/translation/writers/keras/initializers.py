"""How each weight of a new model starts: as Keras's initializer, or as a table in a file."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from layerparity.translation.ir.program import Module, Program, Start, Stored
from layerparity.translation.writers.tables import LARGEST_WRITTEN_TABLE, Tables, shortest
from parity_core.vocabulary import Op

# Keras's own choice, which needs no keyword.
_DEFAULTS = {
    "kernel": "'glorot_uniform'",
    "bias": "'zeros'",
    "scale": "'ones'",
    "offset": "'zeros'",
}
_KEYWORDS = {
    "kernel": "kernel_initializer",
    "recurrent_kernel": "recurrent_initializer",
    "bias": "bias_initializer",
    "table": "embeddings_initializer",
    "scale": "gamma_initializer",
    "offset": "beta_initializer",
}
# (the kind of draw, its variance times the fan, which fan) -> the initializer
_BY_FANS = {
    ("uniform", 1 / 3, "in"): "fan_in_uniform",
    ("uniform", 1, "average"): "'glorot_uniform'",
    ("uniform", 2, "in"): "'he_uniform'",
    ("normal", 1, "average"): "'glorot_normal'",
    ("normal", 1, "in"): "'lecun_normal'",
    ("normal", 2, "in"): "'he_normal'",
    ("normal", 2, "out"): "fan_out_normal",
    ("uniform", 1 / 3, "window"): "depthwise_uniform",
    ("normal", 2, "window"): "depthwise_normal",
}


class Initializers:
    """`tables` are for the file. Those that differ between the instances of a class are not among
    them, and are set by their paths."""

    def __init__(self, program: Program) -> None:
        self.tables = Tables()
        steps = list(program.root.steps())
        layers = {
            step.layer.module for step in steps if step.layer and step.op in (Op.LINEAR, Op.CONV)
        }
        # Several initializers may fit a square kernel. The one that fits most layers is meant.
        self._votes = Counter(code for layer in layers for code in set(_for_a_kernel(layer, False)))
        self._contents: dict[tuple[str, str], set[bytes]] = defaultdict(set)
        for stored in (step.arguments["stored"] for step in steps if step.op is Op.STORED):
            if stored.start is None and stored.layer is None:
                self._contents[stored.owner.class_key, stored.name].add(stored.array.tobytes())

    def of_a_layer(self, module: Module, op: Op, is_depthwise: bool) -> dict[str, str]:
        """As keywords. A bias that torch draws uniformly starts at zero, as Keras's all do."""
        found = {}
        for role, start in module.starts.items():
            code = _for_any_shape(start)
            if role == "kernel" and op in (Op.LINEAR, Op.CONV):
                fitting = [*_for_a_kernel(module, is_depthwise)]
                code = fitting[0] if is_depthwise else max(fitting, key=self._votes.__getitem__)
            is_idle = code == _DEFAULTS.get(role) or (role, start.kind) == ("bias", "uniform")
            if role in _KEYWORDS and not is_idle:
                found[
                    "depthwise_initializer"
                    if is_depthwise and role == "kernel"
                    else _KEYWORDS[role]
                ] = code
        return found

    def of_a_weight(self, stored: Stored) -> str | None:
        """None for a table that is set by its path."""
        if stored.start is not None:
            return _for_a_plain_weight(stored.start, stored.shape)
        if len(self._contents[stored.owner.class_key, stored.name]) > 1:
            return None
        array = stored.array
        if array.dtype != bool and np.isfinite(array).all() and array.size:
            if array.min() == array.max():
                return _constant(shortest(array.flat[0]))
            if array.size <= LARGEST_WRITTEN_TABLE:
                values = np.reshape([*map(shortest, array.flat)], array.shape).tolist()
                return f"initializers.Constant({values})"
        return f"stored_table({self.tables.name_for(stored.name, array)!r})"


def _constant(value: float) -> str:
    return {0: "'zeros'", 1: "'ones'"}.get(value, f"initializers.Constant({value!r})")  # type: ignore[call-overload]


def _for_any_shape(start: Start) -> str:
    mean, deviation = start.mean, start.deviation
    if start.kind == "unknown":
        return _DEFAULTS["kernel"]
    if start.kind == "constant":
        return _constant(mean)
    if start.kind == "uniform":
        low, high = (_rounded(mean + sign * deviation * math.sqrt(3)) for sign in (-1, 1))
        return f"initializers.RandomUniform({low}, {high})"
    if mean:
        return f"initializers.RandomNormal({_rounded(mean)}, {_rounded(deviation)})"
    return f"normal({_rounded(deviation)})"


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _for_a_plain_weight(start: Start, shape: tuple[int, ...]) -> str:
    """Glorot's rule treats both axes of a matrix alike, so it holds in torch's order too."""
    fans = {"average": sum(shape) / 2} if len(shape) == 2 else {}
    return next(_by_fans(start, fans), _for_any_shape(start))


def _for_a_kernel(module: Module, is_depthwise: bool) -> Iterator[str]:
    """All that fit. The plain number comes last."""
    if start := module.starts.get("kernel"):
        *window, given, made = module.units[0]["kernel"].shape
        area = math.prod(window)
        fans = {"in": area * given, "out": area * made, "average": area * (given + made) / 2}
        yield from _by_fans(start, {"window": area} if is_depthwise else fans)
        yield _for_any_shape(start)


def _by_fans(start: Start, fans: dict[str, float]) -> Iterator[str]:
    for (kind, scale, fan), code in _BY_FANS.items():
        is_alike = kind == start.kind and fan in fans and not start.mean
        if is_alike and math.isclose(start.deviation**2 * fans[fan], scale, rel_tol=1e-3):
            yield code
