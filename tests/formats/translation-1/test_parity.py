"""The port against a recording of the original. Run it with pytest."""

import runpy
from pathlib import Path

from layerparity import assert_parity

HERE = Path(__file__).parent


def test_the_port_matches_the_original():
    model = runpy.run_path(str(HERE / "model.py"))["load"]()
    assert_parity(HERE / "golden.safetensors", model)
