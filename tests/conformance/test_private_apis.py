"""What the backends use of their dependencies' insides. A failure here names what has changed."""

import warnings

import einops
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from hypothesis.internal.conjecture import providers
from support import normal
from torch import nn

from layerparity.checks.dropout import NoDropout
from parity_core.backends import side_for
from parity_core.backends.hypothesis_seeds import without_local_constants
from parity_core.backends.pytorch.exporting import as_if_exporting, has_hooks, version_of
from parity_core.backends.tensorflow_keras.building import built_in_one_trace
from parity_core.errors import TooFewValues
from parity_core.side import Mode

X = normal(2, 4)
libraries = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])


def test_keras_can_build_nested_layers_in_one_trace():
    calls = []

    class Nested(keras.layers.Layer):
        def __init__(self, depth):
            super().__init__()
            self.inner = Nested(depth - 1) if depth else keras.layers.Dense(3)

        def call(self, x):
            calls.append(self)
            return self.inner(x)

    with built_in_one_trace():
        (model := Nested(4))(X)
    assert len(calls) == 2 * 5 and len(model.weights) == 2 and all(x.built for x in calls)


def test_tensorflow_ops_all_pass_through_execute():
    graph = side_for(lambda x: tf.exp(tf.identity(tf.sin(x)))).trace([X])
    assert [node.name for node in graph.nodes] == ["Sin", "Identity", "Exp"] and graph.outputs[
        "output"
    ].varies


def test_tensorflow_op_definitions_name_the_arguments():
    (node,) = side_for(lambda x: tf.nn.leaky_relu(x, 0.25)).trace([X]).nodes
    assert (node.signature().operands, node.signature().arguments) == (
        ["features"],
        {"alpha": 0.25},
    )


@libraries
def test_keras_dropout_goes_through_one_function(library):
    watch, side = NoDropout(), side_for(library.layers.Dropout(0.25), training=True)
    assert np.array_equal(side.run([X], Mode(hooks=[watch]))["output"], X)
    assert [site[0].rate for site in watch.sites] == [0.25]


@libraries
def test_keras_lists_its_own_weights_and_tells_when_it_builds(library):
    norm = library.layers.BatchNormalization(name="norm")
    side = side_for(library.Sequential([norm]), training=True)
    side.run([X])
    assert [weight.name for weight in side.weights()][::3] == ["norm/gamma", "norm/moving_variance"]
    assert side.changed_layers == ["norm"] and not norm.moving_mean.numpy().any()


@libraries
def test_keras_variables_are_read_through_their_handles(library):
    graph = side_for(library.layers.Embedding(5, 3)).trace([np.array([[1, 4]])])
    assert [value.weight.name for value in graph.values() if value.weight] == ["embeddings"]


def test_torch_schemas_name_the_arguments_of_functions_in_c():
    (node,) = side_for(nn.Conv1d(2, 3, 2, padding=1)).trace([X]).nodes
    assert node.signature().operands == ["input", "weight", "bias"]
    assert node.signature().arguments["padding"] == (1,)


def test_torch_attention_can_be_run_step_by_step():
    attention = nn.MultiheadAttention(4, 2).eval()
    graph = side_for(lambda x: attention(x, x, x, need_weights=False)[0]).trace([X])
    assert "softmax" in [node.name for node in graph.nodes]


def test_torch_refuses_one_value_in_a_known_function():
    with pytest.raises(TooFewValues):
        side_for(nn.BatchNorm1d(4)).run([X[:1]])


def test_a_lazy_torch_module_is_built_before_its_state_is_kept():
    with warnings.catch_warnings(action="ignore"):
        norm = nn.LazyBatchNorm1d()
    side_for(norm).run([X])
    assert norm.running_mean.tolist() == [0] * 4


def test_vmap_is_left_alone():
    graph = side_for(nn.Sequential(nn.Tanh())).trace([X])
    mapped = side_for(lambda x: torch.vmap(torch.sin)(x.tanh())).trace([X])
    assert not mapped.error and mapped.nodes[0].name == graph.nodes[0].name


def test_hypothesis_asks_which_modules_are_local():
    assert providers.is_local_module_file(__file__.replace("tests", "src").replace("test_", ""))
    with without_local_constants():
        assert not providers.is_local_module_file("/project/module.py")


def test_torch_can_be_told_that_it_is_exporting():
    with as_if_exporting():
        assert torch.compiler.is_compiling() and torch.compiler.is_exporting()
    assert not (torch.compiler.is_compiling() or torch.compiler.is_exporting())


def test_einops_can_be_kept_from_its_cache():
    cached = einops.einops._reconstruct_from_shape
    with as_if_exporting():
        before = cached.cache_info()
        einops.rearrange(torch.ones(2, 3), "a b -> b a")
        assert cached.cache_info() == before
    einops.rearrange(torch.ones(2, 3), "a b -> b a")
    assert cached.cache_info() != before


def test_torch_counts_writes_and_lists_hooks():
    x, module = torch.ones(2), nn.Tanh()
    assert (version_of(x), has_hooks(module)) == (0, False)
    x[:1].zero_()
    module.register_forward_pre_hook(print)
    assert (version_of(x), has_hooks(module)) == (1, True)
