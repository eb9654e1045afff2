"""The port against a recording of the original. Run it with pytest."""

import runpy
import sys
from pathlib import Path

from layerparity import assert_translation

HERE = Path(__file__).parent


def pytest_generate_tests():
    """Give up the module's name, so that pytest can collect other ports' tests too."""
    sys.modules.pop(__name__, None)


def test_the_port_matches_the_original():
    model = runpy.run_path(str(HERE / "model.py"))["load"]()
    assert_translation(HERE / "golden.safetensors", model)
