"""`layerparity convert`, `inspect` and `presets`."""

import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import RECORDINGS, assert_close, assert_same_weights, python, recording
from torch import nn

from conformer_spec import PRESETS
from layerparity.cli import main
from layerparity.twins import converting
from weight_transfer import read_front_end

SOURCE = RECORDINGS / "sooftware-whole-model" / "model.pt"


def convert(source, destination, *options):
    return main(["convert", str(source), str(destination), *options])


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("sooftware-whole-model", "keras"),
        ("tf1-batchnorm", "pt"),
        ("speechbrain", "weights.h5"),
        ("thanhtvt-keras3", "safetensors"),
        ("nemo-causal-8", "keras"),
    ],
)
def test_a_written_file_reads_back_with_no_options(name, suffix, tmp_path, capsys):
    path, preset, options = recording(name)
    flags = [f"--{option}={value}" for option, value in {"preset": preset, **options}.items()]
    assert convert(path, tmp_path / f"out.{suffix}", *flags) == 0
    before, after = (
        read_front_end(path, preset, **options),
        read_front_end(tmp_path / f"out.{suffix}"),
    )
    assert after.spec == before.spec
    assert_same_weights(after.weights, before.weights)
    said = capsys.readouterr().out
    assert all(key in said for key in before.keys.values()) and "Verified" in said
    assert "The original model was not run" in said
    assert [path.name for path in tmp_path.iterdir()] == [f"out.{suffix}"]


def test_upstreams_class_loads_a_pt_strictly(tmp_path):
    assert convert(SOURCE, tmp_path / "out.pt", "--features=40", "--no-verify") == 0
    state, module = torch.load(tmp_path / "out.pt"), nn.Module()
    size = len(state["sequential.0.bias"])
    module.sequential = nn.Sequential(nn.Conv2d(1, size, 3), nn.ReLU(), nn.Conv2d(size, size, 3))
    module.load_state_dict(state, strict=True)
    original = torch.load(SOURCE)["encoder.conv_subsample.sequential.2.weight"]
    assert torch.equal(module.sequential[2].weight, original)


@pytest.mark.parametrize("name", ["espnet-4", "espnet-6", "espnet-8", "wenet-4", "wenet-6"])
def test_the_projection_gets_the_key_of_upstreams_class(name, tmp_path):
    path, preset, options = recording(name)
    flags = f"--preset={preset}", f"--features={options['features']}", "--no-verify"
    assert convert(path, tmp_path / "neutral.safetensors", *flags) == 0
    assert convert(tmp_path / "neutral.safetensors", tmp_path / "out.pt", "--no-verify") == 0
    written = {f"encoder.embed.{key}" for key in torch.load(tmp_path / "out.pt")}
    assert written == {key for key in torch.load(path) if key.startswith("encoder.embed.")}


def test_the_projection_keeps_the_name_it_came_with(tmp_path):
    weights = torch.load(recording("espnet-4")[0])
    torch.save({key.replace("out.0", "out"): w for key, w in weights.items()}, tmp_path / "new")
    flags = "--preset=espnet", "--features=20", "--no-verify"
    assert convert(tmp_path / "new", tmp_path / "out.pt", *flags) == 0
    assert "out.weight" in torch.load(tmp_path / "out.pt")


def test_a_shard_of_the_source_is_never_overwritten(tmp_path):
    folder = shutil.copytree(recording("whisper")[0], tmp_path / "model")
    for shard in sorted(folder.glob("*-of-*")):
        before = shard.read_bytes()
        assert convert(folder, shard, "--force", "--no-verify") == 2
        assert shard.read_bytes() == before


RUN_EXPORTS = """
import sys
for ours in ("layerparity", "conformer_spec", "impl_tf", "impl_torch", "weight_transfer"):
    sys.modules[ours] = None
import numpy as np, tensorflow as tf, torch

x, lengths = np.load("x.npy"), np.load("lengths.npy")
lite = tf.lite.Interpreter("out.tflite").get_signature_runner()
saved = tf.saved_model.load("out")
exported = torch.export.load("out.pt2").module()
np.save("y.npy", [
    lite(x=x, lengths=lengths)["outputs"],
    saved.serve(x, lengths)["outputs"],
    exported(torch.tensor(x), torch.tensor(lengths).long())[0].detach(),
])
"""


