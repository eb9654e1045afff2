"""Putting any file in place atomically."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weight_transfer.errors import CheckpointError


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
