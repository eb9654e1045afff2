"""Putting any file in place atomically."""

import errno
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.stopping import always, ignore_signals

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_writable(destination: Path, force: bool, is_folder: bool = False) -> None:
    is_saved_model = (destination / "saved_model.pb").is_file()
    if not destination.parent.is_dir():
        raise CheckpointError(f"{destination.parent} is not a folder; create it first")
    if is_folder and destination.is_dir() and not destination.is_symlink():
        force = force or not any(destination.iterdir())
    elif destination.exists() and not (destination.is_file() or is_saved_model):
        raise CheckpointError(
            f"{destination} is neither a file nor a SavedModel; choose a new name"
        )
    if destination.exists() and not force:
        raise CheckpointError(f"{destination} exists; pass --force to overwrite it")


@contextmanager
def staged(destination: Path, force: bool, is_folder: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes `destination` only if the block succeeds."""
    require_writable(destination, force, is_folder)
    # Named before it exists, so that no signal can come between making it and knowing of it.
    folder = destination.parent / f".layerparity-{secrets.token_hex(6)}"
    try:
        with always(lambda: shutil.rmtree(folder, ignore_errors=True)):
            folder.mkdir(mode=0o700)
            yield folder / destination.name
            require_writable(destination, force, is_folder)
            ignore_signals()
            _put_in_place(folder / destination.name, destination)
    except OSError as error:
        remedy = "free some space, or choose" if error.errno in _NO_ROOM else "choose"
        raise CheckpointError(
            f"cannot write {destination}: {error.strerror or error}; {remedy} another place"
        ) from error


def _put_in_place(draft: Path, destination: Path) -> None:
    replaced = draft.with_name(f"old-{draft.name}"[:200])
    # A rename can replace a file with a file, but nothing that involves a folder.
    if destination.exists() and (destination.is_dir() or draft.is_dir()):
        destination.rename(replaced)
    try:
        draft.replace(destination)
    except BaseException:
        if replaced.exists():
            replaced.rename(destination)
        raise
