"""A check against an exported file, and the start of one against a recording."""

import io
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.large_pairs import forward_passes
from benchmarks.measuring import medians, python, show
from examples import conformer, conformer_port
from layerparity import Input, Lengths, assert_parity, record
from parity_core.backends import side_for
from weight_transfer import transfer

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from exports import FORMS

INPUTS = Input(batch=(1, 4), time=(7, 400), features=20), Lengths()
ARRAYS = np.ones((2, 40, 20), np.float32), np.array([40, 31], np.int32)
AGAINST_A_RECORDING = """
import sys, layerparity, examples.conformer as c
layerparity.assert_parity(sys.argv[1], c.build()[0])
"""
AGAINST_A_PORT = """
import layerparity, examples.conformer_port as c
layerparity.assert_parity(*c.pair())
"""


def against_files(folder):
    sizes = {"width": 144, "depth": 4}
    reference, port = conformer.build(**sizes)[0], conformer_port.Conformer(**sizes)
    transfer(reference, port, example=INPUTS)
    for kind in ("LiteRT", "SavedModel", "ONNX"):
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            path = FORMS[kind].write(reference if FORMS[kind].is_torch else port, folder, *ARRAYS)

        def bare(path=path):
            side = side_for(path)
            forward_passes(reference, lambda *arrays: side.run(arrays), *INPUTS)

        check = partial(assert_parity, reference, path, *INPUTS)
        checked, plain = medians(check, bare, repeats=3, warm_ups=1)
        figure = f"{checked / plain:.2f}x loading and the forward passes ({checked:.1f} s)"
        show(f"passing check against {kind}", figure, "at most 2x")


def against_a_recording(folder):
    path = record(*conformer.build(), to=folder / "golden.safetensors")
    runs = partial(python, "-c", AGAINST_A_RECORDING, path), partial(python, "-c", AGAINST_A_PORT)
    recorded, live = medians(*runs, repeats=1, warm_ups=0)
    figure = f"{recorded:.1f} s against {live:.1f}, from {path.stat().st_size / 1e6:.2f} MB"
    show("whole process: a recording, both frameworks", figure, "faster")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        against_files(Path(name))
        against_a_recording(Path(name))
