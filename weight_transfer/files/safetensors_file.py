"""safetensors files."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
from safetensors import safe_open

from conformer_spec.stamp import STAMP_KEY
from weight_transfer.files.checkpoint import HEADER_LIMIT, Checkpoint, Tensor, require_within


def read_safetensors(path: Path, header_size: int, stack: ExitStack) -> Checkpoint:
    require_within(header_size, HEADER_LIMIT, "the header")
    file = stack.enter_context(safe_open(path, "numpy"))
    names = file.keys()
    tensors = {
        name: Tensor(tuple(file.get_slice(name).get_shape()), partial(file.get_tensor, name))
        for name in names
    }
    return Checkpoint("safetensors", tensors, stamp=(file.metadata() or {}).get(STAMP_KEY))
