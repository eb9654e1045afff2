"""A recording stands in for its model."""

import sys

import keras
import numpy as np
import pytest
import torch
from corpus.weights import randomized
from hypothesis import find, given, settings
from safetensors.numpy import save_file
from support import ROOT, python
from torch import nn

import layerparity
from examples import conformer, conformer_port
from layerparity import Input, Lengths, assert_parity, check, record
from layerparity.cli import main
from layerparity.recording import file, making

FRAMES = Input(batch=(1, 3), time=(1, 12), features=4)
SOURCE = """
import keras, numpy as np
from layerparity import Input

def build():
    dense, norm = keras.layers.Dense(5, name="dense"), keras.layers.LayerNormalization(name="norm")
    model = keras.Sequential([keras.Input((None, 4)), dense, norm])
    dense.set_weights([np.sin(np.arange(20.0)).reshape(4, 5), np.cos(np.arange(5.0))])
    return model, Input(batch=(1, 2), time=(1, 4), features=4)
"""


def port_of_the_source(epsilon=1e-3):
    model = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5, epsilon))
    model[0].weight.data = torch.arange(20.0).double().sin().reshape(4, 5).T.float()
    model[0].bias.data = torch.arange(5.0).double().cos().float()
    return model


def assert_stands_in(path):
    assert_parity(path, port_of_the_source())
    report = check(str(path), port_of_the_source(1e-5))
    assert (report.layer, report.port_layer, report.cause) == ("norm", "1", "norm-epsilon")


@pytest.mark.parametrize("version", range(1, file.FORMAT_VERSION + 1))
def test_a_stored_recording_still_names_the_layer(version):
    assert_stands_in(ROOT / "tests" / "formats" / f"recording-{version}.safetensors")


@pytest.mark.thorough
def test_the_example_conformer(tmp_path):
    reference, port, *inputs = conformer_port.pair()
    path = record(reference, *inputs, to=tmp_path / "golden.safetensors")
    assert path.stat().st_size < 1.2e6
    assert assert_parity(path, port).cases > 40
    port.blocks[1].convolution.batch_norm.epsilon = 1e-3
    port.blocks[0].after.up.bias.assign(port.blocks[0].after.up.bias * 0)
    found = [fault.layer for fault in check(path, port).faults]
    assert found == ["blocks.0.after.up", "blocks.1.convolution.batch_norm"]


def test_only_the_ports_framework_is_imported():
    code = (
        "import sys, torch, layerparity\n"
        "report = layerparity.check(sys.argv[1], torch.nn.Linear(4, 5))\n"
        "print(report.verdict, 'tensorflow' in sys.modules, 'keras' in sys.modules)"
    )
    done = python("-c", code, ROOT / "tests" / "formats" / "recording-1.safetensors")
    assert done.stdout == "different False False\n", done.stderr


def test_the_command_in_another_interpreter(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.py").write_text(SOURCE)
    assert main(["record", "old.py:build", "golden.safetensors", "--python", sys.executable]) == 0
    assert_stands_in(tmp_path / "golden.safetensors")
    failures = {
        "import absent": "No module named 'absent'",
        "import os; os.abort()": "killed by signal",
        "import os; os._exit(0)": "before it finished",
    }
    for code, message in failures.items():
        (tmp_path / "bad.py").write_text(code)
        capfd.readouterr()
        assert main(["record", "bad.py:build", "b.safetensors", "--python", sys.executable]) == 2
        (line,) = capfd.readouterr().err.splitlines()
        assert message in line and not (tmp_path / "b.safetensors").exists()


def test_the_commands_need_no_framework_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "waves.py").write_text(
        "import numpy as np\nfrom layerparity import Input\n"
        "model = np.sin, Input(time=(2, 9))\n"
        "right, wrong = (('golden.safetensors', f) for f in (np.sin, np.tanh))"
    )
    assert main(["record", "waves.py:model", "golden.safetensors"]) == 0
    assert [main(["check", f"waves.py:{name}"]) for name in ("right", "wrong")] == [0, 1]


def test_inputs_may_be_restated_for_another_port(tmp_path):
    conv = randomized(nn.Conv1d(4, 3, 1))
    x = Input(batch=(1, 2), channels=4, time=(5, 9))
    path, port = record(conv, x, to=tmp_path / "a.safetensors"), keras.layers.Dense(3)
    port.build((None, 4))
    port.set_weights([conv.weight.detach()[..., 0].T, conv.bias.detach()])
    assert_parity(path, port, x.port_order("batch", "time", "channels"))
    with pytest.raises(ValueError, match="holds other inputs"):
        check(path, port, FRAMES)


def test_damage_anywhere_gets_a_clear_error(tmp_path):
    path = record(np.sin, FRAMES, to=tmp_path / "a.safetensors")
    whole = path.read_bytes()
    flips = [whole[:n] + bytes([whole[n] ^ 16]) + whole[n + 1 :] for n in (3, 12, len(whole) // 2)]
    for damaged in (b"", whole[:-9], whole[:-9] + bytes(9), *flips):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            check(path, np.sin)
    save_file({"a": np.zeros(1)}, path, {file.MARK: "99"})
    with pytest.raises(ValueError, match="upgrade layerparity"):
        check(path, np.sin)


def test_what_cannot_be_recorded_leaves_all_as_it_was(tmp_path, monkeypatch):
    path = tmp_path / "weights.safetensors"
    save_file({"a": np.zeros(1)}, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is no recording"):
        record(np.sin, FRAMES, to=path)
    refused = {
        "new answer": nn.Dropout(),
        "every input": nn.Linear(5, 5),
        "constant": np.zeros_like,
    }
    for message, model in refused.items():
        with pytest.raises(ValueError, match=message):
            record(model, FRAMES, to=path, force=True)
    monkeypatch.setattr(making, "SIZE_LIMIT", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        record(np.sin, FRAMES, to=path, force=True)
    assert path.read_bytes() == before and [*tmp_path.iterdir()] == [path]


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(layerparity.cases(*conformer.INPUTS))
def test_cases_suit_compare(arrays):
    assert layerparity.compare(lambda x, n: x * 2, lambda x, n: x + x, *arrays).ok


def test_cases_shrink_to_the_smallest_that_fails():
    fixed = settings(derandomize=True, database=None)
    x, lengths = find(
        layerparity.cases(FRAMES, Lengths()), lambda c: c[0].shape[1] > 6, settings=fixed
    )
    assert x.shape == (1, 7, 4) and lengths.tolist() == [7] and 0.5 < x.std() < 2
