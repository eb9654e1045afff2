"""Slips in the hand-written Conformer. `nox -s bench -- slips` gives the rate over all of them."""

import pytest
from mutations import REFERENCE, all_slips, report_with, score, wrong_layers

THOROUGH = pytest.mark.thorough


def slip(words):
    (found,) = (each for each in all_slips() if words in str(each))
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "slips",
    [
        pytest.param({"scores = <(scores * math.sqrt(self.size))>": "scale"}, marks=THOROUGH),
        pytest.param({"(0, 0), <(0, 1)>]": "padding", "self.key(<x>)": "wiring"}, marks=THOROUGH),
        {"real = <(ops.arange(time) <= ": "length", "context, <(0, 1, 2, 3)>": "flatten-order"},
        pytest.param(
            {
                "self.second = layers.Conv2D(channels, 3, 2, activation=<'silu'>": "activation",
                "by_offset = (query + <(self.content_bias)>)": None,
                "momentum=0.9, epsilon=<0.001>": "norm-epsilon",
                "x + <1.0> * self.after": "scale",
            },
            marks=THOROUGH,
        ),
    ],
    ids=["one", "two", "in padding", "four"],
)
def test_each_slip_is_one_fault_on_its_line(slips):
    planted = {slip(words): cause for words, cause in slips.items()}
    report = report_with(list(planted))
    assert [all(score(each, report)) for each in planted] == [True] * len(planted), str(report)
    assert len(report.faults) == len(planted) and not wrong_layers(planted, report), str(report)
    causes = {fault.port_source.rpartition(":")[2]: fault.cause for fault in report.faults}
    assert all(cause in (None, causes[str(each.line)]) for each, cause in planted.items())
    assert any(fault.also_in for fault in report.faults)


@pytest.mark.filterwarnings("ignore")
def test_a_mask_that_hides_everything_is_not_blamed_on_its_users():
    (planted,) = (each for each in all_slips(REFERENCE) if "arange(time) > " in str(each))
    report = report_with([planted])
    assert all(score(planted, report)) and len(report.faults) == 1, str(report)
