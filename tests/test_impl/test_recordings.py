"""Against outputs that each upstream project's own class gave."""

import pytest
from support import RECORDINGS, assert_close, assert_matches_recording, recorded, recording

from conformer_spec import PRESETS, reference
from weight_transfer import read_front_end

NAMES = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())


def test_every_preset_has_a_recording():
    assert {recording(name)[1] for name in NAMES} == set(PRESETS)


@pytest.mark.parametrize("framework", ["torch", "tf"])
@pytest.mark.parametrize("name", NAMES)
def test_a_twin_matches_alone_and_in_a_padded_batch(name, framework):
    assert_matches_recording(name, framework)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_matches(name):
    path, preset, options = recording(name)
    found = read_front_end(path, preset, **options)
    io, outputs = recorded(name)
    for time, expected in outputs.items():
        assert_close(reference.forward(found.spec, found.weights, io["x"][:, :time])[0], expected)
