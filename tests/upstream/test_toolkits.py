"""Each toolkit's real class, saved as the toolkit saves it, against both of our twins."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_matches_recording
from torch import nn
from upstream import originals
from upstream.make_recordings import RECIPES, make

import layerparity
from layerparity import Input
from weight_transfer import read_front_end
from weight_transfer.writing import write_state_dict

sizes = given(features=st.integers(2, 6).map(lambda n: 8 * n), channels=st.integers(4, 12))
a_few = settings(max_examples=3, derandomize=True, database=None, deadline=None)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return partial(tmp_path_factory.mktemp, "checkpoint")


def assert_twins_equal(original, preset, features, checkpoint=None, **options):
    for framework in ("torch", "tf"):
        source = checkpoint or original.checkpoint
        twin = layerparity.load(source, framework, preset, features=features, **options)
        x = Input(batch=(1, 3), time=(twin.spec.min_length, 90), features=features)
        report = layerparity.assert_parity(original.run, lambda x, twin=twin: twin(x)[0], x)
        assert all(case.outcome != "both raised" for case in report.tried)


@pytest.mark.parametrize("factor", [4, 6, 8])
@a_few
@sizes
def test_espnet(factor, fresh, features, channels):
    original = originals.espnet(folder := fresh(), features, channels, factor)
    assert_twins_equal(original, "espnet", features)
    found = read_front_end(original.checkpoint, "espnet", features=features)
    write_state_dict(found.spec, found.weights, folder / "back.pt")
    original.model.load_state_dict(torch.load(folder / "back.pt"), strict=True)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("kind", "factor"), [("striding", 4), ("dw_striding", 8)])
@a_few
@sizes
def test_nemo(kind, factor, causal, fresh, features, channels):
    original = originals.nemo(fresh(), features, channels, kind, factor, causal)
    assert_twins_equal(original, None, features)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        ({"padding": "valid", "activation": nn.GELU}, {"padding": "valid", "activation": "gelu"}),
        ({"padding": "causal", "activation": nn.Mish}, {"padding": "causal", "activation": "mish"}),
        ({"activation": partial(nn.LeakyReLU, 0.2)}, {"slope": 0.2}),
        ({"strides": (1, 3)}, {"stride": (1, 3)}),
    ],
)
@a_few
@sizes
def test_speechbrain(theirs, ours, fresh, features, channels):
    original = originals.speechbrain(folder := fresh(), features, channels, **theirs)
    assert_twins_equal(original, "speechbrain", features, **ours)
    torch.save(original.model, folder / "pickled.pt")  # Which records every setting.
    assert_twins_equal(original, None, features, folder / "pickled.pt")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {"stride": 2, "feature_stride": 1}),
        ({"strides": 2, "norms": "batch", "activations": "swish"}, {}),
        ({"strides": 2, "norms": "layer", "paddings": "same"}, {"padding": "same"}),
        (
            {"strides": [1, 2], "paddings": "valid", "activations": "leaky_relu"},
            {"stride": 1, "feature_stride": 2, "padding": "valid"},
        ),
        (
            {"strides": 3, "paddings": "same", "activations": "gelu"},
            {"stride": 3, "padding": "same"},
        ),
    ],
)
@a_few
@sizes
def test_tensorflowasr(theirs, ours, fresh, features, channels):
    original = originals.tensorflowasr(fresh(), features, channels, **theirs)
    assert_twins_equal(original, "tensorflowasr", features, **ours)


@pytest.mark.parametrize(
    "activation",
    ["relu", "relu6", "leaky_relu", "silu", "gelu", "gelu_new", "mish", "tanh", "sigmoid"],
)
def test_parakeet_activations(activation, fresh):
    original = originals.parakeet(fresh(), 24, 5, subsampler_hidden_act=activation)
    assert_twins_equal(original, "parakeet", 24)


def test_parakeet_with_another_stride_and_kernel(fresh):
    sized = {"subsampling_conv_stride": 3, "subsampling_conv_kernel_size": 5}
    assert_twins_equal(originals.parakeet(fresh(), 27, 4, subsampling_factor=4, **sized), None, 27)


@pytest.mark.parametrize("build", [originals.parakeet, originals.speech2text, originals.whisper])
@a_few
@sizes
def test_transformers(build, fresh, features, channels):
    assert_twins_equal(build(fresh(), features, channels), None, features)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recording_can_be_made_again(name, tmp_path):
    make(name, tmp_path / name)
    assert_matches_recording(tmp_path / name, "torch")
