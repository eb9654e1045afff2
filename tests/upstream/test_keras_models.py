"""`translate` to PyTorch, on Keras models from PyPI."""

import importlib
from functools import partial

import keras
import numpy as np
import pytest
from upstream.zoo import MASK, ZOO

from layerparity import Input, translate

VOCABULARY = 40
TEXT = {"vocabulary_size": VOCABULARY, "num_layers": 2, "hidden_dim": 16, "intermediate_dim": 24}
GROUPED = {"num_query_heads": 4, "num_key_value_heads": 2}


def application(name, **options):
    """A fresh norm's statistics would let the values die out, so they are those of one batch."""
    model = getattr(keras.applications, name)(weights=None, include_top=False, **options)
    norms = [each for each in model.layers if isinstance(each, keras.layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    model(np.random.default_rng(0).uniform(0, 255, (8, 64, 64, 3)), training=True)
    for norm in norms:
        norm.momentum, variance = 0.9, norm.moving_variance.numpy()
        norm.moving_variance.assign(variance + variance.mean() / 10)
    return model, Input(batch=(1, 2), height=(33, 48), width=(33, 48), rgb=3).within(0, 255)


def of_keras_hub(name, **options):
    from keras.src import backend
    from keras.src.backend.common import masking

    # KerasHub 0.32 looks for these where Keras had them before 3.16.
    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
    model = getattr(importlib.import_module("keras_hub").models, name)(**TEXT, **options)
    ids = Input(batch=(1, 2), time=(3, 12)).tokens(VOCABULARY).keyword("token_ids", "token_ids")
    return model, ids, MASK.keyword("padding_mask", "padding_mask")


def of_transformers(entry):
    return entry.pair()[1], *entry.inputs, *[MASK] * entry.takes_mask


MODELS = {
    "MobileNetV3Small": partial(application, "MobileNetV3Small"),
    "ResNet50V2": partial(application, "ResNet50V2"),
    "EfficientNetB0": partial(application, "EfficientNetB0"),
    "hub-gpt2": partial(of_keras_hub, "GPT2Backbone", num_heads=2, max_sequence_length=32),
    "hub-llama": partial(of_keras_hub, "LlamaBackbone", **GROUPED),
    "hub-gemma": partial(of_keras_hub, "GemmaBackbone", **GROUPED, head_dim=4),
    **{name: partial(of_transformers, ZOO[name]) for name in ("bert", "gpt2", "vit", "whisper")},
}


@pytest.mark.parametrize("name", MODELS)
def test_it_translates_and_is_equal(name, tmp_path):
    assert translate(*MODELS[name](), to=tmp_path / "out").ok
