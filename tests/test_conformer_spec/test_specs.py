import math

import pytest

from conformer_spec import PRESETS, Spec, Stage, preset
from conformer_spec.presets import variants
from conformer_spec.stamp import FORMAT_VERSION, read_stamp, stamp
from layerparity.views.specs import length_rule

ALL = [preset(name, **options) for name in PRESETS for options in variants(name)]


@pytest.mark.parametrize(
    ("spec", "minimum", "frames"),
    [
        (preset("sooftware", features=80, channels=256), 7, 249),
        (preset("thanhtvt"), 1, 250),
        (preset("espnet", factor=6), 11, 165),
        (preset("espnet", factor=8), 15, 124),
        (preset("parakeet"), 1, 125),
        (preset("whisper"), 1, 500),
        (preset("speechbrain"), 3, 250),
    ],
)
def test_known_lengths(spec, minimum, frames):
    assert (spec.min_length, spec.output_length(1000)) == (minimum, frames)


@pytest.mark.parametrize("spec", ALL, ids=lambda spec: spec.name)
def test_the_printed_rule_is_the_true_one(spec):
    for time in range(spec.min_length, 60):
        assert eval(length_rule(spec), {"ceil": math.ceil, "T": time}) == spec.output_length(time)


@pytest.mark.parametrize("spec", ALL, ids=lambda spec: spec.name)
def test_a_spec_survives_its_stamp(spec):
    assert read_stamp(stamp(spec)) == spec


def test_a_newer_format_is_refused():
    newer = stamp(ALL[0]).replace(f'version": {FORMAT_VERSION}', 'version": 99')
    with pytest.raises(ValueError, match="upgrade layerparity"):
        read_stamp(newer)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: preset("softaware"), "one of sooftware"),
        (lambda: preset("sooftware", stride=2), "no option 'stride'"),
        (lambda: preset("sooftware", features=6), "at least 7 features"),
        (lambda: preset("sooftware", channels=0), "channels must be"),
        (lambda: preset("espnet", factor=5), "4, 6, 8"),
        (lambda: preset("sooftware").output_length(6), "minimum is 7"),
        (lambda: Spec(8, ()), "number of stages"),
        (lambda: Stage(3, activation="glu"), "must be even"),
        (lambda: Stage(3, padding=1), "padding must be"),
        (lambda: Stage(3, feature_stride=0), "stride must be"),
        (lambda: Spec(8, (Stage(3, feature_stride=1),), "sequence"), '"image" layout'),
        (lambda: preset("tensorflowasr", padding="reflect"), "causal, same, valid"),
        (lambda: preset("speechbrain", stride=(1, 2, 2)), "expected 3 stages"),
    ],
)
def test_a_bad_spec_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
