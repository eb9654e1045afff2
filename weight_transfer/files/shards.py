"""The index of a sharded Hugging Face checkpoint."""

import json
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


def needed_shards(index: Path, needed: Needed) -> list[str]:
    """The shards that hold a needed tensor. The others need not even be there."""
    require_within(index.stat().st_size, HEADER_LIMIT, "the index")
    shard_of = json.loads(index.read_bytes())["weight_map"]
    shards = {shard_of[key] for key in needed(shard_of)}
    for shard in shards:
        if Path(shard).name != shard:
            raise CheckpointError(f"the shard {shard} is not beside its index; move it there")
    return sorted(shards)
