"""The index of a sharded Hugging Face checkpoint."""

import json
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import HEADER_LIMIT, require_within
from weight_transfer.namings import NAMINGS


def front_end_shards(index: Path) -> list[str]:
    """The shards that hold anything of a front end. The others need not even be there."""
    require_within(index.stat().st_size, HEADER_LIMIT, "the index")
    shard_of = json.loads(index.read_bytes())["weight_map"]
    found = [(naming, prefix) for naming in NAMINGS for prefix in naming.prefixes(shard_of)]
    at_home = [(naming, prefix) for naming, prefix in found if naming.is_home(prefix)]
    shards = {
        shard_of[key]
        for naming, prefix in at_home or found
        for key in naming.keys_under(prefix, shard_of)
    }
    for shard in shards:
        if Path(shard).name != shard:
            raise CheckpointError(f"the shard {shard} is not beside its index; move it there")
    return sorted(shards)
