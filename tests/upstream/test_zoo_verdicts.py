"""`check` on the twins that transformers 4.57 ships, as shipped, with caches and with masks."""

import pytest
from upstream.zoo import MASK, MORE, ZOO

from layerparity import check

ALL = ZOO | MORE
# TensorFlow's Mistral ignores its sliding window, and its first GPT uses another GELU. Under a
# mask, torch's ESM counts the padding in its token dropout.
DIFFERENT = {
    ("mistral", False),
    ("mistral", True),
    ("openai_gpt", False),
    ("openai_gpt", True),
    ("esm", True),
}
CASES = [
    (name, masked) for name in ALL for masked in (False, True) if ALL[name].takes_mask or not masked
]


@pytest.mark.parametrize(("name", "masked"), CASES)
def test_the_verdict(name, masked):
    report = check(*ALL[name].pair(), *ALL[name].inputs, *[MASK] * masked)
    assert report.verdict == ("different" if (name, masked) in DIFFERENT else "equal"), str(report)
    assert set(report.unchecked) <= {"output['past_key_values']"}


@pytest.mark.parametrize("name", [name for name in ALL if ALL[name].mended])
def test_the_mended_pair_agrees(name):
    assert check(*ALL[name].pair(**ALL[name].mended), *ALL[name].inputs, MASK).ok
