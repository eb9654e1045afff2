"""The folder of a translation: its files, and which files it may replace."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import count
from os import PathLike
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from layerparity.report import Report
from weight_transfer.staging import require_writable, staged

SOURCE, TEST, RECORDING = "model.py", "test_parity.py", "golden.safetensors"
# Only a model that has constant tables gets it.
TABLES = "tables.npz"


class Flavour(NamedTuple):
    """`about` is what the first line of the source says. It is known again by that."""

    about: str
    weights: str


IN_KERAS = Flavour(
    "in Keras 3, from PyTorch. `load()` gives it with its weights.", "model.weights.h5"
)
IN_PYTORCH = Flavour(
    "in PyTorch, from Keras. `load()` gives it with its weights.", "model.safetensors"
)
# These have common names, so they are a translation's own only if its source reads them.
DATA = (IN_KERAS.weights, IN_PYTORCH.weights, TABLES)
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
        earlier = _own_data(folder)
        written = [name for name in DATA if (draft / name).exists()]
        for name in written:
            _require_ours(folder / name, name in earlier)
    for name in earlier.difference(written) if report.ok else ():
        (folder / name).unlink()
    return report


def is_a_translation(path: Path) -> bool:
    return (path / SOURCE).is_file() and (path / RECORDING).is_file()


def refreshed_if_equal(
    folder: Path, back: Path | None, force: bool, write: Callable[[Path, Path | None], Report]
) -> Report:
    """`write` fills a draft of what is new in `folder`, and one of the file `back`, if there is
    one. Neither takes its place unless the report is equal."""
    if not is_a_translation(folder):
        raise ValueError(
            f"{folder} has no {SOURCE} with a {RECORDING}; give a folder that translate wrote"
        )
    if back and back.resolve().parent == folder.resolve():
        raise ValueError(f"{folder} is the port's; write the original's weights somewhere else")
    with suppress(_NotEqual), ExitStack() as drafts:
        draft = drafts.enter_context(staged(folder.resolve(), force=True, is_folder=True))
        draft.mkdir()
        report = write(draft, drafts.enter_context(staged(back, force)) if back else None)
        if not report.ok:
            raise _NotEqual
    return report


def require_another_file(back: Path | None, model: object) -> None:
    """The original's own file may hold more than weights, such as an optimizer's state."""
    source = Path(model).expanduser() if isinstance(model, str | PathLike) else None
    if back and source and back.resolve() == source.resolve():
        raise ValueError(f"{back} is the original itself; give --back a new name")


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
    has_source, has_test = _has_our_source(folder), _says(folder / TEST, ABOUT_THE_TEST)
    _require_ours(folder / SOURCE, has_source)
    _require_ours(folder / TEST, has_test)
    _require_ours(folder / RECORDING, has_source or has_test)


def _require_ours(path: Path, is_ours: bool) -> None:
    if path.is_symlink() or path.is_dir() or (path.exists() and not is_ours):
        raise ValueError(
            f"{path} was not written by translate, so it is not replaced; move it away, or "
            "choose another folder"
        )


def _has_our_source(folder: Path) -> bool:
    return any(_says(folder / SOURCE, each.about) for each in (IN_KERAS, IN_PYTORCH))


def _own_data(folder: Path) -> set[str]:
    """If the source is gone, the weights are known by the test beside them."""
    if _has_our_source(folder):
        names = [name for name in DATA if _says(folder / SOURCE, name)]
    else:
        weights = [
            each.weights for each in (IN_KERAS, IN_PYTORCH) if lexists(folder / each.weights)
        ]
        names = weights if len(weights) == 1 and _says(folder / TEST, ABOUT_THE_TEST) else []
    return {
        name for name in names if (folder / name).is_file() and not (folder / name).is_symlink()
    }


def _says(path: Path, mark: str) -> bool:
    """Users may have put a licence or a comment above it."""
    return path.is_file() and mark.encode() in path.read_bytes()
