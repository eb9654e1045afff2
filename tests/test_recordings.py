"""Against outputs that each upstream project's own class gave."""

import numpy as np
import pytest
import torch
from support import RECORDINGS, assert_close, recording, run

import layerparity
from conformer_spec import PRESETS, reference
from layerparity.suite.trial import call, tensor_for
from weight_transfer import read_front_end
from weight_transfer.running.frameworks import to_numpy

NAMES = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())


def recorded(name):
    with np.load(RECORDINGS / name / "io.npz") as io:
        return dict(io), {int(key[2:]): io[key] for key in io if key.startswith("y_")}


def test_every_preset_has_a_recording():
    assert {recording(name)[1] for name in NAMES} == set(PRESETS)


@pytest.mark.parametrize("framework", ["torch", "tf"])
@pytest.mark.parametrize("name", NAMES)
def test_a_twin_matches_alone_and_in_a_padded_batch(name, framework):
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
        with torch.no_grad():
            trained = call(twin, tensor_for(twin, io["train_x"]), training=True)[0]
        assert_close(to_numpy(trained), io["train_y"])


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_matches(name):
    path, preset, options = recording(name)
    found = read_front_end(path, preset, **options)
    io, outputs = recorded(name)
    for time, expected in outputs.items():
        assert_close(reference.forward(found.spec, found.weights, io["x"][:, :time])[0], expected)
