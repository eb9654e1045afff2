"""A step with its cache as nested inputs is translated, and then streams."""

import keras
import numpy as np
import pytest
import torch
from drafts import loaded
from keras import ops
from torch import nn

from layerparity import Input, Stream, assert_parity, assert_translation, translate

pytestmark = pytest.mark.filterwarnings("ignore")
X = Input(batch=(1, 2), time=(1, 5), features=4)
PAST = Input(batch=(1, 2), past=(0, 4), features=4)


def empty(batch):
    return {"keys": np.zeros((batch, 0, 4)), "rest": [np.zeros((batch, 0, 4))]}


def test_a_function_of_torch_modules(tmp_path):
    key, value = nn.Linear(4, 4), nn.Linear(4, 4)

    def attend(x, cache):
        keys = torch.cat([cache["keys"], key(x)], 1)
        values = torch.cat([cache["rest"][0], value(x)], 1)
        places = torch.arange(keys.shape[1])
        is_later = places > places[cache["keys"].shape[1] :, None]
        weights = (x @ keys.mT).masked_fill(is_later, -1e9).softmax(-1)
        return weights @ values, {"keys": keys, "rest": [values]}

    cache = {"keys": PAST, "rest": [PAST]}
    assert translate(attend, X, cache, to=tmp_path, training=False, examples=0)
    port = loaded(tmp_path)
    assert type(port).__name__ == "Attend"
    assert_translation(tmp_path / "golden.safetensors", port)

    def whole(x):
        nothing = torch.zeros(len(x), 0, 4)
        return attend(x, {"keys": nothing, "rest": [nothing]})[0]

    assert_parity(whole, Stream(port, empty, chunk=(1, 3)), X, examples=0)


def test_a_keras_layer_with_a_size_that_follows_from_others(tmp_path):
    class Step(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(4)

        def call(self, x, cache, gains):
            keys, values = (ops.concatenate([a, x], 1) for a in (cache["keys"], cache["rest"][0]))
            return ops.sum(self.dense(keys) * values * gains[..., None], 1)

    gains = Input(batch=(1, 2), total="past + time")
    inputs = X, {"keys": PAST, "rest": [PAST]}, gains
    step = Step()
    assert translate(step, *inputs, to=tmp_path, examples=0)
    assert "def forward(self, x, cache=None, gains=None):" in (tmp_path / "model.py").read_text()
    assert_parity(step, loaded(tmp_path), *inputs, examples=0)
