"""Files that a release wrote open in every later one. Add a folder for each format version."""

import keras
import numpy as np
import pytest
from support import ROOT, assert_close, run

import layerparity
from conformer_spec.stamp import FORMAT_VERSION

FORMATS = ROOT / "tests" / "formats"
FILES = sorted(FORMATS.glob("*/front_end.*"))


def test_each_version_has_all_four_formats():
    versions = [int(path.parent.name) for path in FILES]
    assert versions == sorted([*range(1, FORMAT_VERSION + 1)] * 4)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_file_computes_what_it_did(path):
    twins = [layerparity.load(path, framework) for framework in ("torch", "tf")]
    if path.suffix == ".keras":
        twins.append(keras.saving.load_model(path))
    if path.suffix == ".h5":
        twins.append(type(twins[1])(twins[1].spec))
        twins[-1].load_weights(path)
    with np.load(path.with_name("io.npz")) as io:
        for twin in twins:
            assert_close(run(twin, io["x"])[0], io["y"])
