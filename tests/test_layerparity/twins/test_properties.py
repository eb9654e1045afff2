"""The property suite itself: the same code that `layerparity check` runs."""

from typing import get_args

import numpy as np
import pytest
from support import thorough_if

from conformer_spec import PRESETS, Norm, Spec, Stage
from conformer_spec.spec import Activation
from layerparity import check_twins
from layerparity.twins import run, search
from layerparity.twins.cases import Case, drawn_weights
from layerparity.twins.properties import equal_in_inference
from layerparity.twins.search import PROPERTIES, Property
from layerparity.twins.training import gradients_agree
from layerparity.twins.trial import Trial, TwinCache
from parity_core.gaps import claim, is_informative, worst

OWN_SPECS = [
    Spec(
        13,
        (
            Stage(4, 4, 3, "same", norm=Norm("batch", 1e-2, 0.5), activation="gelu"),
            Stage(4, 2, 3, "same", depthwise=True, activation="none"),
            Stage(6, 5, 1, (2, 1), "reflect", norm=Norm("channel", 1e-4), activation="glu"),
        ),
        layout="sequence",
        projection=5,
    ),
    Spec(12, (Stage(3, 2, 2, (0, 1), dropout=0.3), Stage(2, 3, 1, (1, 1))), flatten="feature"),
    Spec(
        11,
        (
            Stage(3, 3, 1, "same", activation="mish", feature_stride=3, feature_padding=(2, 0)),
            Stage(2, 2, 2, (1, 1), activation="elu", feature_stride=1, feature_padding="same"),
        ),
    ),
]


# `nox -s check` runs the same properties on every preset.
SUBJECTS = [*(pytest.param(name, marks=pytest.mark.thorough) for name in PRESETS)]
SUBJECTS += [thorough_if(spec is not OWN_SPECS[-1], spec) for spec in OWN_SPECS]


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda s: getattr(s, "name", s))
def test_every_property_holds(subject, request):
    examples, seed = (request.config.getoption(name) for name in ("examples", "seed"))
    report = check_twins(subject, examples=examples, seed=seed, runtimes=["float16", "bfloat16"])
    assert report.ok, str(report)
    assert len(report.properties) == len(PROPERTIES) + 2
    assert all(result.cases for result in report.properties)


@pytest.mark.parametrize("activation", get_args(Activation))
def test_each_activation_agrees(activation):
    spec = Spec(3, (Stage(4, 1, 1, activation=activation, slope=0.3),), layout="sequence")
    for scale in (1.0, 10.0):
        trial = Trial(Case(spec, 2, 9, scale), TwinCache())
        gaps = equal_in_inference(trial) + gradients_agree(trial)
        assert worst(gaps).ok and is_informative(gaps)


@pytest.mark.parametrize("seed", [304383, 386957])
def test_a_bias_gradient_behind_relus_shows_its_rounding(seed):
    """On tiny inputs, it is a sum of large terms among small kernel gradients."""
    result = search.search(Property("gradients", gradients_agree, 0.08), "sooftware", 25, seed)
    assert result.ok, result.failure


def cases_seen(subject, examples, seed):
    seen = []

    def note(trial):
        seen.append(trial.case)
        return [claim("noted", True, "")]

    search.search(Property("noted", note, edges=1), subject, examples, seed)
    return seen


def test_a_default_run_tries_25_shapes_and_every_remainder():
    seen = cases_seen("sooftware", run.DEFAULT_EXAMPLES, seed=3)
    assert len({str(case.shape) for case in seen[:-4]}) >= 25
    assert [case.time for case in seen[-4:]] == [7, 8, 9, 10]


def test_a_seed_repeats_its_cases():
    assert cases_seen("nemo", 8, seed=1) == cases_seen("nemo", 8, seed=1)
    assert cases_seen("nemo", 8, seed=1) != cases_seen("nemo", 8, seed=2)


def test_long_runs_go_in_rounds_that_add_up(monkeypatch):
    noted = Property("noted", lambda trial: [claim("noted", True, "")])
    monkeypatch.setattr(search, "PROPERTIES", (noted,))
    monkeypatch.setattr(run, "ROUND", 4)
    report = check_twins("whisper", examples=10, seed=0)
    assert [result.cases for result in report.properties] == [10 + 3]  # And one fixed case a round.


def test_the_far_tail_of_gelu_is_no_false_alarm():
    spec = Spec(2, (Stage(2, 1, 1, activation="gelu"),), layout="sequence")
    weights = drawn_weights(spec, 0) | {"stages.0.conv.bias": np.float32([-10, -12])}
    gaps = equal_in_inference(Trial(Case(spec, 1, 3, scale=0.1), TwinCache(), weights))
    assert worst(gaps).ok and not is_informative(gaps)
