"""Writing values into weights: exactly, and all or nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from parity_core.arrays import Array
from parity_core.layers import Weight


def would_round(values: Array, dtype: np.dtype[np.generic]) -> bool:
    if values.dtype == dtype:
        return False
    with np.errstate(over="ignore"):
        return values.astype(dtype).astype(values.dtype).tobytes() != values.tobytes()


def fill(weights: Sequence[Weight], value_of: Callable[[Weight], Array]) -> None:
    """One at a time, to spare memory. Any failure puts the old values back."""
    before: list[tuple[Weight, Array]] = []
    try:
        for weight in weights:
            values = value_of(weight)
            before.append((weight, weight.snapshot()))
            weight.write(values)
    except BaseException:
        for weight, array in before:
            weight.write(array)
        raise
