"""What torch files and their configs show of a front end, and what they leave open."""

import json
import shutil

import pytest
import torch
from support import assert_close, drawn_twin, normal, recording, run
from torch import nn

import layerparity
from conformer_spec import PRESETS, preset
from layerparity.cli import main
from weight_transfer import CheckpointError, read_front_end
from weight_transfer.toolkits import TOOLKITS, needed_keys

X = normal(2, 21, 16)


def copied(name, folder, extra=(), **configs):
    """A recording's weights with `extra` tensors, beside YAML files."""
    torch.save(torch.load(recording(name)[0]) | dict(extra), folder / "m.pt")
    for stem, text in configs.items():
        (folder / f"{stem}.yaml").write_text(text)
    return folder / "m.pt"


def test_each_preset_has_a_toolkit():
    assert tuple(toolkit.name for toolkit in TOOLKITS) == PRESETS


def test_sooftwares_next_layer_contradicts_the_features():
    path = recording("sooftware-whole-model")[0]
    with pytest.raises(CheckpointError, match=r"input_projection.* frames of 72, .* gives 152"):
        read_front_end(path, features=80)
    assert "encoder.input_projection.0.linear.weight" in needed_keys(torch.load(path))


def speechbrain(strides, activation, eps=1e-5):
    """SpeechBrain's layout. Its strides and its kernels' axes are (features, time)."""
    model, columns = nn.ModuleDict(), 16
    for index, (across, along) in enumerate(strides):
        columns = -(-columns // across)
        convs = {
            "conv_0": nn.ModuleDict({"conv": nn.Conv2d(4 if index else 1, 4, 3, (across, along))}),
            "norm_0": nn.ModuleDict({"norm": nn.LayerNorm((columns, 4), eps)}),
            "act_0": activation,
            "dropout_0": nn.Dropout(),
        }
        convs["conv_0"].padding = "same"
        model[f"convblock_{index}"] = nn.ModuleDict({"convs": nn.ModuleDict(convs)})
    return model


@torch.no_grad()
def speechbrain_output(model):
    x = torch.tensor(X)[..., None]
    for block in model.values():
        x = block.convs.conv_0.conv(nn.functional.pad(x.transpose(1, 3), (1,) * 4, "reflect"))
        x = block.convs.act_0(block.convs.norm_0.norm(x.transpose(1, 3)))
    return x.flatten(2).numpy()


@pytest.mark.parametrize("activation", [nn.GELU(), nn.GELU("tanh"), nn.LeakyReLU(0.2)], ids=str)
def test_a_pickled_speechbrain_module_settles_everything(activation, tmp_path):
    torch.save(model := speechbrain([(2, 1), (1, 3)], activation), tmp_path / "m.pt")
    twin = layerparity.load(tmp_path / "m.pt", "torch", features=16)
    assert_close(run(twin, X)[0], speechbrain_output(model))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ((nn.Softplus(),), "act_0, a Softplus"),
        ((nn.ELU(0.5),), "alpha=0.5"),
        ((nn.ReLU(), 1e-3), "eps=0.001"),
    ],
)
def test_a_pickled_setting_that_no_option_takes(changes, message, tmp_path):
    torch.save(speechbrain([(2, 2)] * 2, *changes), tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match=message):
        read_front_end(tmp_path / "m.pt", "speechbrain", features=16)


def test_speechbrains_norms_show_its_strides(tmp_path):
    model = speechbrain([(1, 1), (2, 2), (1, 1)], nn.LeakyReLU())
    torch.save(model.state_dict(), path := tmp_path / "m.pt")
    with pytest.raises(
        CheckpointError, match="speechbrain to assume --stride 1,2,1 --padding same"
    ):
        read_front_end(path, features=16)
    twin = layerparity.load(path, "torch", "speechbrain", features=16)
    assert_close(run(twin, X)[0], speechbrain_output(model))
    with pytest.raises(CheckpointError, match="check --features"):
        read_front_end(path, "speechbrain", features=64)


HYPERPARAMS = """
act: !name:torch.nn.GELU
normalizer: !new:speechbrain.processing.features.InputNormalization
    norm_type: global
CNN: !new:speechbrain.lobes.models.convolution.ConvolutionFrontEnd
    input_shape: (8, 10, 20)
    num_blocks: 2
    strides: (2, 2)
    activation: !ref <act>
"""


def test_speechbrains_hyperparams(tmp_path):
    found = read_front_end(copied("speechbrain", tmp_path, hyperparams=HYPERPARAMS))
    assert (found.spec.features, found.spec.stages[1].activation) == (20, "gelu")
    assert found.before == ("normalizer (mean and variance normalization)",)
    with pytest.raises(CheckpointError, match="dilations: 2"):
        read_front_end(
            copied("speechbrain", tmp_path, hyperparams=f"{HYPERPARAMS}    dilations: (1, 2)")
        )


