"""Models by their files on the command line. Each run starts a process, so these use ONNX."""

import shlex

import exports
import numpy as np
import pytest
import torch

from layerparity.cli import main


class Clipped(torch.nn.Module):
    def __init__(self, bound):
        super().__init__()
        self.bound = bound

    def forward(self, x):
        return x.cumsum(1).clamp(max=self.bound)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, bound in (("a.onnx", 1e9), ("b.onnx", 1e5)):
        exports.onnx_file(Clipped(bound), tmp_path, np.ones((2, 5, 3), "f")).rename(name)
    np.savez("large.npz", np.full((2, 9, 3), 1e5))


def run(command):
    return main(shlex.split(command))


def test_the_printed_input_can_be_changed_and_the_printed_command_repeats(capfd):
    assert run("check a.onnx b.onnx") == 0
    printed = "input0=Input(batch=(1, 3), time=(1, 64), features=3)"
    assert printed in capfd.readouterr().out
    changed = printed.replace("(1, 64)", "(5, 9)")
    assert run(f"check a.onnx b.onnx --input '{changed}' --seconds 0.5") == 0
    said = capfd.readouterr().out
    assert "time 5 to 9" in said.splitlines()[0]
    assert run(said.partition("repeat")[2].splitlines()[0].partition("layerparity")[2]) == 0
    assert capfd.readouterr().out == said


def test_samples_are_run_and_github_is_told(capfd, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert run("check a.onnx b.onnx --samples large.npz") == 1
    assert capfd.readouterr().out.count("\n::error ") == 1


def test_a_file_is_recorded(capfd):
    assert run("record a.onnx golden.safetensors --samples large.npz") == 0
    assert "input0=Input(" in capfd.readouterr().out
    assert run("check golden.safetensors b.onnx") == 1


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("check a.onnx", "give two models"),
        ("check a.onnx b.onnx a.onnx", "give two models"),
        ("check a.onnx gone/b.onnx", "no such file"),
        ("check a.onnx large.npz", "not a model that can be run"),
        ("check a.onnx b.onnx --training", "no training mode"),
        ("check a.onnx b.onnx --gradients", "has no gradients"),
        ("check a.onnx b.onnx --samples a.onnx", "cannot read a.onnx as an .npz"),
        ("check a.onnx b.onnx --seconds inf", "finite number"),
        ("check a.onnx b.onnx --runtime all", "no --runtime"),
        ("check whisper --seconds 9", "the presets take --examples"),
        ("refresh a.onnx .", "a folder that translate wrote"),
    ],
)
def test_a_bad_argument_gets_one_error(command, said, capfd):
    assert run(command) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("error: ") and said in line
