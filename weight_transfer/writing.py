"""Weight files that need no twin to write, and putting any file in place atomically."""

import tempfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from conformer_spec import Spec
from conformer_spec.stamp import STAMP_KEY, stamp
from weight_transfer.errors import CheckpointError
from weight_transfer.namings import upstream_keys
from weight_transfer.running.frameworks import Array, to_torch


def write_safetensors(spec: Spec, weights: Mapping[str, Array], path: Path) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides.
    contiguous = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    path.write_bytes(save(contiguous, metadata={STAMP_KEY: stamp(spec)}))


def write_state_dict(
    spec: Spec, weights: Mapping[str, Array], path: Path, projection_key: str = ""
) -> None:
    import torch

    naming, keys = upstream_keys(spec, projection_key)
    axes = naming.stored_axes(spec)
    state = OrderedDict((keys[n], to_torch(a.transpose(axes[n]))) for n, a in weights.items())
    # Where torch keeps each module's version. A strict load lets it pass, unlike an extra key.
    state._metadata = {STAMP_KEY: {STAMP_KEY: stamp(spec)}}  # type: ignore[attr-defined]
    torch.save(state, path)


def require_writable(destination: Path, force: bool) -> None:
    is_saved_model = (destination / "saved_model.pb").is_file()
    if not destination.parent.is_dir():
        raise CheckpointError(f"{destination.parent} is not a folder; create it first")
    if destination.exists() and not (destination.is_file() or is_saved_model):
        raise CheckpointError(
            f"{destination} is neither a file nor a SavedModel; choose a new name"
        )
    if destination.exists() and not force:
        raise CheckpointError(f"{destination} exists; pass --force to overwrite it")


@contextmanager
def staged(destination: Path, force: bool) -> Iterator[Path]:
    """A path to write to, which becomes `destination` only if the block succeeds."""
    require_writable(destination, force)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".layerparity-") as folder:
        draft = Path(folder, destination.name)
        yield draft
        require_writable(destination, force)
        replaced = Path(folder, f"old-{destination.name}"[:200])
        # A rename can replace a file with a file, but nothing that involves a folder.
        if destination.exists() and (destination.is_dir() or draft.is_dir()):
            destination.rename(replaced)
        try:
            draft.replace(destination)
        except BaseException:
            if replaced.exists():
                replaced.rename(destination)
            raise
