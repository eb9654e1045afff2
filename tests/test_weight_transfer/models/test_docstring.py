"""The example in `transfer`'s docstring runs, and prints what it shows."""

import doctest

import weight_transfer.models


def test_the_example():
    results = doctest.testmod(weight_transfer.models)
    assert results.attempted and not results.failed
