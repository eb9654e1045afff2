"""A user's pair on the command line, and the views of its report."""

import json
import re
import shlex

import pytest
import tensorflow as tf
from support import ROOT
from torch import nn

from layerparity import Input, check
from layerparity.cli import main

BROKEN = f"{ROOT / 'examples' / 'port.py'}:broken"


def test_json_html_and_the_repeat_command(tmp_path, capsys):
    outputs = [f"--json={tmp_path / 'r.json'}", f"--html={tmp_path / 'r.html'}"]
    assert main(["check", BROKEN, "--seed=3", *outputs]) == 1
    first, report = capsys.readouterr().out, json.loads((tmp_path / "r.json").read_text())
    assert (report["layer"], report["port_layer"], report["cause"]) == (
        "down",
        "strided",
        "padding",
    )
    assert report["shape"] == {"batch": 1, "time": 8, "features": 20}
    page = (tmp_path / "r.html").read_text()
    assert all(part in page for part in ('title="down"', 'class="at"', "✓ 7<", "✗ 8<", "<rect"))
    assert not re.search(r"<script|src=|href=|url\(", page)
    assert main(shlex.split(report["repeat"])[1:]) == 1 and capsys.readouterr().out == first


def test_a_layers_name_stays_text():
    reference = nn.Sequential()
    reference.add_module("<script>\x1b[2J", nn.Tanh())
    report = check(reference, tf.sigmoid, Input(batch=2, **{"<b>": (2, 4)}))
    assert report.layer == "<script>\x1b[2J" and "\x1b" not in str(report)
    assert "&lt;script&gt;" in report.to_html() and not re.search("<script>|<b>", report.to_html())


OWN = """
import numpy as np
from layerparity import Input
near = np.sin, lambda x: np.sin(x) + 1e-3, Input(n=(2, 5))
tolerated = *near, {"tolerance": 0.01}
hollow = np.zeros_like, np.zeros_like, Input(n=3)
number = 3
"""


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("own.py:near", 1, "DIFFERENT"),
        ("own.py:tolerated", 0, "EQUAL"),
        ("own.py:hollow", 2, "COULD NOT RUN"),
        ("own.py:number", 2, "not a pair"),
        ("own.py:absent", 2, "not defined"),
        ("own.py", 2, "file.py:name"),
        ("other.py:near", 2, "no such file"),
        ("other.module:near", 2, "no such module"),
        ("softaware", 2, "one of sooftware"),
        ("--runtime=onnx", 2, "one of eager"),
        ("--json=no/r.json", 2, "not a folder"),
    ],
)
def test_exit_status(arguments, status, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    assert main(["check", arguments]) == status
    assert said in "".join(capsys.readouterr())
