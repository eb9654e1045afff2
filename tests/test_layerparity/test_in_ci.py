"""A time budget, the figures for logits, and what GitHub Actions is told."""

import runpy

import numpy as np
import pytest
import torch

from layerparity import Input, assert_parity, check

pytestmark = pytest.mark.filterwarnings("ignore")
LONG = Input(batch=(1, 3), time=(2, 200))


def wrong_at_every_37th(x):
    return np.tanh(x) * (1.01 if x.shape[1] % 37 == 0 else 1)


def test_more_cases_reach_every_length():
    assert check(np.tanh, wrong_at_every_37th, LONG).ok  # Or this would test nothing.
    # The search ends at the first failure, so the time is not used up.
    report = check(np.tanh, wrong_at_every_37th, LONG, seconds=600)
    again = check(np.tanh, wrong_at_every_37th, LONG, more_cases=report.more_cases)
    assert report.shape == again.shape == {"batch": 1, "time": 37}
    assert report.tried == again.tried


def test_a_pass_says_what_it_covered_and_how_to_repeat_it():
    report = check(np.tanh, np.tanh, LONG, more_cases=200)
    assert "every time from 2 to 200" in report.notes[-1] and "more_cases=200" in report.repeat
    assert "of the 199 sizes of time" in check(np.tanh, np.tanh, LONG, more_cases=9).notes[-1]


def test_the_planned_cases_run_however_short_the_budget():
    assert check(np.tanh, np.tanh, LONG, seconds=1e-9).tried == check(np.tanh, np.tanh, LONG).tried


def test_logits_in_half_precision_get_top_1_agreement_and_divergence():
    reference, port = torch.nn.Linear(16, 200), torch.nn.Linear(16, 200).bfloat16()
    reference.bias.data += 4  # So that bfloat16 cannot tell the highest scores apart.
    port.load_state_dict(reference.state_dict())
    x = torch.randn(300, 16).bfloat16().float()
    logits = check(reference, port, samples=[x]).logits
    with torch.no_grad():
        p, q = reference(x).double().log_softmax(-1), port(x.bfloat16()).double().log_softmax(-1)
    assert logits.top1_agreement == (p.argmax(-1) == q.argmax(-1)).sum().item() / 300 < 1
    assert logits.kl_divergence == pytest.approx((p.exp() * (p - q)).sum(-1).mean().item())
    assert check(reference, reference, samples=[x]).logits is None


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"


def test_a_fault_is_an_annotation_on_the_ports_line(page, tmp_path, capsys):
    (file := tmp_path / "a,b.py").write_text("def port(x):\n    return x.tanh() * 2\n")
    with pytest.raises(AssertionError):
        assert_parity(torch.tanh, runpy.run_path(str(file))["port"], LONG)
    (annotation,) = capsys.readouterr().out.strip().splitlines()
    assert annotation.startswith("::error file=a%2Cb.py,line=2,title=layerparity%3A scale::")
    assert_parity(np.tanh, np.tanh, LONG)
    assert capsys.readouterr().out == ""
    assert "DIFFERENT in" in page.read_text() and "EQUAL in" in page.read_text()


def test_users_text_is_no_command_and_no_markup(page, capsys):
    def port(x):
        raise ValueError("x" * 40 + " ::stop-commands::x ##[group] 50%0A ```<b>" * 4)

    with pytest.raises(AssertionError) as raised:
        assert_parity(np.tanh, port, LONG)
    annotation, *lines = f"{capsys.readouterr().out.strip()}\n{raised.value}".splitlines()
    assert annotation.startswith("::error title=") and "50%250A" in annotation
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in lines)
    assert "##[" not in annotation
    outside, _, after = page.read_text().split("````")
    assert "<b>" not in outside + after


def test_nothing_is_printed_anywhere_else(capsys):
    with pytest.raises(AssertionError):
        assert_parity(np.tanh, np.sin, LONG)
    assert capsys.readouterr().out == ""
