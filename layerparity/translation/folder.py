"""The folder of a translation: its files, and which files it may replace."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from os.path import lexists
from pathlib import Path

from layerparity.report import Report
from weight_transfer.staging import require_writable, staged

SOURCE, WEIGHTS = "model.py", "model.weights.h5"
TEST, RECORDING = "test_parity.py", "golden.safetensors"
FILES = (SOURCE, WEIGHTS, TEST, RECORDING)
# Only a model that has constant tables gets it.
TABLES = "tables.npz"
# What the first lines of the two Python files say. They are known again by it.
ABOUT_THE_SOURCE = "in Keras 3, from PyTorch. `load()` gives it with its weights."
ABOUT_THE_TEST = "The port against a recording of the original. Run it with pytest."
# In a draft that is kept: the file with the report, and the words that open the source.
WARNING, MARK = "NOT_EQUAL.txt", "NOT EQUAL to its original, and kept only as a draft."


class _NotEqual(Exception):
    """Leaves `staged`, so that the draft does not take the folder's name."""


def written_if_equal(
    folder: Path, force: bool, write: Callable[[Path], Report], kept_at: Path | None = None
) -> Report:
    """`write` fills a draft and checks it. Any other file in `folder` stays as it is. A draft that
    is not equal is dropped, or moved to `kept_at`."""
    _require_replaceable(folder, force)
    with suppress(_NotEqual), staged(folder, force, is_folder=True) as draft:
        draft.mkdir()
        report = write(draft)
        if not report.ok:
            if kept_at:
                _keep(draft, kept_at, report)
            raise _NotEqual
        _require_replaceable(folder, force)
        if (draft / TABLES).exists():
            _require_ours(folder / TABLES, _has_tables(folder))
        is_stale = _has_tables(folder) and not (draft / TABLES).exists()
    if report.ok and is_stale:
        (folder / TABLES).unlink()
    return report


def place_for_a_draft(folder: Path) -> Path:
    """A new name beside it, since the user may have begun to mend an earlier draft."""
    names = (f"{folder.name}.draft{f'-{n}' if n > 1 else ''}" for n in count(1))
    return next(path for path in map(folder.with_name, names) if not lexists(path))


def _keep(draft: Path, place: Path, report: Report) -> None:
    """The mark adds no line to the source, so that the report's line numbers hold."""
    first, newline, rest = (draft / SOURCE).read_text(encoding="utf-8").partition("\n")
    first = f'"""{MARK} {first[3:]}' if first.startswith('"""') else f"{first}  # {MARK}"
    (draft / SOURCE).write_text(first + newline + rest, encoding="utf-8")
    (draft / WARNING).write_text(f"This port is {MARK}\n\n{report}\n", encoding="utf-8")
    draft.rename(place)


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
        _require_ours(folder / name, name in marked if name in marks else bool(marked))


def _require_ours(path: Path, is_ours: bool) -> None:
    if path.is_symlink() or path.is_dir() or (path.exists() and not is_ours):
        raise ValueError(
            f"{path} was not written by translate, so it is not replaced; move it away, or "
            "choose another folder"
        )


def _has_tables(folder: Path) -> bool:
    """They are a translation's own only if its source reads them. The name is a common one."""
    source, tables = folder / SOURCE, folder / TABLES
    is_read = _says(source, ABOUT_THE_SOURCE) and _says(source, TABLES)
    return is_read and tables.is_file() and not tables.is_symlink()


def _says(path: Path, mark: str) -> bool:
    """Users may have put a licence or a comment above it."""
    return path.is_file() and mark.encode() in path.read_bytes()
