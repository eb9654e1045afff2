"""`-v` shows the guesses and excuses that are logged, from whichever process makes them."""

import logging
from pathlib import Path

import pytest

import layerparity
from layerparity.cli import main

PAIRS = """
import logging
import numpy as np
from layerparity import Input

X = Input(n=(4, 6))

def chatty(x):
    for name in ("parity_core.part", "weight_transfer.part", "another.library"):
        logging.getLogger(name).info("from %s", "a\\x1b[2J\\nb")
    return np.tanh(x)

logging.basicConfig()
pair = chatty, lambda x: 2 * np.tanh(x), X
model = chatty, X

def no_model():
    chatty(0.0)
    return ()
"""
ESCAPED = r"from a\x1b[2J\nb"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.py").write_text(PAIRS)


def test_a_check_says_how_it_found_the_cause(capfd):
    assert main(["check", "p.py:pair", "-v"]) == 1
    verbose = capfd.readouterr()
    assert "layerparity.diagnosis.explaining: The cause is 'scale', by other_scale" in verbose.err
    assert main(["check", "p.py:pair"]) == 1
    quiet = capfd.readouterr()
    assert quiet.out == verbose.out and "The cause is" not in quiet.err and ".part" not in quiet.err


@pytest.mark.parametrize(
    "command", ["check p.py:pair", "record p.py:model r.safetensors", "translate p.py:no_model out"]
)
def test_only_our_records_are_shown_and_only_as_text(command, capfd):
    main([*command.split(), "--verbose"])
    said = capfd.readouterr().err
    assert f"parity_core.part: {ESCAPED}\n" in said and f"weight_transfer.part: {ESCAPED}\n" in said
    assert "another.library" not in said and "\x1b" not in said


def test_presets_are_checked_where_their_records_can_be_shown(monkeypatch, capsys):
    logger = logging.getLogger("parity_core")

    def check_twins(*presets, workers, progress):
        logger.info("with %d workers", workers)
        return layerparity.Report("equal")

    monkeypatch.setattr(layerparity, "check_twins", check_twins)
    assert main(["check", "-v"]) == 0
    assert "parity_core: with 0 workers" in capsys.readouterr().err
    assert (logger.handlers, logger.level, logger.propagate) == ([], logging.NOTSET, True)
