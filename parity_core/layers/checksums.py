"""A checksum for each weight that is the same in any layout, and so in either framework."""

from collections.abc import Iterable

import numpy as np

from parity_core.arrays import is_float_type
from parity_core.layers.weights import Weight

# The number of its values, and the sum of their bits as float32.
Checksum = tuple[int, int]


def checksums_of(weights: Iterable[Weight]) -> dict[str, Checksum]:
    """By name. Counters and tables that no checkpoint holds are left out."""
    kept = (each for each in weights if each.saved and is_float_type(each.dtype))
    return {each.name: (each.size, _sum_of_bits(each)) for each in kept}


def _sum_of_bits(weight: Weight) -> int:
    values = np.atleast_1d(weight.read()).astype(np.float32, copy=False)
    return int(values.view(np.uint32).sum(dtype=np.uint64))
