"""The index of a sharded checkpoint, as transformers or Keras writes it."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import HEADER_LIMIT, require_within

# In the order in which transformers itself looks.
HUGGING_FACE_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# From the names of all tensors to those that will be read.
Needed = Callable[[Iterable[str]], Iterable[str]]

_KERAS_INDEX = ".weights.json"
KERAS_SHARD = re.compile(r"(?P<stem>.*)_(?P<number>\d{5})\.weights\.h5")
# A variant, such as fp32, goes before the numbers or, from some writers, after them.
_HUGGING_FACE_SHARD = re.compile(
    r"(?P<stem>[^.]+)(?P<before>\..+)?-\d+-of-\d+"
    r"(?P<after>\.\w+(?=\.(?:safetensors|bin)$))?(?P<suffix>\.\w+)"
)


def is_index(path: Path) -> bool:
    return re.search(r"\.(weights|index(\..+)?)\.json$", path.name) is not None


def needed_shards(index: Path, needed: Needed = lambda keys: keys) -> list[str]:
    """The shards that hold a needed tensor. The others need not even be there."""
    require_within(index.stat().st_size, HEADER_LIMIT, "the index")
    shard_of = json.loads(index.read_bytes())["weight_map"]
    # Keras lists layers, not tensors, and leaves out those without weights, whose names say what
    # they compute. Any shard could hold one.
    keys = shard_of if index.name.endswith(_KERAS_INDEX) else needed(shard_of)
    shards: set[str] = set()
    for key in keys:
        shards.update(shard_of[key] if isinstance(shard_of[key], list) else [shard_of[key]])
    for shard in shards:
        if Path(shard).name != shard:
            raise CheckpointError(f"the shard {shard} is not beside its index; move it there")
    return sorted(shards)


def index_of(path: Path) -> Path | None:
    """The index for which a shard stands, as a front end may straddle shards."""
    if shard := KERAS_SHARD.fullmatch(path.name):
        # Whole files are numbered this way too, by their epoch.
        index = path.with_name(shard["stem"] + _KERAS_INDEX)
        return index if index.is_file() and path.name in needed_shards(index) else None
    if shard := _HUGGING_FACE_SHARD.fullmatch(path.name):
        stem, before, after, suffix = shard.groups("")
        names = (
            f"{stem}{suffix}.index{before}{after}.json",
            f"{stem}{before}{suffix}.index.json",
        )
        for index in map(path.with_name, names[:1] if after else names):
            if index.is_file():
                return index
        raise CheckpointError(f"it is one shard, and {names[0]} is missing; download it too")
    return None
