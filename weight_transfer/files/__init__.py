"""Opening a checkpoint. Its form is told from its content, never from its suffix."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from weight_transfer.errors import CheckpointError
from weight_transfer.files import torch_file
from weight_transfer.files.archives import read_nemo
from weight_transfer.files.checkpoint import (
    ARCHIVE_LIMIT,
    Checkpoint,
    brief,
    require_within,
    truncated,
)
from weight_transfer.files.configs import config_beside, sidecars_beside
from weight_transfer.files.keras_file import (
    KERAS_WEIGHTS,
    read_hdf5,
    read_keras_archive,
    require_whole,
)
from weight_transfer.files.locate import locate
from weight_transfer.files.safetensors_file import read_safetensors
from weight_transfer.files.shards import Needed, is_index, needed_shards
from weight_transfer.files.tf_checkpoint import read_tf_checkpoint


@contextmanager
def open_checkpoint(source: str | Path, needed: Needed = lambda keys: keys) -> Iterator[Checkpoint]:
    """Tensors can be read inside the block. Every error in it is made to name the file.

    `needed` picks, from the tensor names in a shard index, those whose shards must be there.
    """
    try:
        with ExitStack() as stack:
            with damage_named():
                path = locate(source, needed)
                checkpoint = _read_path(path, stack, needed)
                require_whole(path)
                if checkpoint.config is None and checkpoint.stamp is None:
                    checkpoint.config = config_beside(path)
                checkpoint.sidecars = sidecars_beside(path)
            yield checkpoint
    except CheckpointError as error:
        raise CheckpointError(f"{source}: {error}") from error.__cause__


@contextmanager
def damage_named() -> Iterator[None]:
    """Each parser has its own ways to fail on a cut or scrambled file. They all mean one thing."""
    try:
        yield
    except CheckpointError:
        raise
    except PermissionError as error:
        raise CheckpointError(f"{error.strerror}; check the file's permissions") from error
    except Exception as error:
        raise truncated(brief(error)) from error


def _read_path(path: Path, stack: ExitStack, needed: Needed) -> Checkpoint:
    file = stack.enter_context(path.open("rb"))
    start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise CheckpointError(f"{path.name} is a Git LFS pointer, not weights; run `git lfs pull`")
    if not start:
        raise truncated("it is empty")
    if is_index(path):
        return _read_shards(path, stack, needed)
    if path.suffix == ".index":
        return read_tf_checkpoint(path.with_suffix(""), stack)
    if start[8:10] == b'{"':
        return read_safetensors(path, int.from_bytes(start[:8], "little"), stack)
    return _read_stream(file, stack)


def _read_stream(file: IO[bytes], stack: ExitStack, may_be_tar: bool = True) -> Checkpoint:
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    gzipped = start.startswith(b"\x1f\x8b")
    if start.startswith(b"PK"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        packed = (m.file_size for m in archive.infolist() if m.compress_type != zipfile.ZIP_STORED)
        require_within(sum(packed), ARCHIVE_LIMIT, "the unpacked archive")
        for name in archive.namelist():
            if name == KERAS_WEIGHTS:
                return read_keras_archive(archive, stack)
            if name.endswith("/data.pkl"):
                return torch_file.read_zip(archive, name)
    elif torch_file.LEGACY_MAGIC in start[:32]:
        return torch_file.read_legacy(file)
    elif start.startswith(b"\x89HDF"):
        return read_hdf5(file, stack)
    elif may_be_tar and (gzipped or start[257:262] == b"ustar"):
        return read_nemo(file, gzipped, stack, partial(_read_stream, stack=stack, may_be_tar=False))
    raise CheckpointError(
        "this is not a checkpoint; pass a torch, safetensors, Keras, .nemo or TensorFlow checkpoint"
    )


def _read_shards(index: Path, stack: ExitStack, needed: Needed) -> Checkpoint:
    whole = Checkpoint("sharded checkpoint", {})
    for name in needed_shards(index, needed):
        if not index.with_name(name).is_file() or name.endswith(".json"):
            raise CheckpointError(f"the shard {name} is missing; download it beside its index")
        shard = _read_path(index.with_name(name), stack, needed)
        whole.tensors |= shard.tensors
        whole.layer_names |= shard.layer_names
    return whole
