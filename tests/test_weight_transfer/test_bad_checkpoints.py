"""A bad file is named for what it is."""

import gzip
import shutil
import tarfile

import pytest
import torch
from support import RECORDINGS, recording

from weight_transfer import CheckpointError, read_front_end
from weight_transfer.files.checkpoint import ARCHIVE_LIMIT, HEADER_LIMIT


def huge_member():
    member = tarfile.TarInfo("model_weights.ckpt")
    member.size = ARCHIVE_LIMIT + 1
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"<!doctype html><title>404</title>", "not a checkpoint"),
        ((HEADER_LIMIT + 1).to_bytes(8, "little") + b'{"a"', "header is .* over the limit"),
        (huge_member(), "unpacked archive is .* over the limit"),
    ],
    ids=["empty", "lfs", "page", "header", "archive"],
)
def test_by_content(content, message, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(CheckpointError, match=f"model.pt: .*{message}"):
        read_front_end(tmp_path / "model.pt")


@pytest.mark.parametrize("kept", [0.2, 0.6])
@pytest.mark.parametrize(
    "file",
    [
        "sooftware-module/subsampling.pt",
        "parakeet/model/model.safetensors",
        "thanhtvt-keras3/model.weights.h5",
        "nemo-striding-4/model.nemo",
        "tf1-batchnorm/model.ckpt-100.data-00000-of-00001",
        "tf1-batchnorm/model.ckpt-100.index",
    ],
)
def test_truncated(file, kept, tmp_path):
    name = file.partition("/")[0]
    shutil.copytree(RECORDINGS / name, tmp_path / name)
    content = (tmp_path / file).read_bytes().rstrip(b"\0")
    (tmp_path / file).write_bytes(content[: int(kept * len(content))])
    _, preset, options = recording(name)
    with pytest.raises(CheckpointError, match="truncated or damaged"):
        read_front_end(tmp_path / file, preset, **options)


def test_truncated_in_the_older_torch_format(tmp_path):
    path = tmp_path / "m.pt"
    torch.save(
        torch.load(recording("sooftware-module")[0]), path, _use_new_zipfile_serialization=False
    )
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(CheckpointError, match="truncated or damaged"):
        read_front_end(path, features=20)


@pytest.mark.parametrize(("name", "shards"), [("whisper", "*/*-of-*"), ("tf1-batchnorm", "*-of-*")])
def test_a_missing_shard(name, shards, tmp_path):
    folder = shutil.copytree(RECORDINGS / name, tmp_path / name)
    for shard in folder.glob(shards):
        shard.unlink()
    with pytest.raises(CheckpointError, match=r"shard .* is missing"):
        read_front_end(folder / recording(name)[0].name)


def test_missing_or_unrelated(tmp_path):
    with pytest.raises(CheckpointError, match="no such file"):
        read_front_end(tmp_path / "m.pt")
    torch.save(torch.nn.Linear(2, 3).state_dict(), tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match="no known front end among its 2 tensors"):
        read_front_end(tmp_path / "m.pt")


def test_a_shard_without_its_index(tmp_path):
    shard = shutil.copy(next(recording("whisper")[0].glob("*-of-*")), tmp_path)
    with pytest.raises(CheckpointError, match=r"index\.json is missing"):
        read_front_end(shard)
