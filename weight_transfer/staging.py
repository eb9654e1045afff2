"""Putting any file in place atomically."""

import errno
import os
import secrets
import shutil
import tempfile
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
    elif is_folder and destination.is_file():
        raise CheckpointError(f"{destination} is a file; give the name of a folder")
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
    with write_errors_named(destination), always(lambda: shutil.rmtree(folder, ignore_errors=True)):
        folder.mkdir(mode=0o700)
        yield folder / destination.name
        require_writable(destination, force, is_folder)
        ignore_signals()
        _put_in_place(folder / destination.name, destination)


@contextmanager
def write_errors_named(destination: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "free some space, or choose" if error.errno in _NO_ROOM else "choose"
        raise CheckpointError(
            f"cannot write {destination}: {error.strerror or error}; {remedy} another place"
        ) from error


def _put_in_place(draft: Path, destination: Path) -> None:
    """Into a folder that exists, only the draft's own entries go. All of them do, or none."""
    moves = [(draft, destination)]
    if draft.is_dir() and destination.is_dir():
        moves = [(entry, destination / entry.name) for entry in draft.iterdir()]
    elif not (draft.is_dir() or destination.is_dir()):
        draft.replace(destination)  # Only a file can replace a file in one step.
        return
    aside = Path(tempfile.mkdtemp(dir=draft.parent))
    renames = [(old, aside / old.name) for _, old in moves if os.path.lexists(old)] + moves
    try:
        for source, target in renames:
            source.rename(target)
    except BaseException:
        for source, target in reversed(renames):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
