"""Files that torch.load reads, though they are not written the usual way."""

import numpy as np
import pytest
import torch

from weight_transfer.errors import CheckpointError
from weight_transfer.files import damage_named, open_checkpoint

VALUES = torch.arange(1.0, 7.0).reshape(2, 3)


def read(path):
    with open_checkpoint(path) as checkpoint, damage_named():
        return {name: tensor.read() for name, tensor in checkpoint.tensors.items()}


@pytest.fixture
def without_crcs(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": VALUES}, tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    return tmp_path / "m.pt"


def test_a_file_without_crcs(without_crcs):
    np.testing.assert_array_equal(read(without_crcs)["w"], VALUES)


def test_a_file_with_crcs_is_checked_by_them(tmp_path):
    path = tmp_path / "m.pt"
    torch.save({"w": VALUES}, path)
    path.write_bytes(path.read_bytes().replace(VALUES.numpy().tobytes(), bytes(24)))
    with pytest.raises(CheckpointError, match=r"damaged .*CRC"):
        read(path)


def test_a_cut_file_without_crcs(without_crcs):
    path = without_crcs
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(CheckpointError, match="truncated or damaged"):
        read(path)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_neg_bit(zipped, dtype, tmp_path):
    plain = VALUES.to(dtype)
    view = torch._neg_view(plain)
    state = {"plain": plain, "view": view, "parameter": torch.nn.Parameter(view)}
    torch.save(state, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    found = read(tmp_path / "m.pt")
    for name, expected in {"plain": VALUES, "view": -VALUES, "parameter": -VALUES}.items():
        np.testing.assert_array_equal(found[name].astype("float32"), expected)
