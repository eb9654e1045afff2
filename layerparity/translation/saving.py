"""Writing an original's weights, in the form that a file's name asks for."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from layerparity.translation.directions import TO_KERAS, direction_of

_OF_TORCH, _OF_KERAS = (".safetensors", ".pt", ".pth"), (".keras", ".weights.h5")


def require_weights_name(original: Any, name: str) -> None:
    suffixes = _OF_TORCH if direction_of(original) is TO_KERAS else _OF_KERAS
    if not name.endswith(suffixes):
        raise ValueError(f"the name of the original's weights must end in {' or '.join(suffixes)}")


def save_weights(original: Any, path: Path) -> None:
    if path.suffix == ".safetensors":
        # The format takes no two tensors that share their memory, as tied weights do.
        tensors = {name: x.contiguous().clone() for name, x in original.state_dict().items()}
        safetensors.torch.save_file(tensors, path, {"format": "pt"})
    elif path.suffix in _OF_TORCH:
        torch.save(original.state_dict(), path)
    elif path.suffix == ".keras":
        original.save(path)
    else:
        original.save_weights(path)
