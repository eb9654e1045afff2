"""Fetching a model from the Hugging Face hub: its config, and only the shards that matter."""

from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.configs import JSON_CONFIG
from weight_transfer.files.shards import HUGGING_FACE_WEIGHTS, Needed, is_index, needed_shards


class _NoAnswer(CheckpointError):
    """The hub did not say whether it has a file, and the cache does not know."""


def download(name: str, needed: Needed) -> Path:
    weights = _weights(name)
    if weights.name in HUGGING_FACE_WEIGHTS:  # A .nemo holds all that it needs.
        shards = needed_shards(weights, needed) if is_index(weights) else []
        for filename in (JSON_CONFIG, *shards):
            # The cache names each folder after its commit, so these land beside the weights.
            _fetch(name, filename, revision=weights.parent.name)
    return weights


def _weights(name: str) -> Path:
    unanswered = None
    for filename in (*HUGGING_FACE_WEIGHTS, f"{name.partition('/')[2]}.nemo"):
        try:
            if path := _fetch(name, filename):
                return path
        except _NoAnswer as error:  # The same weights may be cached in the next form.
            unanswered = unanswered or error
    raise unanswered or CheckpointError(
        "no such file, and no weights came from the hub under that name; check the name, or pass "
        "a local copy"
    )


def _fetch(name: str, filename: str, revision: str | None = None) -> Path | None:
    """None only if the hub has said that there is no such file."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError:
        raise CheckpointError(
            "no such file; to read it as a hub name, install the `hub` extra (huggingface_hub)"
        ) from None

    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except LocalEntryNotFoundError as error:
        # The cache also remembers the files that the hub did not have.
        if try_to_load_from_cache(name, filename, revision=revision) is not None:
            return None
        raise _NoAnswer(_not_given(filename, error.__cause__ or error)) from error
    except EntryNotFoundError:
        return None
    except Exception as error:
        raise CheckpointError(_not_given(filename, error)) from error


def _not_given(filename: str, error: BaseException) -> str:
    reason = str(error).strip().partition("\n")[0]
    return (
        f"no such file here, and the hub did not give {filename} ({reason}); check the name and "
        "the network and try again, or pass a local copy"
    )
