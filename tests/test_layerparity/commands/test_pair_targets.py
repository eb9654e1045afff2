"""Finding and running users' pairs, alone and several at once."""

import json
from pathlib import Path

import pytest

from layerparity.cli import main

HEAD = "import os, sys, numpy as np\nfrom layerparity import Input\nX = Input(n=(2, 5))\n"
PAIR = HEAD + "pair = np.tanh, tanh, X\n"
TANH = "from numpy import tanh\n"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


DATACLASS = """from __future__ import annotations
import dataclasses, pickle
@dataclasses.dataclass
class Config: n: int = 4
def tanh(x): return pickle.loads(pickle.dumps(Config())) and np.tanh(x)
"""
PACKAGE = {"src/pkg/__init__.py": "", "src/pkg/m.py": TANH}


@pytest.mark.parametrize(
    ("target", "files"),
    [
        ("src/pkg/p.py", PACKAGE | {"src/pkg/p.py": "from .m import tanh\n" + PAIR}),
        ("src/pkg/p.py", PACKAGE | {"src/pkg/p.py": "from pkg.m import tanh\n" + PAIR}),
        ("src/pkg/p.py", PACKAGE | {"src/pkg/p.py": "from m import tanh\n" + PAIR}),
        ("src.pkg.p", PACKAGE | {"src/pkg/p.py": "from .m import tanh\n" + PAIR}),
        ("bare/sub/p.py", {"bare/m.py": TANH, "bare/sub/p.py": "from ..m import tanh\n" + PAIR}),
        ("tools/p.py", {"m.py": TANH, "tools/p.py": "from m import tanh\n" + PAIR}),
        ("my-pair.py", {"my-pair.py": DATACLASS + PAIR}),
        ("json.py", {"json.py": DATACLASS + PAIR}),
        (
            "p.py",
            {"p.py": "import argparse; argparse.ArgumentParser().parse_args()\n" + TANH + PAIR},
        ),
    ],
)
def test_a_pair_imports_as_under_python(target, files):
    write(files)
    assert main(["check", f"{target}:pair"]) == 0


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("sys.exit()", "p.py:4; remove the call"),
        ("def pair(): sys.exit(0)", "raised SystemExit"),
        ("pair = np.tanh, lambda x: sys.exit(), X", "raised SystemExit"),
        ("pair = np.tanh, lambda x: os._exit(0), X", "exited with status 0"),
        ("os.kill(os.getpid(), 9)", "killed by SIGKILL"),
        ("def pair(): return {}['\\x1b']", "line 4, in pair\n    def pair(): return {}"),
        ("raise ValueError('\\x1b[2J')", "ValueError: \\x1b[2J"),
        ("import absent", "No module named 'absent'"),
        ("def pair(:", 'p.py", line 4'),
    ],
)
def test_an_early_end_is_status_2_and_replaces_a_stale_report(code, said, capsys):
    write({"p.py": HEAD + code, "r.json": '{"ok": true, "verdict": "equal"}'})
    assert main(["check", "p.py:pair", "--json=r.json"]) == 2
    error = capsys.readouterr().err
    assert said in error and "targets.py" not in error and "\x1b" not in error
    assert json.loads(Path("r.json").read_text())["verdict"] == "could not run"


def test_several_pairs_keep_their_own_modules_and_all_run(capsys):
    uses_sibling = "from model import tanh\n" + PAIR
    write({"a/p.py": uses_sibling, "a/model.py": TANH, "<c>.py": HEAD + "os._exit(0)"})
    write({"b/p.py": uses_sibling, "b/model.py": "from numpy import sin as tanh"})
    targets = ["a/p.py:pair", "<c>.py:pair", "b/p.py:pair"]
    assert main(["check", *targets, "--json=r.json", "--html=r.html"]) == 2
    assert capsys.readouterr().out.endswith("3 pairs, 1 equal, 1 different, 1 could not run\n")
    report = json.loads(Path("r.json").read_text())
    assert not report["ok"] and [pair["target"] for pair in report["pairs"]] == targets
    assert [pair["verdict"] for pair in report["pairs"]] == ["equal", "could not run", "different"]
    page = Path("r.html").read_text()
    assert "a/p.py:pair: EQUAL" in page and "b/p.py:pair: DIFFERENT" in page and "<c>" not in page
    assert main(["check", targets[2], targets[0], "--json=r.json", "--html=r.html"]) == 1


@pytest.mark.parametrize(
    "outputs",
    [
        "--html=p.py",
        "--json=config.json",
        "--json=weights.h5",
        "--html=pkg/__init__.py",
        "--html=soft.html",
        "--html=hard.html",
        "--json=new --html=pkg/../new",
    ],
)
def test_a_report_never_replaces_an_input(outputs, capsys):
    files = {"p.py": TANH + PAIR, "config.json": "{}", "weights.h5": "HDF", "pkg/__init__.py": ""}
    write(files)
    Path("soft.html").symlink_to("p.py")
    Path("hard.html").hardlink_to("p.py")
    assert main(["check", "p.py:pair", *outputs.split()]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert {name: Path(name).read_text() for name in files} == files
