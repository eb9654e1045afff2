"""Members of archives. They are never written under their own names."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import ARCHIVE_LIMIT, Checkpoint, require_within
from weight_transfer.files.configs import NEMO_CONFIG, NEMO_WEIGHTS, parse_config

_MAX_MEMBERS = 100_000


def unpacked(member: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A temporary copy: each seek back in a compressed member would unpack it from the start."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(member, copy)
    copy.seek(0)
    return copy


def read_nemo(
    file: IO[bytes],
    gzipped: bool,
    stack: ExitStack,
    read_weights: Callable[[IO[bytes]], Checkpoint],
) -> Checkpoint:
    archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:gz" if gzipped else "r:"))  # noqa: SIM115
    config, weights = None, None
    for count, member in enumerate(archive):
        require_within(member.offset_data + member.size, ARCHIVE_LIMIT, "the unpacked archive")
        if count > _MAX_MEMBERS:
            raise CheckpointError(f"the archive has over {_MAX_MEMBERS:,} files; it is no .nemo")
        name = PurePosixPath(member.name).name
        content = archive.extractfile(member) if member.isfile() else None
        if content and name == NEMO_CONFIG:
            config = parse_config(NEMO_CONFIG, member.size, content.read)
        elif content and name == NEMO_WEIGHTS:
            if weights:
                raise CheckpointError(f"the archive has two {NEMO_WEIGHTS}; unpack it and pass one")
            weights = unpacked(content, stack) if gzipped else content
    if weights is None:
        raise CheckpointError(
            f"the archive has no {NEMO_WEIGHTS}, so it is no .nemo; unpack it and pass the weights"
        )
    checkpoint = read_weights(weights)
    checkpoint.form, checkpoint.config = ".nemo archive", config
    return checkpoint
