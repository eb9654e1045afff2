"""What Keras files show of TensorFlowASR's and thanhtvt's settings, and what they leave open."""

import json

import keras
import pytest
from support import assert_close, normal, run

import layerparity
from layerparity.cli import main
from weight_transfer import CheckpointError, read_front_end

pytestmark = pytest.mark.filterwarnings("ignore")
X = normal(2, 21, 12)


class Conv2dSubsampling(keras.Layer):
    """With TensorFlowASR's arguments and names, and no norms."""

    def __init__(self, filters, strides, paddings, activations):
        super().__init__()
        self.convs = [
            keras.Sequential(
                [keras.layers.Conv2D(c, 3, s, p), keras.layers.Activation(a, name=f"{a}_0")]
            )
            for c, s, p, a in zip(filters, strides, paddings, activations, strict=True)
        ]

    def call(self, x):
        x = x[..., None]
        for block in self.convs:
            x = block(x)
        return keras.ops.reshape(x, (-1, x.shape[1], x.shape[2] * x.shape[3]))


def saved(path, strides=((2, 1), (2, 1)), paddings=("same", "same"), activations=("relu", "elu")):
    """The front end's output, once it is saved in a model with TensorFlowASR's `linear`."""
    x, front_end = (
        keras.Input(X.shape[1:]),
        Conv2dSubsampling([3, 4], strides, paddings, activations),
    )
    linear, head = keras.layers.Dense(5, name="linear"), keras.layers.Dense(2)
    model = keras.Model(x, head(linear(front_end(x))))
    (model.save if path.suffix == ".keras" else model.save_weights)(path)
    return front_end(X).numpy()


def test_a_config_settles_everything(tmp_path):
    expected = saved(path := tmp_path / "m.keras", ((1, 2), 3), ("valid", "same"))
    assert_close(run(layerparity.load(path, "torch", features=12), X)[0], expected)
    with pytest.raises(CheckpointError, match=r"you gave stride=2, but .* stride=\(1, 3\)"):
        read_front_end(path, features=12, stride=2)


def test_weights_alone_ask_for_the_preset_and_say_what_it_assumes(tmp_path):
    expected = saved(path := tmp_path / "m.weights.h5")
    assumed = "--stride 2 --feature-stride 1 --padding causal"
    with pytest.raises(CheckpointError, match=f"--preset tensorflowasr to assume {assumed},"):
        read_front_end(path, features=12)
    twin = layerparity.load(path, "torch", "tensorflowasr", features=12, padding="same")
    assert_close(run(twin, X)[0], expected)


def test_the_next_layer_contradicts_the_features(tmp_path):
    saved(path := tmp_path / "m.weights.h5", strides=(2, 2))
    with pytest.raises(CheckpointError, match=r"next layer.* frames of 12, .* gives 40; check --f"):
        read_front_end(path, "tensorflowasr", features=40)


def test_options_that_state_everything_need_no_preset(tmp_path, capsys):
    expected = saved(path := tmp_path / "m.weights.h5", ((1, 2), (2, 1)), ("same", "valid"))
    stated = "--features=12 --stride=1,2 --feature-stride=2,1 --padding=same,valid --no-verify"
    out = str(tmp_path / "o.pt")
    assert main(["convert", str(path), out, *stated.split()]) == 0
    assert "assumes" not in capsys.readouterr().out
    assert_close(run(layerparity.load(out, "torch"), X)[0], expected)


def test_a_training_config_leaves_the_rest_to_the_class(tmp_path):
    saved(path := tmp_path / "m.weights.h5", activations=("relu", "relu"))
    layer = {"class_name": "layers>Conv2dSubsampling", "config": {"filters": [3, 4]}}
    (tmp_path / "config.yml").write_text(json.dumps({"encoder_subsampling": layer}))
    stage = read_front_end(path, features=12).spec.stages[1]
    assert (stage.stride, stage.feature_stride, stage.padding) == (2, 1, (2, 0))


def test_an_activation_that_is_not_implemented(tmp_path):
    saved(path := tmp_path / "m.weights.h5", activations=("relu", "softplus"))
    with pytest.raises(CheckpointError, match="the activation softplus"):
        read_front_end(path, "tensorflowasr", features=12)


def test_thanhtvts_strides_come_from_its_layers(tmp_path):
    stages = [
        keras.layers.Conv2D(4, 3, (2, 1), "same", activation="relu", name=f"subsampling_conv{n}")
        for n in (1, 2)
    ]
    (model := keras.Sequential([keras.Input((None, 12, 1)), *stages])).save(tmp_path / "m.h5")
    twin = layerparity.load(tmp_path / "m.h5", "torch", features=12)
    assert_close(run(twin, X)[0], model(X[..., None]).numpy().reshape(2, -1, 48))
    with pytest.raises(CheckpointError, match="you gave stride=1"):
        read_front_end(tmp_path / "m.h5", features=12, stride=1)
