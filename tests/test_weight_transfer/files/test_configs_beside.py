"""The settings files beside the weights are never passed over."""

import pytest
import torch

from weight_transfer.errors import CheckpointError
from weight_transfer.files import open_checkpoint
from weight_transfer.files.checkpoint import SETTINGS_LIMIT


def opened(folder, files, weights="finetuned.pt"):
    torch.save({"w": torch.ones(1)}, folder / weights)
    for name, text in files.items():
        (folder / name).write_text(text)
    with open_checkpoint(folder / weights) as checkpoint:
        return checkpoint


@pytest.mark.parametrize("name", ["config.json", "model_config.yaml"])
def test_a_config_whatever_the_weights_are_called(name, tmp_path):
    assert opened(tmp_path, {name: '{"size": 3}'}).config == {"size": 3}


def test_each_form_prefers_its_own_config(tmp_path):
    both = {"config.json": '"json"', "model_config.yaml": "yaml"}
    assert opened(tmp_path, both).config == "json"
    assert opened(tmp_path, both, "model_weights.ckpt").config == "yaml"


def test_a_config_that_cannot_be_read(tmp_path):
    (tmp_path / "config.json").symlink_to(tmp_path / "gone")
    with pytest.raises(CheckpointError, match=r"config\.json is a link to a missing file"):
        opened(tmp_path, {})
    with pytest.raises(CheckpointError, match=r"config\.json cannot be parsed"):
        opened(tmp_path, {"config.json": "{"})


def test_sidecars_keep_their_tags_and_run_nothing(tmp_path):
    text = f"""
    front: !new:a.B
        activation: !name:torch.nn.GELU
        size: !ref <size>
    labels: [=, a]
    call: !!python/object/apply:os.mkdir ['{tmp_path / "made"}']
    """
    found = opened(tmp_path, {"hyperparams.yaml": text}).sidecars["hyperparams.yaml"]
    assert found["front"] == {
        "!tag": "!new:a.B",
        "activation": {"!tag": "!name:torch.nn.GELU", "!value": ""},
        "size": {"!tag": "!ref", "!value": "<size>"},
    }
    assert found["labels"] == ["=", "a"]
    assert found["call"]["!value"] == [str(tmp_path / "made")]
    assert not (tmp_path / "made").exists()


def test_a_broken_or_huge_sidecar_is_left_out(tmp_path):
    files = {"config.yaml": "a: [", "config.yml": "a: 1", "train.yaml": "#" * (SETTINGS_LIMIT + 1)}
    assert opened(tmp_path, files).sidecars == {"config.yml": {"a": 1}}
