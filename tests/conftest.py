import gc
import logging
import os

import keras
import pytest
import tensorflow as tf
import torch

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already share the cores.
    torch.set_num_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)

os.environ.pop("GITHUB_ACTIONS", None)  # Or our own CI would be told of every planted fault.

collect_ignore = ["formats"]  # The tests in stored translations are run by tests of ours.


def pytest_addoption(parser):
    parser.addoption("--examples", type=int, default=8, help="random cases for each property")
    parser.addoption("--seed", type=int, default=0, help="the seed of the property tests")


def pytest_collection_finish():
    gc.freeze()  # Or each collection would scan the frameworks' million objects.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def no_hidden_bug(caplog):
    """Users keep their verdict when diagnosis crashes. A test must not pass so."""
    yield
    records = caplog.get_records("call")
    ours = [each for each in records if each.name.startswith(("layerparity", "parity_core"))]
    crashes = [each for each in ours if each.levelno >= logging.ERROR]
    assert not crashes, logging.Formatter().format(crashes[0])
