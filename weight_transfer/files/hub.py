"""Fetching a model from the Hugging Face hub: its config, and only the shards that matter."""

from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.shards import HUGGING_FACE_WEIGHTS, Needed, needed_shards


def download(name: str, needed: Needed) -> Path:
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError:
        raise CheckpointError(
            "no such file; to read it as a hub name, install the `hub` extra (huggingface_hub)"
        ) from None

    def fetch(filename: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, filename))
        except EntryNotFoundError:
            return None
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise CheckpointError(
                f"no such file, and the hub did not give it ({reason}); "
                "check the name, or pass a local copy"
            ) from error

    fetch("config.json")
    for filename in (*HUGGING_FACE_WEIGHTS, f"{name.partition('/')[2]}.nemo"):
        if path := fetch(filename):
            for shard in needed_shards(path, needed) if path.suffix == ".json" else ():
                fetch(shard)
            return path
    raise CheckpointError(
        "no such file, and no weights came from the hub under that name; check the name and the "
        "network, or pass a local copy"
    )
