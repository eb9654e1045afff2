"""The examples in the docstrings of the public names, each run as a user would paste it."""

import doctest

import pytest

import layerparity
import weight_transfer

EXAMPLES = [
    found
    for package in (layerparity, weight_transfer)
    for name in package.__all__
    for found in doctest.DocTestFinder().find(getattr(package, name), f"{package.__name__}.{name}")
    if found.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = []
    results = doctest.DocTestRunner(verbose=False).run(example, out=said.append)
    assert not results.failed, "".join(said)


def test_the_main_names_have_examples():
    names = "check compare assert_parity record translate cases Input Lengths Report".split()
    assert {f"layerparity.{name}" for name in names} <= {example.name for example in EXAMPLES}
