"""Translations in memory, and small models to translate."""

import runpy

import numpy as np
import tensorflow as tf
import torch
from torch import nn

from layerparity.translation.draft import Draft
from layerparity.translation.writers.text import formatted
from parity_core.space import Space


class Function(nn.Module):
    """It gives `function(its dense layer's output, itself)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.dense = function, nn.Linear(8, 8)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self.dense(x), self)


def drafted(module, *inputs, **options):
    return Draft(module.eval(), Space(inputs), {}, **options)


def source_of(module, *inputs):
    return formatted(drafted(module, *inputs).source)


def loaded(folder):
    return runpy.run_path(str(folder / "model.py"))["load"]()


def in_a_graph(port, *shape):
    """With None for each size that is not known."""
    graph = tf.function(port, input_signature=[tf.TensorSpec(shape)], autograph=False)
    return graph.get_concrete_function()


def assert_same(module, port, *arrays):
    expected = module(*map(torch.tensor, arrays)).detach().numpy()
    actual = np.asarray(port(*map(tf.constant, arrays)))
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max(initial=0) <= 1e-5 * np.abs(expected).max(initial=0)


def shaken(model):
    """A built Keras model with no weight left at 0 or 1."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if "float" in str(weight.dtype):
            noise = rng.normal(size=tuple(weight.shape)) * 0.3
            is_a_variance = "variance" in weight.name
            weight.assign(np.float32(weight.numpy() + (abs(noise) if is_a_variance else noise)))
    return model
