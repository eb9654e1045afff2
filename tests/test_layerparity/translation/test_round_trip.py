"""Small random architectures, translated there and back."""

import keras
import pytest
from drafts import shaken
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from keras import layers
from support import normal

from layerparity import Input, check
from layerparity.translation.draft import Draft
from parity_core.space import Space

FRAMES = Input(batch=(1, 3), time=(9, 16), features=4)
WIDTHS, WINDOWS, STRIDES = st.integers(2, 5), st.integers(1, 4), st.integers(1, 2)
ACTIVATIONS = st.sampled_from([None, "relu", "gelu", "silu", "tanh", "hard_sigmoid"])


def layer(kind, *given, **named):
    """Each draw builds a new one, which the test then applies."""
    return st.builds(kind, *given, **named)


def residual(inner):
    return lambda x: x + layers.Dense(x.shape[-1])(inner(x))


def attention(heads, size, is_causal):
    return lambda x: layers.MultiHeadAttention(heads, size)(x, x, use_causal_mask=is_causal)


SAME, YES = st.just("same"), st.just(True)
KEEPING_THE_LENGTH = st.one_of(
    layer(layers.Dense, WIDTHS, activation=ACTIVATIONS, use_bias=st.booleans()),
    layer(layers.Conv1D, WIDTHS, WINDOWS, padding=st.just("causal"), dilation_rate=STRIDES),
    layer(layers.BatchNormalization, epsilon=st.sampled_from([1e-3, 0.1])),
    layer(layers.LayerNormalization),
    layer(layers.Dropout, st.just(0.2)),
    layer(layers.Bidirectional, layer(layers.GRU, WIDTHS, return_sequences=YES)),
    layer(layers.LSTM, WIDTHS, return_sequences=YES),
    st.builds(attention, st.integers(1, 2), WIDTHS, st.booleans()),
)
PARTS = st.one_of(
    KEEPING_THE_LENGTH,
    st.builds(residual, KEEPING_THE_LENGTH),
    layer(layers.Conv1D, WIDTHS, WINDOWS, strides=STRIDES, padding=SAME, activation=ACTIVATIONS),
    layer(layers.SeparableConv1D, WIDTHS, WINDOWS, strides=STRIDES, padding=SAME),
    layer(layers.Conv1DTranspose, WIDTHS, WINDOWS, strides=STRIDES, padding=SAME),
    layer(layers.MaxPooling1D, WINDOWS, strides=STRIDES, padding=SAME),
    layer(layers.AveragePooling1D, WINDOWS, strides=STRIDES, padding=SAME),
)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_is_translated_there_and_back_is_the_original(request):
    @seed(request.config.getoption("seed"))
    @settings(
        max_examples=request.config.getoption("examples"),
        deadline=None,
        database=None,
        phases=[Phase.generate],
    )
    @given(st.lists(PARTS, min_size=2, max_size=4))
    def holds(parts):
        x = frames = keras.Input((None, 4))
        for part in parts:
            x = part(x)
        original = shaken(keras.Model(frames, x))
        there = Draft(original, Space([FRAMES]), {})
        back = Draft(there.model, Space([FRAMES]), {})
        samples = [normal(2, 9, 4), normal(1, 16, 4), normal(3, 22, 4)]
        for port in (there, back):
            report = check(original, port.model, samples=samples, exact_inputs=True)
            assert report.ok, f"{report}\n{port.source}"

    holds()
