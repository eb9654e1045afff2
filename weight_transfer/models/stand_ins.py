"""Running a side on other weights than its own, which are never touched.

A model's own weights may prove nothing: fresh biases are all zero, and fresh scales all one, so any
pairing of them agrees. The proof therefore uses random weights that are all different. A hook hands
them to each operation in place of the real ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Weight
from parity_core.layers.tensors import ValueOf
from parity_core.operations import Hook, Operation, Proceed, Tensors
from parity_core.rounding import BFLOAT16
from weight_transfer.models.tensors import NamedTensor

# Each weight reads the same random numbers from its own starting point, this far from the last.
STRIDE = 101
# The width of the range that each sort of weight is drawn from. That of a scale lies around 1, and
# keeps a variance well above 0.
OFFSET_WIDTH, TABLE_WIDTH, SCALE_WIDTH = 1.0, 2.0, 0.8
# Of a uniform distribution of width 1.
UNIFORM_VARIANCE = 1 / 12


class StandIns(Hook):
    def __init__(self, weights: Iterable[Weight], value_of: ValueOf) -> None:
        self._weights = {weight.key: weight for weight in weights}
        self._value_of = value_of

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        convert = operation.converter
        if weight := self._weights.get(id(operation.reads)):
            return [convert.to_tensor(self._value_of(weight))]
        if self._weights.keys().isdisjoint(map(id, operation.operands)):
            return proceed(operation)
        operands = list(operation.operands)
        for slot, tensor in enumerate(operands):
            if weight := self._weights.get(id(tensor)):
                operands[slot] = convert.to_tensor(self._value_of(weight), tensor)
        return proceed(replace(operation, operands=operands))


class RandomWeights:
    """Well scaled: values stay near 1 from layer to layer, and no weight switches another off.

    They are made when asked for, so they take no memory. With `is_coarse`, any half precision holds
    them exactly.
    """

    def __init__(self, tensors: Sequence[NamedTensor], is_coarse: bool) -> None:
        self._is_coarse = is_coarse
        # Both by the key of a weight.
        self._tensors = {weight.key: tensor for tensor in tensors for weight in tensor.weights}
        self._starts = {key: position * STRIDE for position, key in enumerate(self._tensors)}
        largest = max((weight.size for tensor in tensors for weight in tensor.weights), default=0)
        count = largest + STRIDE * len(self._starts)
        # Of width 1, around 0.
        self._uniform = np.random.default_rng(0).random(count, np.float32) - np.float32(0.5)

    def __contains__(self, weight: Weight) -> bool:
        return weight.key in self._tensors

    def __call__(self, weight: Weight) -> Array:
        start = self._starts[weight.key]
        uniform = self._uniform[start : start + weight.size].reshape(weight.shape)
        values = _scaled(uniform, weight, self._tensors[weight.key])
        if self._is_coarse:
            values = BFLOAT16.rounded(values)
        return np.asarray(values, weight.dtype)


def _scaled(uniform: Array, weight: Weight, tensor: NamedTensor) -> Array:
    is_offset = tensor.minor_role not in (None, "variance", "recurrent_kernel")
    if is_offset or "bias" in weight.own_name:
        return uniform * np.float32(OFFSET_WIDTH)
    if tensor.role == "table":
        return uniform * np.float32(TABLE_WIDTH)
    sizes = [size for size in (tensor.shape if tensor.role else weight.shape) if size > 1]
    if len(sizes) < 2 and tensor.role not in ("kernel", "recurrent_kernel"):
        return uniform * np.float32(SCALE_WIDTH) + np.float32(1)
    if tensor.role:
        fan_in = tensor.size // tensor.shape[-1]
    else:  # A raw kernel has its outputs first or last.
        fan_in = weight.size // max(sizes[0], sizes[-1])
    # With a variance of 1 / fan_in, a kernel keeps the size of its input.
    return uniform * np.float32(np.sqrt(1 / UNIFORM_VARIANCE / fan_in))
