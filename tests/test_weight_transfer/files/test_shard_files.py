"""A sharded checkpoint is read whole, by any of its names, or not at all."""

import json
import shutil

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from weight_transfer.errors import CheckpointError
from weight_transfer.files import open_checkpoint
from weight_transfer.files.locate import is_part_of


def contents(source, **options):
    with open_checkpoint(source, **options) as checkpoint:
        values = {name: tensor.read().tolist() for name, tensor in checkpoint.tensors.items()}
        return values, checkpoint.layer_names


@pytest.fixture
def keras_shards(tmp_path):
    """The folder of shards, and the same weights in one file. A shard ends inside a layer."""
    layers = keras.layers
    stack = [layers.Dense(4), layers.Activation("swish", name="swish_0"), layers.Dense(4)]
    model = keras.Sequential([keras.Input((4,)), *stack])
    (tmp_path / "shards").mkdir()
    model.save_weights(tmp_path / "shards/m.weights.json", max_shard_size=70 / 1024**3)
    model.save_weights(tmp_path / "whole.weights.h5")
    return tmp_path / "shards", tmp_path / "whole.weights.h5"


@pytest.mark.parametrize("name", ["", "m.weights.json", "m_00000.weights.h5", "m_00002.weights.h5"])
def test_keras_shards_by_any_name(name, keras_shards):
    folder, whole = keras_shards
    values, names = contents(folder / name)
    assert (values, names) == contents(whole)
    assert len(values) == 4 and "swish_0" in names.values()
    assert is_part_of(folder / "m_00001.weights.h5", folder / name)
    assert not is_part_of(whole, folder / name)


@pytest.mark.parametrize("name", ["m_00000.weights.h5", "m_00002.weights.h5"])
def test_a_keras_shard_without_its_index(name, keras_shards):
    (keras_shards[0] / "m.weights.json").unlink()
    with pytest.raises(CheckpointError, match=r"no m\.weights\.json lists it"):
        contents(keras_shards[0] / name)


def test_a_missing_keras_shard(keras_shards):
    (keras_shards[0] / "m_00003.weights.h5").unlink()
    with pytest.raises(CheckpointError, match=r"m_00003\.weights\.h5 is missing"):
        contents(keras_shards[0] / "m_00000.weights.h5", needed=lambda keys: [])


def test_a_whole_file_numbered_by_its_epoch_or_fold(keras_shards):
    folder, whole = keras_shards
    for name in ("run_00007.weights.h5", "m_00007.weights.h5", "fold-1-of-5.weights.h5"):
        assert contents(shutil.copy(whole, folder / name)) == contents(whole)


def save_shards(folder, shard, index, value):
    shard_of = {f"w{n}": shard.format(f"-0000{n}-of-00002") for n in (1, 2)}
    for key, name in shard_of.items():
        save_file({key: np.array([value], "float32")}, folder / name)
    (folder / index).write_text(json.dumps({"weight_map": shard_of}))
    return folder / shard_of["w2"]


@pytest.mark.parametrize(
    ("shard", "index"),
    [
        ("model.fp32{}.safetensors", "model.safetensors.index.fp32.json"),
        ("model{}.fp32.safetensors", "model.safetensors.index.fp32.json"),
        ("large.v3{}.safetensors", "large.v3.safetensors.index.json"),
    ],
)
def test_variant_shards_by_any_name(shard, index, tmp_path):
    last = save_shards(tmp_path, shard, index, 1)
    for source in (tmp_path, tmp_path / index, last):
        assert contents(source)[0] == {"w1": [1], "w2": [1]}
    last.unlink()
    assert contents(tmp_path, needed=lambda keys: ["w1"])[0] == {"w1": [1]}


def test_variants_are_kept_apart(tmp_path):
    last = {
        n: save_shards(tmp_path, f"model.fp{n}{{}}.bin", f"model.bin.index.fp{n}.json", n)
        for n in (16, 32)
    }
    assert contents(last[32])[0] == {"w1": [32], "w2": [32]}
    with pytest.raises(CheckpointError, match=r"holds \S+fp16\.json, \S+fp32\.json; pass"):
        contents(tmp_path)


def test_one_variant_file_beside_a_trainers_files(tmp_path):
    save_file({"w": np.ones(1, "float32")}, tmp_path / "model.fp16.safetensors")
    (tmp_path / "training_args.bin").touch()
    assert contents(tmp_path)[0] == {"w": [1]}
