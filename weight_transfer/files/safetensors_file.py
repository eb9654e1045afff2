"""safetensors files."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open

from conformer_spec.stamp import STAMP_KEY
from parity_core.arrays import Array, numpy_dtype
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import HEADER_LIMIT, Checkpoint, Tensor, require_within


def read_safetensors(path: Path, header_size: int, stack: ExitStack) -> Checkpoint:
    require_within(header_size, HEADER_LIMIT, "the header")
    file = stack.enter_context(safe_open(path, "numpy"))
    names = file.keys()
    tensors = {
        name: Tensor(tuple(file.get_slice(name).get_shape()), partial(_read, file, name))
        for name in names
    }
    return Checkpoint("safetensors", tensors, stamp=(file.metadata() or {}).get(STAMP_KEY))


def _read(file: Any, name: str) -> Array:
    stored = file.get_slice(name).get_dtype()
    if stored == "BF16":
        numpy_dtype("bfloat16")  # safetensors asks NumPy for the type by this name.
    elif stored.startswith(("F8_", "F6_", "F4")):
        raise CheckpointError(f"{name} is quantized to {stored}; use the unquantized checkpoint")
    return file.get_tensor(name)
