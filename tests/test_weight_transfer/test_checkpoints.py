"""Every form in which users have a checkpoint gives the same front end as a clean file."""

import argparse
import gzip
import json
import shutil
import sys
import types

import keras
import numpy as np
import pytest
import safetensors.torch
import tensorflow as tf
import tf_keras
import torch
from support import RECORDINGS, assert_same_weights, drawn_twin, python, recording, small
from torch import nn

from weight_transfer import CheckpointError, get_weights, read_front_end

CLEAN = RECORDINGS / "sooftware-module" / "subsampling.pt"
PREFIX = "encoder.conv_subsample."


def state(prefix=PREFIX):
    return {prefix + key: value for key, value in torch.load(CLEAN).items()}


def sooftware(path, **options):
    return read_front_end(path, "sooftware", features=20, **options).weights


def as_recorded(name, path=None):
    checkpoint, preset, options = recording(name)
    return read_front_end(path or checkpoint, preset, **options)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", ["m.pt", "m.pth", "m.bin", "m.ckpt", "m.pth.tar", "ü 1", "m.h5"])
def test_any_suffix_in_either_torch_format(name, zipped, tmp_path):
    torch.save(state(), tmp_path / name, _use_new_zipfile_serialization=zipped)
    assert_same_weights(sooftware(tmp_path / name), sooftware(CLEAN))


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", f"model.module.{PREFIX}"])
@pytest.mark.parametrize("nest", ["state_dict", "model", "net"])
def test_nested_beside_optimizer_state(nest, prefix, tmp_path):
    moments = {index: {"exp_avg": value + 1} for index, value in enumerate(state().values())}
    torch.save({"optimizer": {"state": moments}, nest: state(prefix), "epoch": 3}, tmp_path / "m")
    assert_same_weights(sooftware(tmp_path / "m"), sooftware(CLEAN))


