"""Files that did not arrive whole. Their runtimes would name some other cause."""

import zipfile
from pathlib import Path

_LFS_POINTER = b"version https://git-lfs"
DAMAGED = "is damaged or cut short; copy, download or export it again"


def require_content(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise ValueError(f"{path} is empty, and so damaged; copy, download or export it again")
    if start == _LFS_POINTER:
        raise ValueError(f"{path} is a Git LFS pointer, and not the file itself; run git lfs pull")


def require_whole_archive(path: Path) -> None:
    """For a zip file that failed to load, since this reads all of it."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_whole = archive.testzip() is None
    except Exception:  # Each method of compression has its own kinds.
        is_whole = False
    if not is_whole:
        raise ValueError(f"{path} {DAMAGED}")
