"""How each weight is drawn in a new model, as its Keras initializer says."""

import ast
import inspect
import math
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from layerparity.translation.ir.program import Start
from parity_core.arrays import Array, sample_of
from parity_core.backends.generators import generators_kept
from parity_core.backends.tensorflow_keras.libraries import libraries
from parity_core.layers import Unit
from parity_core.source_lines import calls_within

# Of a normal draw's deviation, this much is left when it is cut at two.
_LEFT_BY_TRUNCATION = 0.87962566103423978
_KINDS = {"uniform": "uniform", "untruncated_normal": "normal", "truncated_normal": "truncated"}
_FANS = {"fan_in": "in", "fan_out": "out", "fan_avg": "average"}
# A weight's own name -> the attribute that holds its initializer, where the two differ.
_ATTRIBUTES = {
    "recurrent_kernel": "recurrent_initializer",
    "depthwise_kernel": "depthwise_initializer",
    "pointwise_kernel": "pointwise_initializer",
}


def of_a_layer(layer: Any, unit: Unit) -> dict[str, Start]:
    """By role."""
    layer = getattr(layer, "forward_layer", layer)
    layer, found = getattr(layer, "cell", layer), {}
    for slot in (
        each for each in unit.slots if each.role not in ("mean", "variance", "recurrent_bias")
    ):
        name = slot.weight.own_name
        usual = getattr(layer, _ATTRIBUTES.get(name, f"{name}_initializer"), None)
        initializer = getattr(layer, "depthwise_initializer", None) if name == "kernel" else None
        if initializer := initializer or usual:
            found[slot.role] = _start_of(initializer, slot.weight.shape)
    if getattr(layer, "unit_forget_bias", False) and "bias" in found:
        found["forget_bias"] = Start("constant", 1.0)
    return found


def of_a_weight(layer: Any, attribute: str, values: Array) -> Start:
    """Keras forgets a plain weight's initializer, so that is read from the layer's source."""
    for code, names in _initializers_in_the_source(layer, attribute):
        with suppress(Exception):  # It may need the variables of a call that is long over.
            initializer = eval(code, names, {"self": layer})
            library = next(each for each in libraries() if isinstance(layer, each.layers.Layer))
            return _start_of(library.initializers.get(initializer), values.shape)
    return _like(values)


def _initializers_in_the_source(layer: Any, attribute: str) -> Iterator[tuple[str, dict[str, Any]]]:
    methods = (
        vars(base).get(name) for base in type(layer).__mro__ for name in ("build", "__init__")
    )
    for method in map(inspect.unwrap, filter(inspect.isfunction, methods)):
        with suppress(OSError, SyntaxError):  # It was typed at a prompt.
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
                if (
                    isinstance(node, ast.Assign)
                    and ast.unparse(node.targets[0]) == f"self.{attribute}"
                ):
                    for call in calls_within(node.value, "add_weight"):
                        given = (
                            ast.unparse(x.value) for x in call.keywords if x.arg == "initializer"
                        )
                        if code := next(given, "'glorot_uniform'" if len(call.args) < 2 else ""):
                            yield code, dict(method.__globals__)


def _start_of(initializer: Any, shape: tuple[int, ...]) -> Start:
    kinds = {base.__name__ for base in type(initializer).__mro__}
    if "VarianceScaling" in kinds and initializer.distribution in _KINDS:
        fan, scale = _FANS[initializer.mode], float(initializer.scale)
        deviation = math.sqrt(scale / max(_fans_of(initializer, shape)[fan], 1))
        return Start(_KINDS[initializer.distribution], 0.0, deviation, fan, scale)
    if "RandomUniform" in kinds:
        low, high = float(initializer.minval), float(initializer.maxval)
        return Start("uniform", (low + high) / 2, (high - low) / math.sqrt(12))
    if "TruncatedNormal" in kinds:
        return Start("truncated", float(initializer.mean), initializer.stddev * _LEFT_BY_TRUNCATION)
    if "RandomNormal" in kinds:
        return Start("normal", float(initializer.mean), float(initializer.stddev))
    if "Orthogonal" in kinds and len(shape) > 1:
        return Start("orthogonal", 0.0, float(initializer.gain))
    with generators_kept():
        return _like(np.asarray(initializer(shape, dtype="float32")))


def _fans_of(initializer: Any, shape: tuple[int, ...]) -> dict[str, float]:
    """Keras takes a weight's last two axes for its inputs and outputs, unless it is told others."""
    axes = getattr(initializer, "input_axes", None), getattr(initializer, "output_axes", None)
    if axes[0] is not None and axes[1] is not None:
        given, made = (math.prod(shape[axis] for axis in each or ()) for each in axes)
    else:
        given, made = (
            math.prod(shape[:-2]) * size
            for size in (1, 1, *shape, *shape[:1] * (len(shape) == 1))[-2:]
        )
    return {"in": given, "out": made, "average": (given + made) / 2}


def _like(values: Array) -> Start:
    """A draw with their spread. A trained gain still lies around 1, and starts there."""
    sample = sample_of(values).astype(np.float64)
    if not sample.size or values.min() == values.max():
        return Start("constant", float(str(values.flat[0])) if values.size else 0.0)
    if 0.5 < sample.mean() < 2 and sample.std() < sample.mean():
        return Start("constant", 1.0)
    return Start("normal", 0.0, float(f"{math.sqrt(np.mean(sample**2)):.1g}"))
