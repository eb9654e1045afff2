"""Each toolkit's real class, saved as the toolkit saves it, against both of our twins."""

import importlib
import importlib.util
import logging
import sys
import types
from pathlib import Path

import keras
import pytest
import tensorflow as tf
import torch
import transformers
from corpus.weights import randomized
from hypothesis import given, settings
from hypothesis import strategies as st
from support import normal
from torch import nn

import layerparity
from layerparity import Input
from weight_transfer import read_front_end
from weight_transfer.writing import write_state_dict

sizes = given(features=st.integers(2, 6).map(lambda n: 8 * n), channels=st.integers(4, 12))
a_few = settings(max_examples=4, derandomize=True, database=None, deadline=None)


def load_alone(name, unused=()):
    """Import one module without its packages' __init__, which would load the whole toolkit."""
    root = name.partition(".")[0]
    folder = Path(importlib.util.find_spec(root).origin).parent if root not in sys.modules else None
    for init in folder.rglob("__init__.py") if folder else ():
        package = types.ModuleType(".".join(init.parent.relative_to(folder.parent).parts))
        package.__path__ = [str(init.parent)]
        vars(package).update(logging=logging, keras=keras, tf=tf)  # What those files would export.
        sys.modules[package.__name__] = package
    for other, attributes in dict(unused).items():
        sys.modules[other] = types.ModuleType(other)
        vars(sys.modules[other]).update(dict.fromkeys(attributes))
    return importlib.import_module(name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


def saved(module, prefix, folder):
    torch.save(randomized(module).state_dict(prefix=prefix), folder / "weights.pt")
    return folder / "weights.pt"


def assert_twins_equal(original, path, preset, features, **options):
    for framework in ("torch", "tf"):
        twin = layerparity.load(path, framework, preset, features=features, **options)
        x = Input(batch=(1, 3), time=(twin.spec.min_length, 90), features=features)
        report = layerparity.assert_parity(original, lambda x, twin=twin: twin(x)[0], x)
        assert all(case.outcome != "both raised" for case in report.tried)


@pytest.mark.parametrize("suffix", ["", "6", "8"])
@a_few
@sizes
def test_espnet(suffix, folder, features, channels):
    name = "espnet2.legacy.nets.pytorch_backend.transformer.subsampling"
    classes = load_alone(name, {"espnet2.asr.frontend.cnn": ["dim_1_layer_norm"]})
    module = getattr(classes, f"Conv2dSubsampling{suffix}")(features, channels, 0, nn.Identity())
    path = saved(module, "encoder.embed.", folder)
    assert_twins_equal(lambda x: module(x, None)[0], path, "espnet", features)
    found = read_front_end(path, "espnet", features=features)
    write_state_dict(found.spec, found.weights, folder / "back.pt")
    module.load_state_dict(torch.load(folder / "back.pt"), strict=True)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("kind", "factor"), [("striding", 4), ("dw_striding", 8)])
@a_few
@sizes
def test_nemo(kind, factor, causal, folder, features, channels):
    subsampling = load_alone("nemo.collections.asr.parts.submodules.subsampling")
    module = subsampling.ConvSubsampling(kind, factor, features, 7, channels, is_causal=causal)
    path = saved(module, "encoder.pre_encode.", folder)

    def original(x):
        return module(x, torch.full(x.shape[:1], x.shape[1]))[0]

    assert_twins_equal(original, path, "nemo", features, causal=causal)


@a_few
@sizes
def test_speechbrain(folder, features, channels):
    filters = {
        "speechbrain.processing.signal_processing": [
            "gabor_impulse_response",
            "gabor_impulse_response_legacy_complex",
        ]
    }
    convolution = load_alone("speechbrain.lobes.models.convolution", {"torchaudio": [], **filters})
    del sys.modules["torchaudio"]
    shape = {"out_channels": (channels, 5), "strides": (2, 2), "residuals": (False, False)}
    module = convolution.ConvolutionFrontEnd((2, 20, features), 2, 1, **shape)
    path = saved(module, "0.", folder)
    assert_twins_equal(lambda x: module(x).flatten(2), path, "speechbrain", features)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("norm", ["batch", "layer"])
@a_few
@sizes
def test_tensorflowasr(norm, folder, features, channels):
    subsampling = load_alone("tensorflow_asr.models.layers.subsampling")
    each = {"filters": channels, "strides": 2, "kernels": 3, "norms": norm, "activations": "swish"}
    layer = subsampling.Conv2dSubsampling(**{name: [value] * 2 for name, value in each.items()})

    class Encoder(keras.Model):
        def call(self, x):
            return self.conv_subsampling((x[..., None], tf.fill(x.shape[:1], x.shape[1])))[0]

    model = Encoder()
    model.conv_subsampling = layer
    model(normal(1, 9, features))
    for seed, weight in enumerate(model.weights):
        values = normal(*weight.shape, seed=seed) / 3
        weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
    model.save_weights(path := folder / "model.weights.h5")
    assert_twins_equal(model, path, "tensorflowasr", features)


@a_few
@sizes
def test_parakeet(folder, features, channels):
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ParakeetEncoderConfig(
        num_mel_bins=features, subsampling_conv_channels=channels, **small
    )
    model = transformers.ParakeetEncoder(config)
    randomized(model.subsampling)
    model.save_pretrained(folder / "parakeet")
    assert_twins_equal(model.subsampling, folder / "parakeet", None, features)


@a_few
@sizes
def test_speech2text(folder, features, channels):
    small = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": 9}
    config = transformers.Speech2TextConfig(
        input_feat_per_channel=features, conv_channels=2 * channels, **small
    )
    model = transformers.Speech2TextModel(config)
    randomized(model.encoder.conv)
    model.save_pretrained(folder / "speech2text")
    assert_twins_equal(model.encoder.conv, folder / "speech2text", None, features)


@a_few
@sizes
def test_whisper(folder, features, channels):
    """Its encoder runs the two convolutions inline, on one length, so they are read off it."""
    small = {"d_model": 6 * channels, "encoder_layers": 0, "decoder_layers": 0}
    model = transformers.WhisperModel(transformers.WhisperConfig(num_mel_bins=features, **small))
    encoder = randomized(model.encoder)
    model.save_pretrained(folder / "whisper")
    encoder.layer_norm = nn.Identity()

    def original(x):
        frames = (x.shape[1] + 1) // 2
        vars(encoder.config)["max_source_positions"] = x.shape[1] / 2  # Its length check.
        encoder.embed_positions = nn.Embedding.from_pretrained(torch.zeros(frames, 6 * channels))
        return encoder(x.transpose(1, 2)).last_hidden_state

    assert_twins_equal(original, folder / "whisper", None, features)
