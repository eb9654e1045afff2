"""Whole translations from Keras to PyTorch."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from drafts import loaded, shaken
from keras import layers, ops
from safetensors.numpy import load_file
from support import ROOT, normal, python

from examples import keras_tagger
from layerparity import Input, TranslationError, assert_translation, check, translate
from layerparity.translation import translating
from layerparity.translation.draft import Draft
from layerparity.translation.importers.keras import losses
from layerparity.translation.importers.keras.files import model_in
from layerparity.translation.writers.text import formatted
from parity_core.space import Space
from weight_transfer import transfer

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(1, 3), time=(3, 12), features=4)
ROWS = Input(batch=(1, 3), features=4)
WITHOUT_TENSORFLOW = """
import sys, pytest
status = pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]])
sys.exit(status or "tensorflow" in sys.modules)
"""


class Function(keras.Model):
    """It gives `function(its dense layer's output, itself, whether it trains)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.dense = function, layers.Dense(4)
        for name, part in parts.items():
            setattr(self, name, part)

    def call(self, x, training=None):
        return self.function(self.dense(x), self, training)


def drafted(model, *inputs, rules=None, **options):
    return Draft(model, Space(inputs), rules or {}, **options)


def assert_same(model, port, *shapes):
    samples = [normal(*shape) for shape in shapes]
    report = check(model, port, samples=samples, exact_inputs=True)
    assert report.ok, str(report)


def refusal_of(function, **parts):
    with pytest.raises(TranslationError) as error:
        drafted(Function(function, **parts), FRAMES)
    return str(error.value)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder, (model, ids) = tmp_path_factory.mktemp("tagger"), keras_tagger.build()
    assert translate(model, ids, to=folder, examples=0)
    return model, folder


def test_the_manual_shows_the_example_as_it_is_written(tagger):
    assert (tagger[1] / "model.py").read_text() in (ROOT / "docs" / "from-keras.md").read_text()


def test_the_written_test_needs_no_tensorflow_and_notices_an_edit(tagger):
    result = python("-c", WITHOUT_TENSORFLOW, tagger[1])
    assert result.returncode == 0, result.stdout + result.stderr
    port = loaded(tagger[1])
    port.mixers[1].drop.p = 0.2
    with pytest.raises(AssertionError, match="in training"):
        assert_translation(tagger[1] / "golden.safetensors", port)


def test_the_weights_are_bit_exact_and_the_port_is_in_eval_mode(tagger):
    model, folder = tagger
    stored = load_file(folder / "model.safetensors")
    assert np.array_equal(stored["mixers.1.conv.weight"], model.mixers[1].conv.kernel.numpy().T)
    assert not loaded(folder).training


def test_each_argument_of_the_port_builds_what_the_originals_does(tagger):
    sizes = {"words": 30, "width": 6, "depth": 3, "tags": 2}
    model, port = keras_tagger.Tagger(**sizes), type(loaded(tagger[1]))(**sizes).eval()
    ids = np.array([[3, 0, 29, 7]])
    transfer(model, port, example=ids)
    assert check(model, port, samples=[ids], exact_inputs=True)


def test_a_new_port_starts_as_a_new_original_does():
    x = keras.Input((None,), dtype="int32")
    y = layers.Embedding(200, 60)(x)
    y = layers.Conv1D(80, 3, kernel_initializer="he_normal", bias_initializer="ones")(y)
    y = layers.DepthwiseConv1D(31, depthwise_initializer="he_uniform", padding="same")(y)
    y = layers.Dense(50, kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.02))(y)
    model = keras.Model(x, layers.Dense(70)(layers.LSTM(40)(y)))
    filled = drafted(model, Input(batch=(1, 2), time=(4, 6)).tokens(200)).model
    for (name, new), old in zip(
        type(filled)().named_parameters(), filled.parameters(), strict=True
    ):
        for measure in (torch.std, lambda w: w.abs().mean(), lambda w: w.mean() + w.std()):
            assert measure(new).item() == pytest.approx(measure(old).item(), rel=0.1), name


def test_frozen_weights_stay_frozen_and_an_lstm_trains_one_bias():
    model = keras.Sequential(
        [keras.Input((None, 4)), layers.Dense(3, trainable=False), layers.Dense(3), layers.LSTM(2)]
    )
    model.layers[1].bias.trainable = False
    draft = drafted(model, FRAMES)
    frozen = [name for name, weight in draft.model.named_parameters() if not weight.requires_grad]
    assert frozen == ["dense.weight", "dense.bias", "lstm.bias_hh_l0"]
    assert "self.dense_2.bias.requires_grad_(False)" in draft.source


def with_losses(library):
    class Penalised(library.layers.Layer):
        def call(self, x, training=None):
            if training:
                self.add_loss(tf.reduce_mean(x**2))
            return x

    class OfTheFirstRow(library.regularizers.Regularizer):
        def __call__(self, w):
            return tf.reduce_sum(w[0] ** 4)

    # Keras 3.12 takes no plain function.
    own = OfTheFirstRow() if library is keras else lambda w: tf.reduce_sum(w[0] ** 4)
    parts = [
        library.layers.Dense(
            3, kernel_regularizer=library.regularizers.L1L2(0.1, 0.2), activity_regularizer="l1"
        ),
        Penalised(),
        library.layers.Dense(2, kernel_regularizer=own),
    ]
    return library.Sequential([library.Input((4,)), *parts])


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_the_port_gives_the_losses_that_keras_adds(library):
    model, x = with_losses(library), normal(3, 4)
    port = drafted(model, ROWS).model
    for training in (False, True):
        model(x, training=training)
        port.train(training)(torch.tensor(x))
        assert sum(port.losses()).item() == pytest.approx(float(sum(model.losses)), rel=1e-5)


def test_a_lost_penalty_is_not_called_equal(tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "plain_number", lambda number: 0.5)
    report = translate(with_losses(keras), ROWS, to=tmp_path / "port", examples=0)
    assert report.verdict == "different" and "losses" in str(report)
    assert not (tmp_path / "port").exists()


def by_length(x, model, training):
    if x.shape[1] > 40:
        return x * 3
    return tf.cond(tf.shape(x)[1] % 2 == 0, lambda: tf.nn.relu(x), lambda: x[:, 1:])


def frame_by_frame(x, model, training):
    state, states = tf.zeros_like(x[:, 0]), []
    for step in range(x.shape[1]):
        state = tf.tanh(x[:, step] + state)
        states.append(state[:, None])
    return tf.concat(states, 1)


def as_in_thanhtvts(x, model, training):
    batch, time, width = tf.shape(x)
    table = tf.Variable(tf.zeros([time, width]))
    table[:, 0::2].assign(tf.sin(tf.cast(tf.range(time), tf.float32))[:, None] * [1.0, 2.0])
    return x + tf.concat([tf.convert_to_tensor(table)[None] for _ in range(batch)], 0)


@pytest.mark.parametrize("function", [by_length, frame_by_frame, as_in_thanhtvts])
def test_code_that_runs_only_eagerly_holds_at_other_sizes(function):
    model = Function(function)
    assert_same(model, drafted(model, FRAMES).model, (1, 3, 4), (2, 8, 4), (5, 31, 4))


def test_the_port_raises_where_the_original_does_something_that_was_not_written():
    port = drafted(Function(by_length), FRAMES).model
    with pytest.raises(ValueError, match=r"another path.*x.shape\[1\] > 40"):
        port(torch.zeros(1, 41, 4))
    with pytest.raises(ValueError, match="shape"):
        drafted(Function(by_length), Input(batch=1, time=5, features=4)).model(torch.zeros(2, 6, 4))


def test_a_reshape_that_changes_nothing_in_the_traced_run_is_kept():
    def swapped(x, model, training):
        return tf.reshape(x, (-1, 4, tf.shape(x)[1]))

    model, inputs = Function(swapped), Input(batch=1, time=(4, 5), features=4)
    assert_same(model, drafted(model, inputs).model, (1, 4, 4), (1, 5, 4))


def test_all_that_cannot_be_translated_is_listed_with_its_lines():
    def unruly(x, model, training):
        x = tf.math.erfinv(tf.tanh(x) / 2)
        if tf.reduce_sum(x) > 0:
            x = x + 1
        model.calls.assign_add(1.0)
        return tf.math.lgamma(x + 9) + model.calls + tf.random.normal(()) + np.sum(x.shape[1])

    message = refusal_of(unruly, calls=tf.Variable(0.0, trainable=False))
    for words in ("Erfinv", "Lgamma", "branches on a", "changes a variable", "random", "NumPy"):
        assert words in message
    assert "test_from_keras.py" in message and "x = tf.math.erfinv(tf.tanh(x) / 2)" in message


@pytest.mark.parametrize("key", ["Erfinv", tf.math.erfinv])
def test_a_rule_of_the_users_is_taken(key):
    model = Function(lambda x, model, training: tf.math.erfinv(tf.tanh(x) / 2))
    port = drafted(model, FRAMES, rules={key: lambda x: f"torch.erfinv({x})"}).model
    assert_same(model, port, (2, 5, 4))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            lambda: Function(lambda x, m, training: tf.random.shuffle(x) if training else x),
            "RandomShuffle",
        ),
        (
            lambda: Function(
                lambda x, m, training: -x if training and np.random.rand() < 0.1 else x
            ),
            "NumPy",
        ),
        (lambda: layers.Dense(2, kernel_constraint="non_neg"), "constraint"),
    ],
)
def test_training_that_is_not_written_makes_the_port_raise(model, words):
    port = drafted(model(), FRAMES).model
    port(torch.zeros(1, 3, 4))
    with pytest.raises(NotImplementedError, match=words):
        port.train()(torch.zeros(1, 3, 4))


def test_a_chain_that_only_resembles_an_activation_stays_as_it_is():
    def near_misses(x, model, training):
        return ops.minimum(ops.silu(x), 50.0), x * ops.sigmoid(1.0001 * x), x * ops.sigmoid(x)

    source = drafted(Function(near_misses), FRAMES).source
    assert source.count("F.silu(") == 2 and "50.0" in source and "1.0001" in source


def test_several_inputs_come_as_keras_takes_them():
    given = {name: keras.Input((4,), name=name) for name in ("left", "right")}
    shared = keras.Sequential([layers.Dense(3, "relu"), layers.Dense(2)])
    model = keras.Model(given, {"gap": shared(given["left"]) - shared(given["right"])})
    port = drafted(model, *(ROWS.keyword(name, name) for name in given)).model
    left, right = torch.randn(2, 2, 4)
    wanted = model({"left": left.numpy(), "right": right.numpy()})["gap"].numpy()
    for output in (
        port(right=right, left=left),
        port([left, right]),
        port({"right": right, "left": left}),
    ):
        assert np.allclose(output["gap"].detach(), wanted, atol=1e-6)
    assert len(port.state_dict()) == 4


def residual_network(is_named):
    x = images = keras.Input((None, None, 3))
    for stage, width in enumerate((4, 8)):
        x = layers.Conv2D(width, 3, strides=2, padding="same")(x)
        for block in range(3):
            names = iter(
                f"stage{stage}_block{block}_{part}" if is_named else None for part in "abc"
            )
            y = layers.Conv2D(width, 3, padding="same", activation="relu", name=next(names))(x)
            y = layers.BatchNormalization(name=next(names))(y)
            x = layers.ReLU()(x + layers.Conv2D(width, 1, name=next(names))(y))
    return shaken(keras.Model(images, x))


@pytest.mark.parametrize("is_named", [True, False])
def test_a_flat_model_gets_its_blocks_back_and_two_transpositions(is_named):
    model = residual_network(is_named)
    draft = drafted(model, Input(batch=(1, 2), height=(5, 9), width=(5, 9), rgb=3))
    source = formatted(draft.source)
    assert source.count("class Block") == 1 and source.count("for _ in range(3)") == 2
    assert source.count(".permute(") == 2 and "padding=1" in source
    assert_same(model, draft.model, (2, 6, 11, 3))


def test_the_port_is_exported_and_compiled_with_free_sizes():
    class Encoder(keras.Model):
        def __init__(self):
            super().__init__()
            self.down = layers.Conv1D(4, 3, strides=2, padding="same")
            self.attention = layers.MultiHeadAttention(2, 2)

        def call(self, x):
            x = self.down(x)
            x += ops.sin(ops.cast(ops.arange(ops.shape(x)[1]), "float32"))[:, None]
            self.add_loss(ops.mean(x))
            return self.attention(x, x) / ops.sqrt(ops.cast(ops.shape(x)[1], "float32"))

    port, free = drafted(Encoder(), FRAMES).model, torch.export.Dim.DYNAMIC
    exported = torch.export.export(
        port, (torch.randn(2, 9, 4),), dynamic_shapes=({0: free, 1: free},)
    )
    compiled = torch.compile(port, backend="eager", fullgraph=True, dynamic=True)
    for x in (torch.randn(3, 14, 4), torch.randn(2, 7, 4)):
        for other in (exported.module(), compiled):
            assert torch.allclose(other(x), port(x), atol=1e-6)


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_file_is_loaded_by_the_keras_that_saved_it(library, name, tmp_path):
    x = library.Input((None, 4))
    model = library.Model(x, library.layers.LSTM(2)(x[:, 1:] * 2 if library is tf_keras else x))
    model.save(tmp_path / name)
    assert_same(model, model_in(tmp_path / name), (2, 3, 4))


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_a_file_with_code_in_it_is_refused(library, tmp_path):
    model = library.Sequential([library.Input((4,)), library.layers.Lambda(lambda x: x * 2)])
    model.save(tmp_path / "model.h5")
    with pytest.raises(ValueError, match=r"could run code.*Lambda"):
        translate(tmp_path / "model.h5", ROWS, to=tmp_path / "port")


@pytest.mark.parametrize(
    "layer",
    [
        {"class_name": "TFOpLambda", "config": {"function": "io.write_file"}},
        {"class_name": "function", "module": "os", "config": "getcwd"},
        {"class_name": "function", "module": "keras.utils", "config": "get_file"},
    ],
)
def test_a_keras_2_file_may_name_no_other_function(layer, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "2.15.0"}))
        archive.writestr("config.json", json.dumps({"config": {"layers": [layer]}}))
    with pytest.raises(ValueError, match="could run code"):
        model_in(tmp_path / "model.keras")


def test_what_is_no_whole_model_is_refused_with_the_remedy(tmp_path):
    tf.saved_model.save(tf.Module(), tmp_path / "saved")
    h5py.File(tmp_path / "weights.h5", "w").close()
    (tmp_path / "cut.keras").write_bytes(b"PK\x03\x04")
    for name, words in {
        "saved": "as a .keras file",
        "weights.h5": "no model",
        "cut.keras": "damaged",
    }.items():
        with pytest.raises(ValueError, match=words):
            translate(tmp_path / name, ROWS, to=tmp_path / "port")


def test_force_replaces_a_port_in_the_other_framework_and_no_weights_of_the_users(tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(2)])
    model.save(tmp_path / "model.keras")
    options = {"to": tmp_path / "port", "force": True, "training": False, "examples": 0}
    assert translate(torch.nn.Linear(4, 2), ROWS, **options)
    (own := tmp_path / "port" / "model.safetensors").write_text("mine")
    with pytest.raises(ValueError, match="not written by translate"):
        translate(tmp_path / "model.keras", ROWS, **options)
    own.unlink()
    assert translate(tmp_path / "model.keras", ROWS, **options)
    assert own.exists() and not (tmp_path / "port" / "model.weights.h5").exists()


def test_a_bare_variable_is_a_weight_like_any_other():
    model = Function(lambda x, m, training: ops.tanh(x) + m.offset, offset=tf.Variable(normal(4)))
    port = drafted(model, ROWS).model
    assert port.offset.requires_grad
    new = type(port)().eval()
    transfer(model, new, example=normal(2, 4))
    assert np.array_equal(new.offset.detach(), model.offset.numpy())


@pytest.mark.parametrize("moves", [False, True])
def test_a_constant_called_mean_is_no_statistic_unless_a_step_moves_it(moves):
    class Centred(layers.Layer):
        def build(self):
            self.mean = self.add_weight((4,), "ones", trainable=False, name="mean")

        def call(self, x, training=None):
            y = x - self.mean
            if training and moves:
                self.mean.assign(ops.mean(x, 0))
            return y

    assert (
        check(Centred(), lambda x: torch.as_tensor(x) - 1, ROWS, examples=0, training=True).ok
        != moves
    )


def test_a_weight_that_is_handed_to_an_inner_layer_stays_with_its_own():
    class Adding(layers.Layer):
        def call(self, x, shift):
            return ops.tanh(x + shift)

    class Shifted(keras.Model):
        def __init__(self):
            super().__init__()
            self.shift = self.add_weight(shape=(4,), initializer="random_normal")
            self.first, self.second = Adding(), Adding()

        def call(self, x):
            return self.second(self.first(x, self.shift), self.shift)

    port = drafted(model := Shifted(), FRAMES).model
    assert list(dict(port.named_parameters())) == ["shift"]
    assert_same(model, port, (2, 5, 4))


@pytest.mark.thorough
@pytest.mark.parametrize("is_sound", [True, False])
def test_training_that_drowns_in_a_tiny_batch_is_checked_on_a_larger_one(
    is_sound, tmp_path, monkeypatch
):
    # Of two values, a batch norm makes 1 and -1 whatever they are.
    norm = layers.BatchNormalization(epsilon=1e-20)
    model = Function(lambda x, own, training: ops.abs(own.norm(x, training=training)), norm=norm)
    if not is_sound:
        wrong = "momentum=0.5"
        monkeypatch.setattr(translating, "formatted", lambda x: x.replace("momentum=0.01", wrong))
    report = translate(model, Input(batch=(1, 2), features=4), to=tmp_path / "port", examples=0)
    assert report.verdict == ("equal" if is_sound else "different")
    assert ("only sizes above your ranges" in str(report.notes)) == is_sound