def pickled(padding=0, activation=None):
    module, channels = nn.Module(), len(state("")["sequential.0.bias"])
    first, second = (nn.Conv2d(size, channels, 3, 2, padding) for size in (1, channels))
    module.sequential = nn.Sequential(first, nn.ReLU(), second, activation or nn.ReLU())
    module.load_state_dict(state(""))
    return module


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickled_module_with_strided_views(zipped, tmp_path):
    module = pickled().to(memory_format=torch.channels_last)
    torch.save(module, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    assert_same_weights(sooftware(tmp_path / "m.pt"), sooftware(CLEAN))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_pickled_compiled_module(tmp_path):
    torch.save(torch.compile(pickled()), tmp_path / "m.pt")
    assert_same_weights(sooftware(tmp_path / "m.pt"), sooftware(CLEAN))


@pytest.mark.parametrize("zipped", [True, False])
def test_foreign_objects_load_and_no_code_runs(zipped, tmp_path, monkeypatch):
    marker = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return open, (str(marker), "w")

    gone = types.ModuleType("not_installed")
    gone.Config = type("Config", (dict,), {"__module__": gone.__name__})
    extras = [argparse.Namespace(lr=0.1), np.float64(0.5), np.arange(3), gone.Config(a=1), Trap()]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, gone.__name__, gone)
        saved = {"model": state(), "extras": extras}
        torch.save(saved, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    assert_same_weights(sooftware(tmp_path / "m.pt"), sooftware(CLEAN))
    assert not marker.exists()


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_loads_as_float32(dtype, save, tmp_path):
    save({key: value.to(dtype) for key, value in state().items()}, tmp_path / "half")
    save({key: value.to(dtype).float() for key, value in state().items()}, tmp_path / "wide")
    assert_same_weights(sooftware(tmp_path / "half"), sooftware(tmp_path / "wide"))


def test_bfloat16_needs_no_framework(tmp_path):
    safetensors.torch.save_file({k: v.bfloat16() for k, v in state().items()}, tmp_path / "m")
    code = "import weight_transfer as w; print(w.read_front_end('m', features=20).spec.name)"
    assert python("-c", code, cwd=tmp_path).stdout == "sooftware\n"


@pytest.mark.parametrize(
    "member", ["", "model.safetensors.index.json", "model-00003-of-00003.safetensors"]
)
def test_a_sharded_folder_by_any_of_its_files(member):
    found = read_front_end(recording("whisper")[0] / member)
    assert_same_weights(found.weights, as_recorded("whisper").weights)


def test_a_hub_name(monkeypatch, tmp_path):
    """From a cache laid out as the hub's client does it, so that no network is needed."""
    model = tmp_path / "models--someone--whisper-test"
    shutil.copytree(recording("whisper")[0], model / "snapshots" / ("0" * 40))
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text("0" * 40)
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    shown = python("-m", "layerparity", "inspect", "someone/whisper-test", **offline)
    assert shown.returncode == 0 and "model.encoder.conv1.weight" in shown.stdout, shown.stderr


def test_a_gzipped_nemo_gives_its_own_settings(tmp_path):
    (tmp_path / "m.nemo").write_bytes(gzip.compress(recording("nemo-causal-8")[0].read_bytes()))
    found, expected = read_front_end(tmp_path / "m.nemo"), as_recorded("nemo-causal-8")
    assert found.spec == expected.spec and found.spec.stages[0].padding == (2, 1)
    assert_same_weights(found.weights, expected.weights)


@pytest.mark.parametrize("name", ["", "model.ckpt-100", "model.ckpt-100.index", "checkpoint"])
def test_a_tensorflow_checkpoint_by_folder_prefix_or_index(name, tmp_path):
    found = read_front_end(shutil.copytree(RECORDINGS / "tf1-batchnorm", tmp_path / "a [1]") / name)
    assert_same_weights(found.weights, as_recorded("tf1-batchnorm").weights)


class ConvSubsampling(keras.Layer):
    """With the attribute names of thanhtvt's layer."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.conv1, self.conv2 = (keras.layers.Conv2D(4, 3, 2, "same") for _ in range(2))

    def call(self, x):
        return self.conv2(self.conv1(x))


@pytest.mark.filterwarnings("ignore")
def test_a_keras_archive_and_an_object_checkpoint(tmp_path):
    x, layer = keras.Input((None, 12, 1)), ConvSubsampling()
    keras.Model(x, keras.layers.Dense(2)(layer(x))).save(tmp_path / "m.keras")
    variables = {
        n: {"kernel": c.kernel.value, "bias": c.bias.value}
        for n, c in vars(layer).items()
        if n.startswith("conv")
    }
    written = tf.train.Checkpoint(subsampling=variables).write(str(tmp_path / "objects"))
    for path in (tmp_path / "m.keras", written):
        found = read_front_end(path, "thanhtvt", features=12, stride=2)
        assert np.array_equal(found.weights["stages.1.conv.kernel"], layer.conv2.kernel.numpy())


def test_a_twin_inside_a_users_keras_model(tmp_path):
    twin = drawn_twin(small("espnet"), "tf")
    x = keras.Input((None, twin.spec.features))
    keras.Model(x, keras.layers.Dense(2)(twin(x)[0])).save(tmp_path / "m.keras")
    found = read_front_end(tmp_path / "m.keras")
    assert found.spec == twin.spec
    assert_same_weights(found.weights, get_weights(twin))


def test_a_twin_inside_a_users_torch_model(tmp_path):
    twin = drawn_twin(small("tensorflowasr"), "torch")
    torch.save(nn.ModuleDict({"front": twin}).state_dict(), tmp_path / "m.pt")
    found = read_front_end(tmp_path / "m.pt", "tensorflowasr", features=twin.spec.features)
    assert_same_weights(found.weights, get_weights(twin))


def test_two_front_ends_are_a_question(tmp_path):
    averaged = {key: value + 1 for key, value in state().items()}
    torch.save({"model": state(), "ema": averaged}, tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match=r"2 front ends.*--prefix: model\.encoder"):
        sooftware(tmp_path / "m.pt")
    assert_same_weights(sooftware(tmp_path / "m.pt", prefix="model"), sooftware(CLEAN))


@pytest.mark.parametrize("name", ["parakeet", "speech2text", "nemo-striding-4", "tf1-batchnorm"])
def test_a_file_that_identifies_itself_needs_no_options(name):
    assert read_front_end(recording(name)[0]).spec == as_recorded(name).spec


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("espnet-4", {"features": 20}, "--preset: espnet, wenet"),
        ("sooftware-module", {}, "give --features N"),
        ("thanhtvt-keras3", {"preset": "thanhtvt", "features": 20}, "give --stride N"),
        ("whisper", {"features": 80}, "the file has features=20"),
        ("espnet-4", {"preset": "espnet", "features": 80}, "check --features"),
        ("parakeet", {"preset": "sooftware"}, "It holds parakeet"),
    ],
)
def test_nothing_is_guessed(name, options, message):
    with pytest.raises(CheckpointError, match=message):
        read_front_end(recording(name)[0], **options)


def test_an_extra_tensor_is_refused_by_name(tmp_path):
    torch.save(state() | {PREFIX + "sequential.1.running_mean": torch.ones(4)}, tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match=r"sequential\.1\.running_mean.*not implemented"):
        sooftware(tmp_path / "m.pt")


def test_a_config_of_another_variant_is_refused_by_name(tmp_path):
    folder = shutil.copytree(recording("parakeet")[0], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config.get("encoder_config", config)["subsampler_hidden_act"] = "quick_gelu"
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(CheckpointError, match="the activation quick_gelu"):
        read_front_end(folder)
    archive = (
        recording("nemo-dw-striding-8")[0].read_bytes().replace(b"dw_striding", b"vggnet     ")
    )
    (tmp_path / "m.nemo").write_bytes(archive)
    with pytest.raises(CheckpointError, match="subsampling: vggnet"):
        read_front_end(tmp_path / "m.nemo")


def keras_stages(library, **changes):
    settings = {"strides": 2, "padding": "same", "activation": "relu"} | changes
    names = ("ConvSubsampling_conv1", "ConvSubsampling_conv2")
    stages = [library.layers.Conv2D(4, 3, name=name, **settings) for name in names]
    return library.Sequential([library.Input((None, 12, 1)), *stages])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("library", "save"), [(tf_keras, "save"), (tf_keras, "save_weights"), (keras, "save")]
)
def test_h5_stages_in_groups_of_their_own(library, save, tmp_path):
    getattr(model := keras_stages(library), save)(tmp_path / "m.h5")
    found = read_front_end(tmp_path / "m.h5", features=12, stride=2)
    assert np.array_equal(found.weights["stages.1.conv.kernel"], model.get_weights()[2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "change", [{"padding": "valid"}, {"activation": "tanh"}, {"activation": None}]
)
def test_a_variant_in_a_keras_config_is_refused_by_name(change, tmp_path):
    keras_stages(tf_keras, **change).save(tmp_path / "m.h5")
    with pytest.raises(CheckpointError, match=f"conv1 with {next(iter(change))}="):
        read_front_end(tmp_path / "m.h5", features=12, stride=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"padding": 1}, r"sequential\.0 with padding=\(1, 1\)"),
        ({"activation": nn.GELU()}, "GELU"),
        ({"activation": nn.MaxPool2d(2)}, "MaxPool2d"),
        ({"activation": nn.Identity()}, "an activation left out"),
    ],
)
def test_a_pickled_variant_is_refused_by_name(change, message, tmp_path):
    torch.save(pickled(**change), tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match=message):
        sooftware(tmp_path / "m.pt")


def test_only_a_positional_encoding_may_follow_espnets_projection(tmp_path):
    weights = torch.load(recording("espnet-4")[0])
    torch.save(weights | {"encoder.embed.out.1.alpha": torch.ones(1)}, tmp_path / "scaled")
    assert as_recorded("espnet-4", tmp_path / "scaled").spec == as_recorded("espnet-4").spec
    torch.save(weights | {"encoder.embed.out.1.weight": torch.ones(4)}, tmp_path / "normed")
    with pytest.raises(CheckpointError, match=r"out\.1\.weight"):
        as_recorded("espnet-4", tmp_path / "normed")


def test_two_entries_under_one_name(tmp_path):
    torch.save({"model": {"ema": state()}, "model.ema": state()}, tmp_path / "m.pt")
    with pytest.raises(CheckpointError, match="both called"):
        sooftware(tmp_path / "m.pt")


def test_a_copy_inside_a_front_end_at_the_root(tmp_path):
    torch.save(state("") | {key: value + 1 for key, value in state("ema.").items()}, tmp_path / "m")
    assert_same_weights(sooftware(tmp_path / "m", prefix=""), sooftware(CLEAN))


def test_each_encoder_of_an_unpacked_nemo_has_its_own_config(tmp_path):
    """At 81 features, causal padding leaves the width as it is, so only the config tells."""
    stage = nn.ModuleDict({"conv": nn.Sequential(nn.Conv2d(1, 2, 3)), "out": nn.Linear(2 * 41, 3)})
    weights = [stage.state_dict(prefix=f"{at}encoder.pre_encode.") for at in ("", "spk.")]
    torch.save(weights[0] | weights[1], tmp_path / "model_weights.ckpt")
    encoder = "encoder: {feat_in: 81, subsampling: dw_striding, causal_downsampling: %s}"
    config = f"labels:\n- =\n{encoder % 'false'}\nspk:\n  {encoder % 'true'}"
    (tmp_path / "model_config.yaml").write_text(config, "utf-8-sig", newline="\r\n")
    specs = [read_front_end(tmp_path, prefix=prefix).spec for prefix in ("encoder", "spk")]
    assert [spec.stages[0].padding for spec in specs] == [(1, 1), (2, 1)]
    (tmp_path / "model_config.yaml").write_text(encoder % "'${causal}'")
    with pytest.raises(CheckpointError, match="give --causal or --no-causal"):
        read_front_end(tmp_path, "nemo", prefix="encoder")
