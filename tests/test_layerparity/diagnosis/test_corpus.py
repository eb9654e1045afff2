"""Pairs with a known answer. The answers are model-labelled: each follows from a planted fault."""

import pytest
from corpus import ENTRIES
from support import thorough_if

import layerparity

# The default run has this many faults of each cause, and every sound pair.
OF_EACH_CAUSE = 2


def _repeats(entry):
    before = ENTRIES[: [each.name for each in ENTRIES].index(entry.name)]
    return bool(entry.cause) and sum(x.cause == entry.cause for x in before) >= OF_EACH_CAUSE


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("entry", [thorough_if(_repeats(x), x, id=x.name) for x in ENTRIES])
def test_verdict_layer_and_cause(entry):
    report = layerparity.check(*entry.build())
    assert report.verdict == ("different" if entry.cause else "equal"), str(report)
    assert report.cause == entry.cause, str(report)
    assert len(report.faults) == bool(entry.cause) and not report.unchecked, str(report)
    assert not entry.layers or report.layer in entry.layers, str(report)


def test_the_corpus_is_large():
    causes = [entry.cause for entry in ENTRIES]
    assert causes.count(None) >= 15 and len(causes) - causes.count(None) >= 30
