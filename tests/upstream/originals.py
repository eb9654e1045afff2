"""Each toolkit's real class, with random weights, saved in a folder as the toolkit saves it."""

import importlib
import importlib.util
import io
import logging
import sys
import tarfile
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf
import torch
import transformers
import yaml
from corpus.weights import randomized
from support import normal
from torch import nn


@dataclass(frozen=True)
class Original:
    """`run` maps (batch, time, features) to (batch, frames, width). `model` is what was saved."""

    run: Callable
    checkpoint: Path
    model: object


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


def espnet(folder, features, channels, factor=4):
    name = "espnet2.legacy.nets.pytorch_backend.transformer.subsampling"
    classes = load_alone(name, {"espnet2.asr.frontend.cnn": ["dim_1_layer_norm"]})
    build = getattr(classes, "Conv2dSubsampling" + ("" if factor == 4 else str(factor)))
    module = randomized(build(features, channels, 0, nn.Identity()))
    torch.save(module.state_dict(prefix="encoder.embed."), path := folder / "valid.acc.ave.pth")
    return Original(lambda x: module(x, None)[0], path, module)


def nemo(folder, features, channels, kind="striding", factor=4, causal=False):
    subsampling = load_alone("nemo.collections.asr.parts.submodules.subsampling")
    module = subsampling.ConvSubsampling(kind, factor, features, 8, channels, is_causal=causal)
    torch.save(randomized(module).state_dict(prefix="encoder.pre_encode."), weights := io.BytesIO())
    encoder = {
        "_target_": "nemo.collections.asr.modules.ConformerEncoder",
        "feat_in": features,
        "subsampling": kind,
        "subsampling_factor": factor,
        "causal_downsampling": causal,
    }
    members = {
        "model_config.yaml": yaml.dump({"encoder": encoder}).encode(),
        "model_weights.ckpt": weights.getvalue(),
    }
    with tarfile.open(path := folder / "model.nemo", "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return Original(lambda x: module(x, torch.full(x.shape[:1], x.shape[1]))[0], path, module)


def speechbrain(folder, features, channels, strides=(2, 2), **settings):
    filters = ["gabor_impulse_response", "gabor_impulse_response_legacy_complex"]
    unused = {"torchaudio": [], "speechbrain.processing.signal_processing": filters}
    convolution = load_alone("speechbrain.lobes.models.convolution", unused)
    del sys.modules["torchaudio"]
    shape = {"out_channels": (channels, 4), "strides": strides, "residuals": (False, False)}
    module = convolution.ConvolutionFrontEnd((2, 20, features), 2, 1, **shape, **settings)
    torch.save(randomized(module).state_dict(prefix="0."), path := folder / "model.ckpt")
    return Original(lambda x: module(x).flatten(2), path, module)


def tensorflowasr(folder, features, channels, **settings):
    """Each setting is given once, for both stages. Those left out have the class's default."""
    subsampling = load_alone("tensorflow_asr.models.layers.subsampling")
    each = {name: [value] * 2 for name, value in {"filters": channels, **settings}.items()}

    class Encoder(keras.Model):
        def frames(self, x):
            return self.conv_subsampling((x[..., None], tf.fill(x.shape[:1], x.shape[1])))[0]

        def call(self, x):
            return self.linear(self.frames(x))

    model = Encoder()
    model.conv_subsampling = subsampling.Conv2dSubsampling(**each)
    model.linear = keras.layers.Dense(8, name="linear")
    model(normal(1, 19, features))
    for seed, weight in enumerate(model.weights):
        values = normal(*weight.shape, seed=seed) / 3
        weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
    model.save_weights(path := folder / "model.weights.h5")
    return Original(model.frames, path, model)


def parakeet(folder, features, channels, **settings):
    small = {"hidden_size": 8, "num_hidden_layers": 0, "num_attention_heads": 2}
    encoder = {"num_mel_bins": features, "subsampling_conv_channels": channels, **small, **settings}
    config = transformers.ParakeetCTCConfig(vocab_size=12, pad_token_id=11, encoder_config=encoder)
    model = transformers.ParakeetForCTC(config)
    randomized(model.encoder.subsampling)
    model.save_pretrained(folder / "model")
    return Original(model.encoder.subsampling, folder / "model", model)


def speech2text(folder, features, channels):
    small = {"d_model": 8, "encoder_layers": 0, "decoder_layers": 0, "vocab_size": 9}
    config = transformers.Speech2TextConfig(
        input_feat_per_channel=features, conv_channels=2 * channels, **small
    )
    model = transformers.Speech2TextForConditionalGeneration(config)
    randomized(model.model.encoder.conv)
    model.save_pretrained(folder / "model")
    return Original(model.model.encoder.conv, folder / "model", model)


def whisper(folder, features, channels):
    """Its encoder runs the two convolutions inline, on one length, so they are read off it."""
    small = {"encoder_layers": 0, "decoder_layers": 0, "vocab_size": 12, "d_model": 2 * channels}
    positions = {"max_source_positions": 10, "max_target_positions": 8}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    config = transformers.WhisperConfig(num_mel_bins=features, **small, **positions, **tokens)
    model = transformers.WhisperForConditionalGeneration(config)
    encoder = randomized(model.model.encoder)
    model.bfloat16().save_pretrained(folder / "model", max_shard_size=1000)
    model.float()
    encoder.layer_norm = nn.Identity()

    def run(x):
        frames = (x.shape[1] + 1) // 2
        vars(encoder.config)["max_source_positions"] = x.shape[1] / 2  # Its length check.
        encoder.embed_positions = nn.Embedding.from_pretrained(torch.zeros(frames, 2 * channels))
        return encoder(x.transpose(1, 2)).last_hidden_state

    return Original(run, folder / "model", model)
