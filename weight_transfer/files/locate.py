"""From what a user types to the one file or checkpoint prefix that it means."""

import re
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.hub import download
from weight_transfer.files.shards import (
    HUGGING_FACE_WEIGHTS,
    Needed,
    index_of,
    is_index,
    needed_shards,
)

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
# What save_pretrained(variant="fp32") calls the weights, or their index.
_VARIANT = re.compile(r"(pytorch_)?model(\..+\.(safetensors|bin)|\.\w+\.index\..+\.json)")
_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt")


def locate(source: str | Path, needed: Needed) -> Path:
    path = Path(source).expanduser()
    if path.name == "checkpoint" and any(path.parent.glob("*.index")):
        path = path.parent  # TensorFlow's note of which checkpoint is the latest.
    if path.name in _SAVED_MODEL and path.is_file():
        path = path.parent
    if path.is_dir():
        path = _in_folder(path)
    prefix = Path(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path)))
    if Path(f"{prefix}.index").is_file():
        return Path(f"{prefix}.index")
    if path.is_file():
        if prefix != path:
            raise CheckpointError(f"{prefix.name}.index is missing; copy it beside this file")
        return index_of(path) or path
    is_hub_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    if is_hub_name and not path.parent.exists() and path.suffix.lower() not in _WEIGHT_SUFFIXES:
        return download(str(source), needed)
    raise CheckpointError("no such file or folder; check the path")


def is_part_of(path: Path, source: str | Path) -> bool:
    """Whether `path` is the source, one of its shards, or a folder around it."""
    located = locate(source, lambda keys: ())
    parts = [located, *map(located.with_name, needed_shards(located) if is_index(located) else [])]
    return any(part.resolve().is_relative_to(path.resolve()) for part in parts)


def _in_folder(folder: Path) -> Path:
    for name in HUGGING_FACE_WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    if any((folder / name).is_file() for name in _SAVED_MODEL):
        if not (folder / "variables" / "variables.index").is_file():
            raise CheckpointError(
                "this SavedModel has no variables/variables.index, so it is incomplete or its "
                "weights are unnamed constants; copy all of it, or pass the model's checkpoint"
            )
        return folder / "variables" / "variables"
    return _latest_of_tensorflow(folder) or _only_checkpoint(folder)


def _latest_of_tensorflow(folder: Path) -> Path | None:
    if not (folder / "checkpoint").is_file():
        return None
    # The path in it is often absolute, and from another machine.
    state = (folder / "checkpoint").read_text(encoding="utf-8-sig")
    latest = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.+)"', state, re.MULTILINE)
    return folder / latest[1] if latest and (folder / f"{latest[1]}.index").is_file() else None


def _only_checkpoint(folder: Path) -> Path:
    files = [
        p
        for p in folder.iterdir()
        if p.suffix.lower() in (*_WEIGHT_SUFFIXES, ".index") or is_index(p)
    ]
    shards = {shard for index in filter(is_index, files) for shard in needed_shards(index)}
    found = sorted(path for path in files if path.name not in shards)
    found = [path for path in found if _VARIANT.fullmatch(path.name)] or found
    if len(found) != 1:
        names = ", ".join(path.name for path in found[:8]) or "no checkpoint"
        raise CheckpointError(f"the folder holds {names}; pass the file that you mean")
    return found[0]
