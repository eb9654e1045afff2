"""The folder of a translation: its files, and which files it may replace."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from layerparity.report import Report
from weight_transfer.staging import require_writable, staged

SOURCE, WEIGHTS = "model.py", "model.weights.h5"
TEST, RECORDING = "test_parity.py", "golden.safetensors"
FILES = (SOURCE, WEIGHTS, TEST, RECORDING)
# What the first lines of the two Python files say. They are known again by it.
ABOUT_THE_SOURCE = "in Keras 3, from PyTorch. `load()` gives it with its weights."
ABOUT_THE_TEST = "The port against a recording of the original. Run it with pytest."


class _NotEqual(Exception):
    """Leaves `staged`, so that the draft is dropped."""


def written_if_equal(folder: Path, force: bool, write: Callable[[Path], Report]) -> Report:
    """`write` fills a draft and checks it. Any other file in `folder` stays as it is."""
    _require_replaceable(folder, force)
    with suppress(_NotEqual), staged(folder, force, is_folder=True) as draft:
        draft.mkdir()
        report = write(draft)
        if not report.ok:
            raise _NotEqual
        _require_replaceable(folder, force)
    return report


def require_apart(folder: Path, sources: Iterable[Path]) -> None:
    """A port among its original's files could take the place of one, or hide it from an import."""
    for path in (Path.cwd(), *sources):
        if path.exists() and path.resolve().is_relative_to(folder.resolve()):
            raise ValueError(
                f"{folder} holds the current folder or the model's source; choose another"
            )


def _require_replaceable(folder: Path, force: bool) -> None:
    require_writable(folder, force, is_folder=True)
    marks = {SOURCE: ABOUT_THE_SOURCE, TEST: ABOUT_THE_TEST}
    marked = {name for name, mark in marks.items() if _says(folder / name, mark)}
    for name in FILES:
        # The weights and the recording are known by the files beside them.
        is_ours = name in marked if name in marks else bool(marked)
        path = folder / name
        if path.is_symlink() or path.is_dir() or (path.exists() and not is_ours):
            raise ValueError(
                f"{path} was not written by translate, so it is not replaced; move it away, or "
                "choose another folder"
            )


def _says(path: Path, mark: str) -> bool:
    """Users may have put a licence or a comment above it."""
    return path.is_file() and mark.encode() in path.read_bytes()
