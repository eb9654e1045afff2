"""TensorFlow checkpoints and SavedModels give each variable under its layer's name."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from weight_transfer.errors import CheckpointError
from weight_transfer.files import open_checkpoint


def built_model(library):
    class Front(library.layers.Layer):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = library.layers.Conv1D(2, 1), library.layers.Conv1D(2, 1)

        def call(self, x):
            return self.conv2(self.conv1(x))

    class Model(library.Model):
        def __init__(self):
            super().__init__()
            self.front = Front()

        def call(self, x):
            return self.front(x)

    model = Model()
    model(np.zeros((1, 3, 2), "float32"))
    return model


def assert_holds(source, layers):
    with open_checkpoint(source) as checkpoint:
        for name, layer in layers.items():
            for role in ("kernel", "bias"):
                found = checkpoint.tensors[f"{name}/{role}"].read()
                np.testing.assert_array_equal(found, getattr(layer, role).numpy(), strict=True)


def convolutions(model, prefix):
    return {f"{prefix}/conv1": model.front.conv1, f"{prefix}/conv2": model.front.conv2}


@pytest.mark.parametrize("with_optimizer", [False, True])
def test_a_checkpoint_of_keras_3(with_optimizer, tmp_path):
    """An optimizer's list is a shorter way to the variables, so it gives them their keys."""
    model = built_model(keras)
    saved = tf.train.Checkpoint(model=model)
    if with_optimizer:
        saved.optimizer = keras.optimizers.Adam()
        saved.optimizer.build(model.trainable_variables)
    assert_holds(saved.save(str(tmp_path / "ckpt")), convolutions(model, "model/front"))


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_a_saved_model_with_its_layers(library, tmp_path):
    model = built_model(library)
    tf.saved_model.save(model, str(tmp_path))
    for source in (tmp_path, tmp_path / "saved_model.pb"):
        assert_holds(source, convolutions(model, "front"))


def test_an_export_whose_variables_have_their_own_names(tmp_path):
    layers = {name: keras.layers.Conv1D(2, 1, name=name) for name in ("conv1", "conv2")}
    x = keras.Input((3, 2))
    keras.Model(x, layers["conv2"](layers["conv1"](x))).export(tmp_path, verbose=False)
    assert_holds(tmp_path, layers)


def test_a_saved_model_whose_variables_share_a_name(tmp_path):
    module = tf.Module()
    module.held = [tf.Variable([value], name="kernel") for value in (1.0, 2.0)]
    tf.saved_model.save(module, str(tmp_path))
    with pytest.raises(CheckpointError, match="calls 2 of them 'kernel'"):
        assert_holds(tmp_path, {})


def test_a_saved_model_without_variables(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(CheckpointError, match="SavedModel has no variables"):
        assert_holds(tmp_path, {})
