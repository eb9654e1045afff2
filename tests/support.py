"""What several test files share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import layerparity
from layerparity.twins.building import twin_with
from layerparity.twins.cases import drawn_weights, small_specs
from parity_core.arrays import same_bits
from parity_core.backends import side_for
from parity_core.backends.loaded import to_numpy

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "tests" / "recordings"


def recording(name):
    """(checkpoint, preset, options)"""
    case = json.loads((RECORDINGS / name / "case.json").read_text())
    return RECORDINGS / name / case["checkpoint"], case["preset"], case["options"]


def recorded(name):
    with np.load(RECORDINGS / name / "io.npz") as io:
        return dict(io), {int(key[2:]): io[key] for key in io if key.startswith("y_")}


def assert_matches_recording(name, framework):
    """Alone and in a padded batch. `name` may also be the path of another folder."""
    path, preset, options = recording(name)
    twin = layerparity.load(path, framework, preset=preset, **options)
    io, outputs = recorded(name)
    assert outputs and not getattr(twin, "training", False)
    lengths = np.array(list(outputs))
    padded = np.where(
        np.arange(io["x"].shape[1])[:, None] < lengths[:, None, None], io["x"][0], np.nan
    )
    batched, counts = run(twin, padded, lengths)
    for item, (time, expected) in enumerate(outputs.items()):
        assert_close(run(twin, io["x"][:, :time])[0], expected)
        assert_close(batched[item, : counts[item]], expected[0])
        assert not batched[item, counts[item] :].any()
    if "train_x" in io:
        trained = side_for(twin, training=True).run([io["train_x"]])["output[0]"]
        assert_close(trained, io["train_y"])


def small(name):
    return small_specs(name)[0]


def drawn_twin(spec, framework, seed=0):
    return twin_with(spec, drawn_weights(spec, seed), framework)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def run(twin, *arrays):
    return tuple(side_for(twin).run([*map(to_numpy, arrays)]).values())


def assert_close(actual, expected):
    """Within float32 rounding of the largest value. NaN, empty and all-zero arrays fail."""
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < 32 * np.finfo(np.float32).eps * np.abs(expected).max()


def assert_same_weights(actual, expected):
    assert expected and actual.keys() == expected.keys()
    assert [name for name in expected if not same_bits(expected[name], actual[name])] == []


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, check=False)


def thorough_if(is_a_repeat, *values, **settings):
    """Parameters of a test, left to `nox -s thorough` if others cover their kind."""
    return pytest.param(*values, marks=[pytest.mark.thorough] if is_a_repeat else [], **settings)
