"""Running a side on other weights than its own, which are never touched."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Weight
from parity_core.operations import Hook, Operation, Proceed, Tensors
from parity_core.rounding import BFLOAT16
from weight_transfer.models.tensors import Tensor

# Each weight reads the same random numbers from its own starting point, this far from the last.
STRIDE = 101


class StandIns(Hook):
    def __init__(self, weights: Iterable[Weight], value_of: Callable[[Weight], Array]) -> None:
        self.weights, self.value_of = {weight.key: weight for weight in weights}, value_of

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        convert = operation.converter
        if weight := self.weights.get(id(operation.reads)):
            return [convert.to_tensor(self.value_of(weight))]
        if self.weights.keys().isdisjoint(map(id, operation.operands)):
            return proceed(operation)
        operands = [
            convert.to_tensor(self.value_of(self.weights[id(t)]), t) if id(t) in self.weights else t
            for t in operation.operands
        ]
        return proceed(replace(operation, operands=operands))


class RandomWeights:
    """Well scaled: values stay near 1 from layer to layer, and no weight switches another off.

    They are made when asked for, so they take no memory. Any half precision holds them exactly.
    """

    def __init__(self, tensors: Sequence[Tensor], is_coarse: bool) -> None:
        self._tensors = {w.key: (i, t) for i, t in enumerate(tensors) for w in t.weights}
        self._starts = {key: index * STRIDE for index, key in enumerate(self._tensors)}
        size = max((w.size for t in tensors for w in t.weights), default=0) + STRIDE * len(
            self._starts
        )
        self._uniform = np.random.default_rng(0).random(size, np.float32) - np.float32(0.5)
        self._is_coarse = is_coarse

    def __contains__(self, weight: Weight) -> bool:
        return weight.key in self._tensors

    def __call__(self, weight: Weight) -> Array:
        tensor, start = self._tensors[weight.key][1], self._starts[weight.key]
        uniform = self._uniform[start : start + weight.size].reshape(weight.shape)
        sides = [size for size in (tensor.shape if tensor.role else weight.shape) if size > 1]
        is_offset = (
            tensor.follows not in (None, "variance", "recurrent_kernel")
            or "bias" in weight.own_name
        )
        if is_offset or tensor.role == "table":
            values = uniform * np.float32(1 if is_offset else 2)
        elif len(sides) < 2 and tensor.role not in ("kernel", "recurrent_kernel"):
            values = uniform * np.float32(0.8) + np.float32(1)
        else:
            fan_in = (
                tensor.size // tensor.shape[-1]
                if tensor.role
                else weight.size // max(sides[0], sides[-1])
            )
            values = uniform * np.float32(np.sqrt(12 / fan_in))
        values = BFLOAT16.rounded(values) if self._is_coarse else values
        return np.asarray(values, weight.dtype)
