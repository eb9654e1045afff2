"""Finding the activations that a framework has spelled out, as TensorFlow does with GELU.

Libraries write one activation in many ways, so it is known by its values and not by its steps.
Each chain of pointwise steps on one tensor is evaluated on a probe, and compared with known ones.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from layerparity.translation.ir.program import Program, Step, Value, is_tensor
from parity_core.arrays import Array
from parity_core.vocabulary import Op

# Close together where activations bend, and far out, where a chain might clip.
_OUTWARD = np.geomspace(1e-3, 1e9, 49)
PROBE = np.concatenate([np.linspace(-9, 9, 145) + 0.01, _OUTWARD, -_OUTWARD])
# Constants are rounded to float32. The two GELUs are a thousand times further apart.
SAME_WITHIN = 4e-7
# No activation takes more steps than this.
LONGEST_CHAIN = 12

_erf = np.vectorize(math.erf)


def _sigmoid(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: np.divide,
    Op.POW: np.power,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.NEG: np.negative,
    Op.SQUARE: np.square,
    Op.ERF: _erf,
    Op.TANH: np.tanh,
    Op.SIGMOID: _sigmoid,
    Op.SOFTPLUS: lambda x, beta: np.logaddexp(0, beta * x) / beta,
    Op.RELU: lambda x: np.maximum(x, 0),
    Op.RELU6: lambda x: np.clip(x, 0, 6),
    Op.GELU: _gelu,
    Op.SILU: lambda x: x * _sigmoid(x),
    Op.MISH: lambda x: x * np.tanh(np.logaddexp(0, x)),
    Op.LOG_SIGMOID: lambda x: -np.logaddexp(0, -x),
    Op.HARD_SIGMOID: lambda x: np.clip(x + 3, 0, 6) / 6,
    Op.HARD_SWISH: lambda x: x * np.clip(x + 3, 0, 6) / 6,
}
_SETTINGS: list[tuple[Op, dict[str, Any]]] = [
    *((Op.GELU, {"approximate": each}) for each in (False, True)),
    *((op, {}) for op in (Op.SILU, Op.MISH, Op.LOG_SIGMOID, Op.HARD_SIGMOID, Op.HARD_SWISH)),
]
_KNOWN = [(op, settings, _FUNCTIONS[op](PROBE, *settings.values())) for op, settings in _SETTINGS]

# For a value: by each earlier tensor that it is a function of, that function of the probe.
Curves = dict[Value, Array]


def recognise_activations(program: Program) -> None:
    """In place. The steps that an activation replaces stay, and are no longer needed."""
    curves: dict[Value, Curves] = {}
    for step in program.root.steps():
        if step.op in _FUNCTIONS and step.outputs[0].dtype == "float32":
            curves[step.outputs[0]] = found = _curves_of(step, curves)
            _replace_if_known(step, found)


def _curves_of(step: Step, curves: dict[Value, Curves]) -> Curves:
    given = [step.arguments[name] for name in step.op.parameters]
    if any(isinstance(each, Value) and not is_tensor(each) for each in given):
        return {}

    def of(x: Value) -> Curves:
        is_here = x.step is not None and x.step.scope is step.scope
        return (curves.get(x, {}) if is_here else {}) | {x: PROBE}

    known = {each: of(each) for each in given if is_tensor(each)}
    shared = [x for x in next(iter(known.values())) if all(x in each for each in known.values())]
    with np.errstate(all="ignore"):
        return {
            x: _FUNCTIONS[step.op](*(known[each][x] if is_tensor(each) else each for each in given))
            for x in shared[-LONGEST_CHAIN:]
        }


def _replace_if_known(step: Step, found: Curves) -> None:
    for x, curve in found.items():
        for op, settings, wanted in _KNOWN if x.dtype == "float32" else ():
            allowed = SAME_WITHIN * np.maximum(np.abs(wanted), np.minimum(np.abs(PROBE), 10))
            if (np.abs(curve - wanted) <= allowed + SAME_WITHIN * 1e-3).all():
                step.op, step.arguments = op, {"x": x, **settings}
                return
