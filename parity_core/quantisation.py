"""The rounding of a quantised file, played out on the model that it was made from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parity_core.arrays import Array, is_float
from parity_core.operations import LOOKUPS, Effect, Operation, Proceed, Tensors
from parity_core.rounding import Precision, Shaken, stepped

STEPS = 255
# Where ReLU, sigmoid, tanh, ReLU6, SiLU, GELU and hard swish end, and where masks begin.
_BOUNDS, _MASK = (0, 1, -1, 6, -0.2785, -0.17, -0.375), 1e3


@dataclass(frozen=True)
class Int8(Precision):
    """Weights of `least_size` values or more are integers. With `is_calibrated`, so is every
    result, and else only what meets such a weight."""

    name: str = "int8"
    floor: float = 2.0**-7
    least_size: int = 0
    is_per_channel: bool = False
    is_calibrated: bool = False

    def shaken(self, look: int) -> Shaken:
        return _Requantised(look, self)

    def stepped(self, array: Array, rng: np.random.Generator) -> Array:
        """A rare value may leave an inner tensor's calibrated range. Milder ones do not."""
        if not (self.is_calibrated and is_float(array) and len(np.unique(array)) > 2):
            return stepped(array, rng)
        milder = (array + rng.permuted(array) + array.mean()) / 3
        return np.where(array == 0, 0, milder).astype(array.dtype)


def is_clipped(values: Array, low: float, high: float) -> bool:
    """Whether any reach an end of their calibrated range that no activation explains."""
    step = (high - low) / STEPS
    ends = ((low, values < low + step / 2), (high, values > high - step / 2))
    return any(
        reached.any() and abs(end) < _MASK and np.abs(np.subtract(_BOUNDS, end)).min() > step
        for end, reached in ends
    )


def dithered(array: Array, rng: np.random.Generator) -> Array:
    """Each value moved by up to a step, so that all rounds anew. Zeros and masks stay."""
    if not is_float(array) or len(np.unique(array)) < 3:
        return array
    moved = array + rng.uniform(-1, 1, array.shape) * np.ptp(array) / STEPS
    return np.where(array == 0, 0, moved.clip(array.min(), array.max())).astype(array.dtype)


class _Requantised(Shaken):
    """An even error of up to half a step stands for rounding, so that each look is a new one."""

    precision: Int8

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        convert, precision = operation.converter, self.precision
        computes = operation.effect is not Effect.MOVES or operation.name in LOOKUPS
        are_weights = [
            id(t) not in self._results
            and len(t.shape) > 1
            and np.prod(tuple(t.shape)) >= precision.least_size
            for t in operation.operands
        ]
        if computes and any(are_weights):
            operands = [
                self._rounded(operation, tensor, is_weight) if len(tensor.shape) > 1 else tensor
                for tensor, is_weight in zip(operation.operands, are_weights, strict=True)
            ]
            operation = replace(operation, operands=operands)
        results = list(proceed(operation))
        if computes and precision.is_calibrated:
            results = [
                t if convert.is_view(t, operation.operands) else self._rounded(operation, t, False)
                for t in results
            ]
        self._note(operation, results)
        return results

    def _rounded(self, operation: Operation, tensor: Any, is_weight: bool) -> Any:
        convert = operation.converter
        values = convert.to_numpy(tensor, copy=False)
        if not is_float(values) or values.size < 2:
            return tensor
        sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
        sides = [axis for axis, size in enumerate(values.shape) if size > 1]
        kept = sides[convert.output_axis] if is_weight and self.precision.is_per_channel else None
        largest = sizes.max(tuple(axis for axis in sides if axis != kept), keepdims=True)
        error = self._rng.uniform(-1, 1, values.shape) * largest / STEPS * (sizes > 0)
        return convert.with_values(tensor, (values + self._sign * error).astype(values.dtype))
