"""Each reader of the Keras importer and each rule of the PyTorch writer, against the frameworks."""

from functools import cache

import keras
import numpy as np
import pytest
import tf_keras
from drafts import shaken
from keras_cases import LAYERS, OPERATIONS

from layerparity import Input, check
from layerparity.translation.draft import Draft
from layerparity.translation.writers.pytorch.rules import TABLE
from parity_core.space import Space

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(1, 3), time=(4, 9), features=4)
# Each remainder of a stride, and a length beyond the range.
SHAPES = [(2, 5), (1, 4), (3, 6), (2, 20)]


class Case(keras.layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function, self.vector = function, self.add_weight(shape=(4,))
        self.matrix, self.kernel = (
            self.add_weight(shape=(4, 4)),
            self.add_weight(shape=(3, 3, 4, 4)),
        )

    def call(self, x):
        return self.function(x, self)


@cache
def translated(name, library=keras):
    if name in OPERATIONS:
        model = Case(OPERATIONS[name])
    else:
        x = library.Input((None, 4))
        model = library.Model(x, LAYERS[name](x, library.layers))
    return shaken(model), Draft(model, Space([FRAMES]), {})


def assert_agrees(model, draft, shapes=SHAPES, **options):
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(*shape, 4)).astype("float32") for shape in shapes]
    report = check(model, draft.model, samples=samples, exact_inputs=True, **options)
    assert report.ok, f"{report}\n{draft.source}"


@pytest.mark.parametrize("name", [*OPERATIONS, *LAYERS])
def test_it_agrees_with_keras_at_other_sizes(name):
    assert_agrees(*translated(name))


@pytest.mark.parametrize("name", ["norms", "dropouts", "recurrent", "convolutions"])
def test_it_trains_as_keras_does(name):
    model, draft = translated(name)
    assert not draft.program.untrainable
    assert_agrees(model, draft, SHAPES[:1], training=True, gradients=True)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [*OPERATIONS, *LAYERS])
def test_all_gradients_agree(name):
    assert_agrees(*translated(name), SHAPES[:1], training=True, gradients=True)


@pytest.mark.parametrize(
    "name",
    [n if n == "dense" else pytest.param(n, marks=pytest.mark.thorough) for n in LAYERS],
)
def test_it_agrees_with_keras_2(name):
    assert_agrees(*translated(name, tf_keras), SHAPES[:2])


def test_no_rule_lacks_a_case():
    programs = [translated(name)[1].program for name in (*OPERATIONS, *LAYERS)]
    steps = [step for program in programs for step in program.live_steps()]
    assert TABLE.rules.keys() - {step.op for step in steps if not step.layer} == set()
    assert TABLE.layer_rules.keys() - {step.op for step in steps if step.layer} == set()
