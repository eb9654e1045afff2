from layerparity.diagnosis.causes import TRAITS
from layerparity.results import Cause


def test_every_cause_has_its_traits():
    assert tuple(TRAITS) == Cause.__args__
