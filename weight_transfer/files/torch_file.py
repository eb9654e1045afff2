"""torch.save files, in the zip format and the older one, read without torch."""

import io
import math
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from conformer_spec.stamp import STAMP_KEY
from parity_core.arrays import Array, numpy_dtype
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import (
    FRONT_END_LIMIT,
    HEADER_LIMIT,
    Checkpoint,
    Module,
    Tensor,
    require_within,
    truncated,
)
from weight_transfer.files.inert_pickle import Inert, InertUnpickler, children

# The older format starts with this number, pickled.
LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_MAX_DEPTH = 64
_STORAGE_TYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt32": "int32",
}

# (storage key, first byte, byte count) -> bytes
ReadBytes = Callable[[str, int, int], bytes]


def read_zip(archive: zipfile.ZipFile, pickle_name: str) -> Checkpoint:
    folder = pickle_name.removesuffix("data.pkl")
    require_within(archive.getinfo(pickle_name).file_size, HEADER_LIMIT, "the header")
    if not any(member.CRC for member in archive.infolist()):
        # After set_crc32_options(False) torch writes 0 for each, and zipfile takes None for that.
        for member in archive.infolist():
            member.CRC = None  # type: ignore[assignment]
    order = f"{folder}byteorder"
    if order in archive.namelist() and archive.open(order).read(6) != b"little":
        raise CheckpointError("the file is big-endian; load and save it again with torch")

    def read_bytes(key: str, start: int, count: int) -> bytes:
        with archive.open(f"{folder}data/{key}") as storage:
            storage.seek(start)
            return storage.read(count)

    root = InertUnpickler(io.BytesIO(archive.read(pickle_name)), tuple).load()
    return _collect("torch file", root, read_bytes)


def read_legacy(file: IO[bytes]) -> Checkpoint:
    storages: dict[str, int] = {}

    def remember(storage: Any) -> Any:
        if storage[0] == "module":  # A module's class, with its source code.
            return storage[1]
        storages[storage[2]] = storage[4] * _dtype(storage).itemsize
        return storage

    # Five pickles (magic, protocol, system, the object, storage keys), then each storage.
    header = io.BytesIO(file.read(HEADER_LIMIT + 1))
    try:
        *_, root, keys = [InertUnpickler(header, remember).load() for _ in range(5)]
    finally:
        require_within(header.tell(), HEADER_LIMIT, "the header")
    starts, position = {}, header.tell()
    for key in keys:
        starts[key] = position + 8  # After its element count.
        position = starts[key] + storages[key]
    if file.seek(0, io.SEEK_END) < position:
        raise truncated(f"it should have {position:,} bytes")

    def read_bytes(key: str, start: int, count: int) -> bytes:
        file.seek(starts[key] + start)
        return file.read(max(min(count, storages[key] - start), 0))

    return _collect("torch file, older format", root, read_bytes)


def _collect(form: str, root: Any, read_bytes: ReadBytes) -> Checkpoint:
    """Name each tensor by the path of keys that leads to it."""
    tensors: dict[str, Tensor] = {}
    modules: dict[str, Module] = {}
    seen: set[int] = set()

    def visit(value: Any, path: tuple[str, ...]) -> None:
        if (tensor := _tensor(value, read_bytes)) is not None:
            key = ".".join(path)
            tensors[key] = Tensor(tensor.shape, partial(_twice, key)) if key in tensors else tensor
            return
        if isinstance(value, Inert) and isinstance(value.state, dict) and "_modules" in value.state:
            modules[".".join(path)] = Module(value.origin, value.state)
        if id(value) not in seen and len(path) < _MAX_DEPTH:
            seen.add(id(value))
            for key, child in children(value).items():
                if isinstance(key, str | int):
                    visit(child, (*path, str(key)))

    visit(root, ())
    metadata = children(children(root).get("_metadata"))
    stamp = children(metadata.get(STAMP_KEY)).get(STAMP_KEY)
    return Checkpoint(form, tensors, stamp=stamp, modules=modules)


def _twice(key: str) -> Array:
    raise CheckpointError(f"two nested entries are both called {key}; save the one you mean alone")


def _tensor(value: Any, read_bytes: ReadBytes) -> Tensor | None:
    if not isinstance(value, Inert):
        return None
    if value.origin.startswith("torch._utils._rebuild_parameter"):
        return _tensor(value.arguments[0], read_bytes)
    if value.origin == "torch._tensor._rebuild_from_type_v2":
        return _tensor(value.arguments[0](*value.arguments[2]), read_bytes)
    if not value.origin.startswith("torch._utils._rebuild_tensor"):
        return None
    storage, offset, shape, strides = value.arguments[:4]
    read = partial(_read, read_bytes, storage, offset, shape, strides)
    # torch negates some views lazily: it stores the old values, and a flag after all else.
    negated = isinstance(flags := value.arguments[-1], dict) and flags.get("neg")
    return Tensor(tuple(shape), (lambda: -read()) if negated else read)


def _dtype(storage: Any) -> np.dtype[Any]:
    """Untyped storages hold types that no front end has, and are counted in bytes."""
    name = storage[1].origin.rpartition(".")[2].removesuffix("Storage")
    return numpy_dtype(_STORAGE_TYPES.get(name, "uint8"))


def _read(
    read_bytes: ReadBytes, storage: Any, offset: int, shape: Any, strides: tuple[int, ...]
) -> Array:
    dtype = _dtype(storage)
    if min(offset, *strides) < 0 or math.prod(shape) <= 0:
        raise truncated("a tensor lies outside its storage")
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    require_within(span * dtype.itemsize, FRONT_END_LIMIT, "a tensor's storage")
    data = read_bytes(storage[2], offset * dtype.itemsize, span * dtype.itemsize)
    # This constructor, unlike as_strided, checks that the view stays inside the bytes.
    return np.ndarray(shape, dtype, data, 0, [s * dtype.itemsize for s in strides]).copy()
