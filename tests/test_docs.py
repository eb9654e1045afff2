"""The manual's examples run, and print what it shows. Blocks marked `py` or `sh` are not run."""

import dataclasses
import re
import shlex

import pytest
from support import ROOT, python

from conformer_spec import PRESETS
from layerparity.cli import main
from layerparity.report import Cause, Report
from layerparity.twins.runtimes import RUNTIME_NAMES
from layerparity.twins.search import PROPERTIES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{index}")
        for page in PAGES
        for index, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    for folder in ("tests", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, in_a_clone):
    exec(code, defined := {})
    for name, test in defined.items():
        if name.startswith("test_"):
            test()


def without_figures(text):
    """They vary from one machine to the next, and so does the wrapping."""
    return " ".join(re.sub(r"\d[\d.,]*(e[-+]\d+)?", "0", text).split())


@pytest.mark.parametrize("transcript", blocks("console"))
def test_commands(transcript, in_a_clone, capsys):
    for entry in transcript.split("$ layerparity ")[1:]:
        command, *shown = entry.splitlines()
        if command.startswith("check --"):  # `nox -s check` runs it in full.
            command, shown = f"{command} --examples 1 whisper", [prop.name for prop in PROPERTIES]
        assert main(shlex.split(command)) == int("DIFFERENT" in entry)
        printed = capsys.readouterr().out.replace(f"{ROOT}/", "")
        assert [
            line for line in shown if without_figures(line) not in without_figures(printed)
        ] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("presets", PRESETS),
        ("checking", Cause.__args__),
        ("reports", [field.name for field in dataclasses.fields(Report)]),
        ("runtimes", [*RUNTIME_NAMES[1:], *(prop.name for prop in PROPERTIES)]),
    ],
)
def test_each_table_is_complete(page, names):
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / f"{page}.md").read_text(), re.M)
    listed = {name.strip("`") for cell in cells for name in cell.split(", ")}
    assert set(names) <= listed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.thorough
def test_the_whole_road(in_a_clone, capfd):
    page = (ROOT / "docs" / "whole-road.md").read_text()
    steps = re.findall(r"```sh\n(.*?)\n```(?:\n\n```text\n(\D*))?", page, re.S)
    assert len(steps) == 6
    for command, start_of_the_output in steps:
        program, *arguments = shlex.split(command)
        assert (python(*arguments).returncode if program == "python" else main(arguments)) == 0
        assert start_of_the_output in capfd.readouterr().out
