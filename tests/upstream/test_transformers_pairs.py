"""Pairs that nobody here wrote: the TensorFlow and PyTorch twins of transformers 4.57."""

import numpy as np
import pytest
import torch
import transformers

from layerparity import Input, check

SMALL = {"vocab_size": 12, "initializer_range": 0.2, "init_std": 0.2}


def loaded(name, config, folder):
    """Through transformers' own converter, with no zero bias left to hide a fault."""
    reference = getattr(transformers, name)(config).eval()
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter += parameter.requires_grad * 0.1 * torch.randn_like(parameter)
    reference.save_pretrained(folder, safe_serialization=False)
    return reference, getattr(transformers, f"TF{name}").from_pretrained(folder, from_pt=True)


def speech2text(folder):
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 24}
    config = transformers.Speech2TextConfig(
        input_feat_per_channel=10, conv_channels=20, **sizes, **SMALL
    )
    reference, port = loaded("Speech2TextModel", config, folder)
    return reference.encoder, port.model.encoder, Input(batch=(1, 3), time=(5, 60), features=10)


def wav2vec2(folder):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    front = {"conv_dim": (8, 8), "conv_kernel": (6, 3), "conv_stride": (3, 2)}
    positions = {"num_conv_pos_embeddings": 6, "num_conv_pos_embedding_groups": 2}
    config = transformers.Wav2Vec2Config(
        intermediate_size=24, **sizes, **front, **positions, **SMALL
    )
    return *loaded("Wav2Vec2Model", config, folder), Input(batch=(1, 2), time=(30, 120))


@pytest.mark.parametrize("build", [speech2text, wav2vec2])
def test_the_pair_passes(build, tmp_path):
    report = check(*build(tmp_path))
    assert report.ok, str(report)


@pytest.mark.parametrize("changed_side", ["reference", "port"])
@pytest.mark.parametrize(
    ("build", "layer"),
    [
        (speech2text, "conv.conv_layers.1"),
        (speech2text, "layers.0.self_attn.k_proj"),
        (speech2text, "layers.1.fc1"),
        (wav2vec2, "feature_extractor.conv_layers.1.conv"),
        (wav2vec2, "feature_projection.layer_norm"),
        (wav2vec2, "encoder.layers.1.attention.v_proj"),
    ],
)
def test_one_changed_weight_is_named(build, layer, changed_side, tmp_path):
    reference, port, x = build(tmp_path)
    weight = reference.get_submodule(layer).weight.data
    if changed_side == "reference":
        weight.view(-1)[3] += 0.5
    else:
        (twin,) = (w for w in port.weights if np.array_equal(w.numpy().T, weight))
        values = twin.numpy()
        values.flat[3] += 0.5
        twin.assign(values)
    report = check(reference, port, x)
    assert (report.layer, report.cause) == (layer, "weights"), str(report)
