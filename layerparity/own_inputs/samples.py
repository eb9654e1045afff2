"""Samples from .npz files, as `numpy.savez` writes them."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.inputs import VALUE_LIMIT, Input

Sample = tuple[Array, ...]
_REMEDY = "save arrays of numbers with numpy.savez"
_MOST_BYTES = 8 * VALUE_LIMIT


def files_among(samples: Any) -> list[Path]:
    """Empty unless the samples are one path, or a list of paths."""
    listed = [samples] if isinstance(samples, str | os.PathLike) else samples
    are_paths = isinstance(listed, list | tuple) and all(
        isinstance(each, str | os.PathLike) for each in listed
    )
    return [Path(each).expanduser() for each in listed] if are_paths else []


def samples_in(files: Sequence[Path], names: Sequence[str], inputs: Sequence[Any]) -> list[Sample]:
    """`names` has one for each input, which may be empty. `inputs` are flat, if they are known."""
    return [
        batch
        for path in files
        for sample in _samples_of(path, _arrays_in(path), names)
        for batch in _in_batches(path, sample, inputs)
    ]


def _arrays_in(path: Path) -> dict[str, Array]:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file in {Path.cwd()}; check the path")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > _MOST_BYTES:
            raise OverflowError(f"it holds over {_MOST_BYTES // 10**9} GB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
        raise ValueError(f"cannot read {path} as an .npz file ({error}); {_REMEDY}") from None
    if not arrays or not all(
        getattr(x, "dtype", np.dtype("O")).kind in "biuf" for x in arrays.values()
    ):
        raise ValueError(f"{path} holds no arrays, or some that are no numbers; {_REMEDY}")
    return arrays


def _samples_of(path: Path, arrays: dict[str, Array], names: Sequence[str]) -> list[Sample]:
    if names and arrays.keys() >= set(names):
        return [tuple(arrays[name] for name in names)]
    is_in_order = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]
    if len(names) == 1 and (is_in_order or len(arrays) == 1):
        return [(array,) for array in arrays.values()]
    if is_in_order and len(names) in (0, len(arrays)):
        return [tuple(arrays.values())]
    by_name = f"under the names {', '.join(names)}, or " if names and all(names) else ""
    raise ValueError(
        f"{path} holds {', '.join(arrays)}; save one array for each input, {by_name}in their order "
        "with no names"
    )


def _in_batches(path: Path, sample: Sample, inputs: Sequence[Any]) -> list[Sample]:
    """A model that fixes its batch size gets the items of a larger batch in turns."""
    for array, item in zip(sample, inputs, strict=False):
        if isinstance(item, Input) and array.ndim != len(item.axes):
            raise ValueError(
                f"{path} has an array of the shape {array.shape} for an input with the axes "
                f"({', '.join(item.axes)}); give it all of those"
            )
    batch = next(iter(getattr(inputs[0], "axes", {}).values()), None) if inputs else None
    counts = {len(array) if array.ndim else 0 for array in sample}
    if not isinstance(batch, tuple) or batch[0] != batch[1] or len(counts) > 1:
        return [sample]
    size, count = batch[0], counts.pop()
    if not size or not count or count % size:
        return [sample]
    return [tuple(x[start : start + size] for x in sample) for start in range(0, count, size)]
