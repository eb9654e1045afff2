"""The inputs of a check, as a Hypothesis strategy."""

from typing import Any

from hypothesis import strategies as st

from layerparity.search.planning import SCALES, SEEDS
from parity_core.space import Case, Space


def cases(*inputs: Any) -> st.SearchStrategy[tuple[Any, ...]]:
    """Tuples of one array for each input, nested as those are, for your own `@given`.

    A case shrinks to the smallest sizes, a scale of 1 and no padding.

    >>> import numpy as np
    >>> from hypothesis import given, settings
    >>> from layerparity import Input, cases, compare
    >>> @settings(max_examples=5, deadline=None, database=None)
    ... @given(cases(Input(batch=(2, 4), time=(5, 50))))
    ... def test_square(arrays):
    ...     assert compare(np.square, lambda x: x * x, *arrays)
    >>> test_square()
    """
    space = Space(inputs)
    if not space.drawn:
        raise ValueError("there is nothing to draw; pass at least one Input")
    drawn = st.builds(
        Case,
        st.fixed_dictionaries({name: st.integers(*ends) for name, ends in space.ranges.items()}),
        st.sampled_from(SCALES if space.is_scaled else SCALES[:1]),
        st.integers(0, SEEDS),
        is_padded=st.booleans(),
    )
    return drawn.map(lambda case: space.nested(space.arrays(case)))