def test_a_pickled_parakeet_module_settles_everything(tmp_path):
    first, later = nn.Conv2d(1, 4, 3, 3, 1), nn.Conv2d(4, 4, 3, 3, 1, groups=4)
    layers = nn.Sequential(first, act := nn.SiLU(), later, nn.Conv2d(4, 4, 1), act)
    module = nn.ModuleDict({"layers": layers, "linear": nn.Linear(8, 5)})
    torch.save(nn.ModuleDict({"subsampling": module}), tmp_path / "m.pt")
    expected = module.linear(layers(torch.tensor(X)[:, None]).transpose(1, 2).flatten(2))
    twin = layerparity.load(tmp_path / "m.pt", "torch", features=16)
    assert_close(run(twin, X)[0], expected.detach().numpy())


def test_parakeet_asks_for_what_its_config_does_not_settle(tmp_path):
    folder = shutil.copytree(recording("parakeet")[0], tmp_path / "model")
    config = json.loads((path := folder / "config.json").read_text())
    config["encoder_config"]["subsampler_hidden_act"] = "gelu_new"
    path.write_text(json.dumps(config))
    with pytest.raises(CheckpointError, match="parakeet to assume --activation gelu_tanh,"):
        read_front_end(folder)
    assert read_front_end(folder, "parakeet").spec.stages[0].activation == "gelu_tanh"
    path.unlink()
    with pytest.raises(CheckpointError, match=r"--features N.* --stride 2 --activation relu"):
        read_front_end(folder)


ESPNET = "token_list: []\nnormalize: utterance_mvn\ninput_size: 20\nencoder_conf: {input_layer: %s}"


def test_espnets_config(tmp_path):
    with pytest.raises(CheckpointError, match="espnet, wenet; espnet assumes --factor 4"):
        read_front_end(copied("espnet-4", tmp_path))
    found = read_front_end(copied("espnet-4", tmp_path, config=ESPNET % "conv2d"))
    assert (found.spec.name, found.spec.features, found.assumed) == ("espnet", 20, {})
    assert found.before == ("normalize (mean and variance normalization)",)


@pytest.mark.parametrize(
    ("name", "configs", "message"),
    [
        ("espnet-4", {"config": ESPNET % "conv2d2"}, "input_layer: conv2d2"),
        ("espnet-4", {"config": ESPNET % "conv2d6"}, "gave factor=., but the file has factor="),
        ("wenet-4", {"train": "input_dim: 80\nencoder_conf: {}"}, "wenet with 80 features"),
    ],
)
def test_a_training_config_that_does_not_fit(name, configs, message, tmp_path):
    with pytest.raises(CheckpointError, match=message):
        read_front_end(copied(name, tmp_path, **configs))


@pytest.mark.parametrize(
    ("name", "key", "layer"),
    [
        ("wenet-4", "encoder.global_cmvn.mean", "encoder.global_cmvn"),
        ("espnet-4", "normalize.mean", "normalize"),
    ],
)
def test_both_commands_name_what_comes_first(name, key, layer, tmp_path, capsys):
    path, toolkit = str(copied(name, tmp_path, {key: torch.ones(20)})), recording(name)[1]
    convert = ["convert", path, str(tmp_path / "o.pt"), f"--preset={toolkit}", "--no-verify"]
    for command in (["inspect", path], convert):
        assert main(command) == 0
        said = capsys.readouterr().out
        assert f"not converted:\n  {layer} (mean" in said
        assert ("assumes these. Give any that differ:\n  --factor 4" in said) == (
            toolkit == "espnet"
        )
    # The projection alone would fit 21 features too.
    with pytest.raises(CheckpointError, match="you gave features=21, but the file has features=20"):
        read_front_end(path, toolkit, features=21)


def test_nemos_preprocessor_shows_the_features(tmp_path):
    stage = nn.ModuleDict({"conv": nn.Sequential(nn.Conv2d(1, 2, 3)), "out": nn.Linear(2 * 9, 3)})
    bank = {"preprocessor.featurizer.fb": torch.ones(1, 16, 257)}
    torch.save(stage.state_dict(prefix="encoder.pre_encode.") | bank, tmp_path / "m.pt")
    found = read_front_end(tmp_path / "m.pt")
    assert (found.spec.features, found.spec.stages[0].padding) == (16, (2, 1))
    assert found.before[0].startswith("preprocessor (")


def test_a_pickled_twin_carries_its_spec(tmp_path):
    twin = drawn_twin(preset("tensorflowasr", 8, channels=3, activation="mish"), "torch")
    torch.save(nn.ModuleDict({"front": twin}), tmp_path / "m.pt")
    assert read_front_end(tmp_path / "m.pt").spec == twin.spec
