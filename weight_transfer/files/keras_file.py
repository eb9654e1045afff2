"""Keras 2 and Keras 3 HDF5 files, and the .keras archives that hold one."""

import json
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

from conformer_spec.stamp import STAMP_KEY
from parity_core.arrays import Array, numpy_dtype
from weight_transfer.errors import CheckpointError
from weight_transfer.files.archives import unpacked
from weight_transfer.files.checkpoint import HEADER_LIMIT, Checkpoint, Tensor, require_within
from weight_transfer.files.shards import KERAS_SHARD

KERAS_WEIGHTS = "model.weights.h5"


def read_hdf5(file: IO[bytes], stack: ExitStack) -> Checkpoint:
    import h5py

    root = stack.enter_context(h5py.File(file, "r"))
    config = json.loads(root.attrs.get("model_config", "null"))
    checkpoint = Checkpoint("Keras HDF5", {}, config, root.attrs.get(STAMP_KEY))

    def visit(path: str, item: Any) -> None:
        if path.split("/")[0] in ("optimizer", "optimizer_weights"):
            return
        if isinstance(item, h5py.Dataset):
            checkpoint.tensors[_key(path)] = Tensor(item.shape or (), partial(_read, root, path))
        elif path.endswith("/vars") and "name" in item.attrs:
            checkpoint.layer_names[path.removesuffix("/vars")] = str(item.attrs["name"])

    root.visititems(visit)
    return checkpoint


def require_whole(path: Path) -> None:
    """Refuse a shard that has no index. Alone, it could pass for a model with fewer layers."""
    if shard := KERAS_SHARD.fullmatch(path.name):
        import h5py

        with h5py.File(path, "r") as root:
            # Later shards lack the model's own group. Nothing in the first shows that more follow.
            is_whole = STAMP_KEY in root.attrs or ("vars" in root and int(shard["number"]) > 0)
        if not is_whole:
            raise CheckpointError(
                f"it is named as one of Keras's shards, but no {shard['stem']}.weights.json lists "
                "it; copy the index and all shards beside it, or rename it if it is a whole model"
            )


def read_keras_archive(archive: zipfile.ZipFile, stack: ExitStack) -> Checkpoint:
    require_within(archive.getinfo("config.json").file_size, HEADER_LIMIT, "config.json")
    checkpoint = read_hdf5(unpacked(archive.open(KERAS_WEIGHTS), stack), stack)
    checkpoint.form, checkpoint.config = ".keras archive", json.loads(archive.read("config.json"))
    return checkpoint


def _key(path: str) -> str:
    """An .h5 puts a model's own layer in a group of its name, which would set its stages apart."""
    *groups, weight = path.split("/")
    if groups and groups.count(groups[-1]) > 1:
        groups.remove(groups[-1])
    return "/".join([*groups, weight.removesuffix(":0")])


def _read(root: Any, path: str) -> Array:
    dataset = root[path]
    if dataset.external or dataset.is_virtual:
        raise CheckpointError(f"{path} points into another file; save the weights in one file")
    # HDF5 has no bfloat16, so Keras stores the bytes and names the type beside them.
    is_bfloat16 = dataset.attrs.get("dtype") == "bfloat16"
    return dataset[()].view(numpy_dtype("bfloat16")) if is_bfloat16 else dataset[()]
