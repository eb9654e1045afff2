"""From what a user types to the one file or checkpoint prefix that it means."""

import re
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.hub import download
from weight_transfer.files.shards import HUGGING_FACE_WEIGHTS, Needed

_WEIGHT_SUFFIXES = (
    ".pt",
    ".pth",
    ".bin",
    ".ckpt",
    ".tar",
    ".safetensors",
    ".h5",
    ".keras",
    ".nemo",
)
_SHARD = re.compile(r"(.+)-\d+-of-\d+(\.\w+)")


def locate(source: str | Path, needed: Needed) -> Path:
    path = Path(source).expanduser()
    if path.name == "checkpoint" and any(path.parent.glob("*.index")):
        path = path.parent  # TensorFlow's note of which checkpoint is the latest.
    if path.is_dir():
        path = _in_folder(path)
    prefix = Path(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path)))
    if Path(f"{prefix}.index").is_file():
        return Path(f"{prefix}.index")
    if path.is_file():
        if prefix != path:
            raise CheckpointError(f"{prefix.name}.index is missing; copy it beside this file")
        # A front end may straddle shards, so one shard stands for its index.
        index = _index_of(path)
        if not index.is_file():
            raise CheckpointError(f"it is one shard, and {index.name} is missing; download it too")
        return index
    is_hub_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    if is_hub_name and not path.parent.exists() and path.suffix not in _WEIGHT_SUFFIXES:
        return download(str(source), needed)
    raise CheckpointError("no such file or folder; check the path")


def is_part_of(path: Path, source: str | Path) -> bool:
    """Whether `path` is the source, one of its shards, or a folder around it."""
    located = locate(source, lambda keys: ()).resolve()
    return located.is_relative_to(path.resolve()) or located == _index_of(path).resolve()


def _index_of(path: Path) -> Path:
    return path.with_name(_SHARD.sub(r"\1\2.index.json", path.name))


def _in_folder(folder: Path) -> Path:
    for name in HUGGING_FACE_WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    if (folder / "saved_model.pb").is_file():
        return folder / "variables" / "variables"
    if (folder / "checkpoint").is_file():
        # The path in it is often absolute, and from another machine.
        state = (folder / "checkpoint").read_text(encoding="utf-8-sig")
        latest = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.+)"', state, re.MULTILINE)
        if latest and (folder / f"{latest[1]}.index").is_file():
            return folder / latest[1]
    found = sorted(p for p in folder.iterdir() if p.suffix in (*_WEIGHT_SUFFIXES, ".index"))
    if len(found) != 1:
        names = ", ".join(path.name for path in found[:8]) or "no checkpoint"
        raise CheckpointError(f"the folder holds {names}; pass the file that you mean")
    return found[0]
