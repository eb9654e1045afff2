"""The process's random generators, which a model may draw from while we run it."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from parity_core.backends import loaded
from parity_core.undoing import undone_by


@contextmanager
def generators_kept() -> Iterator[None]:
    """So that a seeded program draws the same numbers with a check in it as without."""
    with ExitStack() as undo:
        undo.enter_context(undone_by(random.setstate, random.getstate()))
        undo.enter_context(undone_by(np.random.set_state, np.random.get_state()))
        for framework in loaded.frameworks():
            undo.enter_context(framework.generators_kept())
        yield
