"""The forms in which a recording holds large inputs and outputs."""

import numpy as np
import pytest

from parity_core.compact import packed, thinned, unpacked
from parity_core.inputs import Input, Lengths
from parity_core.space import Case, Space

SHAPE = {"batch": 2, "time": 15_000, "features": 8}


@pytest.mark.parametrize("silent", [None, "time"])
def test_a_large_input_is_packed_without_loss(silent):
    space = Space([Input(**SHAPE), Lengths().as_mask()], is_compact=True)
    for x in space.arrays(Case(SHAPE, silent=silent)):
        assert packed(x).nbytes < x.nbytes / 10
        assert unpacked(packed(x), x.shape, x.dtype.name).tobytes() == x.tobytes()


def test_a_repeating_input_stays_in_its_bounds_and_hardly_ties():
    (x,) = Space([Input(**SHAPE).within(0.3, 0.9)], is_compact=True).arrays(Case(SHAPE))
    assert np.float32(0.3) <= x.min() and x.max() <= np.float32(0.9)
    assert np.unique(x).size > 0.95 * x.size


def test_a_thinned_output_keeps_a_value_of_each_row_and_column():
    kept = thinned(np.ones((60, 90)), 200)
    assert kept.sum() <= 200 and kept.any(0).all() and kept.any(1).all()