@pytest.mark.thorough
def test_exports_run_without_this_package(tmp_path):
    for name, *options in (["out.tflite"], ["out.pt2"], ["out", "--format=savedmodel"]):
        assert convert(recording("parakeet")[0], tmp_path / name, *options) == 0
    with np.load(RECORDINGS / "parakeet" / "io.npz") as io:
        time = max(int(key[2:]) for key in io if key.startswith("y_"))
        np.save(tmp_path / "x.npy", io["x"][:, :time])
        np.save(tmp_path / "lengths.npy", np.full(2, time, np.int32))
        done = python("-c", RUN_EXPORTS, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert_close(np.load(tmp_path / "y.npy"), np.stack([io[f"y_{time}"]] * 3))


@pytest.mark.parametrize("suffix", ["safetensors", "pt2"])
def test_a_wrong_file_is_never_put_in_place(suffix, tmp_path, monkeypatch, capsys):
    right = converting.FORMATS[suffix]

    def write_without_bias(found, path):
        weights = {name: w * ("bias" not in name) for name, w in found.weights.items()}
        right.write(replace(found, weights=weights), path)

    monkeypatch.setitem(converting.FORMATS, suffix, replace(right, write=write_without_bias))
    (old := tmp_path / f"out.{suffix}").write_text("old")
    assert convert(SOURCE, old, "--features=40", "--force") == 1
    assert "Nothing was written" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"


def test_only_force_overwrites(tmp_path):
    (old := tmp_path / "out.safetensors").write_text("old")
    assert convert(SOURCE, old, "--features=40", "--no-verify") == 2 and old.read_text() == "old"
    assert convert(SOURCE, old, "--features=40", "--no-verify", "--force") == 0
    assert read_front_end(old).spec.features == 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.pt out.keras", "no such file"),
        ("model.pt out.keras", "give --features N"),
        ("model.pt out.onnx", "end it in .keras"),
        ("model.pt no/out.pt", "not a folder"),
        ("model.pt out.pt --preset=softaware", "one of sooftware"),
        ("model.pt model.pt --features=40 --force", "is the source"),
        ("model.pt . --features=40 --force --format=savedmodel", "neither a file nor a SavedModel"),
        ("nan.pt out.safetensors --features=40", "only NaN or constant"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_gives_one_line_and_status_2(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SOURCE, "model.pt")
    torch.save({key: value * np.nan for key, value in torch.load(SOURCE).items()}, "nan.pt")
    assert main(["convert", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.pt", "nan.pt"]
    assert (tmp_path / "model.pt").read_bytes() == SOURCE.read_bytes()


@pytest.mark.parametrize("name", sorted(p.name for p in RECORDINGS.iterdir() if p.is_dir()))
def test_inspect_gives_a_command_that_works(name, tmp_path, monkeypatch, capsys):
    path, preset, options = recording(name)
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(path)]) == 0
    (command,) = (
        line for line in capsys.readouterr().out.splitlines() if f"--preset {preset}" in line
    )
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        if f"{flag} N" in command:
            command = command.replace(f"{flag} N", f"{flag} {value}")
        elif option not in ("features", "factor"):  # Where the recording is not as assumed.
            command += f" {flag} {value}"
    assert main([*shlex.split(command)[1:], "--no-verify"]) == 0
    assert read_front_end(*tmp_path.iterdir()).spec == read_front_end(path, preset, **options).spec


def test_names_from_a_file_stay_text(tmp_path, capsys):
    prefix = "\x1b[2J $(date) [bold]."
    copies = {p + key: value for key, value in torch.load(SOURCE).items() for p in ("", prefix)}
    torch.save(copies, tmp_path / "m.pt")
    assert main(["inspect", str(tmp_path / "m.pt")]) == 0
    said = capsys.readouterr().out
    assert "\x1b" not in said and "--prefix '\\x1b[2J $(date) [bold].encoder" in said


def test_presets(capsys):
    assert main(["presets"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert tuple(row.split()[0] for row in rows) == PRESETS
    assert rows[0].split()[1:8] == ["4", "7", "(T", "-", "3)", "//", "4"]
