"""What shows only in a process of its own: imports, backends, workers and the screen."""

import json

import pytest
from support import RECORDINGS, python

LOADED = "print('loaded:', sorted({'torch', 'tensorflow', 'keras'} & set(sys.modules)))"
PARAKEET = str(RECORDINGS / "parakeet" / "model")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["presets"],
        ["inspect", PARAKEET],
        ["convert", PARAKEET, "o.safetensors", "--no-verify"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_these_load_no_framework(arguments, tmp_path):
    code = (
        f"import sys, weight_transfer, layerparity.cli as c; print(c.main({arguments})); {LOADED}"
    )
    assert python("-c", code, cwd=tmp_path).stdout.endswith("\n0\nloaded: []\n")


@pytest.mark.parametrize(
    ("first", "second", "loaded"),
    [
        pytest.param("impl_torch", "impl_tf", "['torch']", marks=pytest.mark.thorough),
        ("impl_tf", "impl_torch", "['keras', 'tensorflow']"),
    ],
)
def test_either_import_order(first, second, loaded):
    optimizer = "import torch; torch.optim.SGD([torch.ones(1)])"  # This loads triton, if any.
    done = python("-c", f"import sys, {first}; {LOADED}; import {second}; {optimizer}")
    assert (done.returncode, done.stdout) == (0, f"loaded: {loaded}\n"), done.stderr


def test_check_in_workers_is_quiet_and_leaves_only_its_report(tmp_path):
    arguments = ["check", "sooftware", "whisper", "--examples=2", "--seed=7", "--json=r.json"]
    done = python("-m", "layerparity", *arguments, cwd=tmp_path)
    assert done.returncode == 0 and "EQUAL" in done.stdout, done.stderr
    assert [line.split()[-1] for line in done.stderr.splitlines()] == ["sooftware", "whisper"]
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["ok"] and report["seed"] == 7
    assert {result["preset"] for result in report["properties"]} == {"sooftware", "whisper"}


OWN_PAIR = """
import keras, layerparity
layer = keras.layers.Dense(2)
pair = layer, layer, layerparity.Input(batch=1, features=3)
"""


@pytest.mark.parametrize(
    "subject", [pytest.param("sooftware", marks=pytest.mark.thorough), "own.py:pair"]
)
def test_torch_is_never_compared_with_itself(subject, tmp_path):
    (tmp_path / "own.py").write_text(OWN_PAIR)
    done = python("-m", "layerparity", "check", subject, cwd=tmp_path, KERAS_BACKEND="torch")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "KERAS_BACKEND=tensorflow" in line
