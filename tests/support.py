"""What several test files share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from layerparity.runtimes import eagerly
from layerparity.suite.cases import drawn_weights, small_specs
from layerparity.suite.properties import same_bits
from layerparity.twins import twin_with

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "tests" / "recordings"


def recording(name):
    """(checkpoint, preset, options)"""
    case = json.loads((RECORDINGS / name / "case.json").read_text())
    return RECORDINGS / name / case["checkpoint"], case["preset"], case["options"]


def small(name):
    return small_specs(name)[0]


def drawn_twin(spec, framework, seed=0):
    return twin_with(spec, drawn_weights(spec, seed), framework)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def run(twin, *arrays):
    return eagerly(twin)(*arrays)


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
