"""`translate` on models from PyPI."""

import runpy
from importlib.metadata import distribution

import pytest
from corpus.weights import randomized
from upstream.zoo import MASK, SAMPLES, WAVE, ZOO, Architecture

from layerparity import Input, Lengths, translate


def torchaudio_conformer():
    """By its path, since the package wants a torch of its own version."""
    file = distribution("torchaudio").locate_file("torchaudio/models/conformer.py")
    model = runpy.run_path(str(file))["Conformer"](8, 2, 16, 2, 5, dropout=0.1)
    return randomized(model), Input(batch=(1, 3), time=(2, 20), features=8), Lengths()


def wav2vec2_conformer(positions):
    settings = WAVE | {"position_embeddings_type": positions, "conv_depthwise_kernel_size": 5}
    return Architecture("Wav2Vec2Conformer", settings).in_torch(), *SAMPLES


OTHERS = {
    "torchaudio": torchaudio_conformer,
    "relative": lambda: wav2vec2_conformer("relative"),
    "rotary": lambda: wav2vec2_conformer("rotary"),
}
MODELS = OTHERS | {
    name: lambda entry=entry: (entry.in_torch(), *entry.inputs, *[MASK] * entry.takes_mask)
    for name, entry in ZOO.items()
}


@pytest.mark.parametrize("name", MODELS)
def test_it_translates_and_is_equal(name, tmp_path):
    assert translate(*MODELS[name](), to=tmp_path / "out").ok
