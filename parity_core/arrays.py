"""NumPy arrays, as which all values cross between frameworks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Sequence[Array]
Outputs = dict[str, Array]

# A quantile is taken over at most this many values.
_SAMPLE = 20_000
# Values beyond a gap of this factor, and above this size, are outliers, however many they are.
_GAP, _LARGE = 30, 100


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  Teaches NumPy the name, but takes a second to import.
    return np.dtype(name)


def is_float_type(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def is_float(array: Array) -> bool:
    return is_float_type(array.dtype)


def is_inexact(array: Array) -> bool:
    return is_float(array) or array.dtype.kind == "c"


def widest(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def differences(a: Array, b: Array) -> Array:
    """|a - b|, where NaN or infinity counts as 0 against itself and infinite against all else."""
    if not a.dtype == b.dtype == np.float32:
        a, b = widest(a), widest(b)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.asarray(np.abs(a - b))
    if np.isnan(apart).any():
        alike = (a == b) | (np.isnan(a) & np.isnan(b))
        apart = np.where(np.isnan(apart), np.where(alike, 0, np.inf), apart)
    return apart


def sample_of(array: Array) -> Array:
    """Evenly spread values. The step is odd, so that it meets all of 2**n channels."""
    return array.reshape(-1)[:: (array.size // _SAMPLE) | 1]


def typical_size(array: Array) -> float:
    """The 75th percentile of the distinct magnitudes, without zeros and outliers."""
    sizes = np.unique(np.abs(widest(sample_of(array))))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    gaps = np.flatnonzero((sizes[1:] / _GAP > sizes[:-1]) & (sizes[1:] > _LARGE))
    count = gaps[0] + 1 if gaps.size else sizes.size
    return float(sizes[count * 3 // 4])


def generator_for(name: str) -> np.random.Generator:
    """The same numbers in every run, and others for any other name."""
    return np.random.default_rng(list(name.encode(errors="replace")))


def same_bits(a: Array, b: Array | None) -> bool:
    return b is not None and (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
