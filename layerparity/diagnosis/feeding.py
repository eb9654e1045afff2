"""Faults in how a file takes its inputs: two of them exchanged, or one clipped by its calibration.

Either makes nearly every later value differ, so they are tried before the runs are aligned.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.errors import ModelError, Unsupported
from parity_core.graph.likeness import misfit
from parity_core.side import Capability

# It bounds the cost for a model with many inputs of one shape, such as a cache.
MOST_EXCHANGES = 10
# Far above float32's rounding, and far below what an exchange does.
AGREES_WITHIN = 1e-3


def exchanged_inputs(trials: Trials, failures: Sequence[Outcome]) -> Fault | None:
    """A port in Python gets the line that uses the wrong one, which says more."""
    pair, count = trials.pair, len(trials.set_up(failures[0].case))
    if pair.port.can(Capability.PATCH) or trials.chunkings:
        return None
    names = pair.reference.convention.names(count, pair.reference.input_names())
    for both in islice(combinations(range(count), 2), MOST_EXCHANGES):
        if all(_agrees_once_exchanged(trials, each, *both) for each in failures[:2]):
            first, second = (names.get(index, f"input {index}") for index in both)
            evidence = (
                f"the two agree once the port gets {first} and {second} in each other's places"
            )
            return Fault(
                "wiring", evidence, "export it again with the names of those two exchanged"
            )
    return None


def _agrees_once_exchanged(trials: Trials, failure: Outcome, first: int, second: int) -> bool:
    pair, arrays = trials.pair, trials.set_up(failure.case)
    a, b = arrays[first], arrays[second]
    if (a.shape, a.dtype.kind) != (b.shape, b.dtype.kind):
        return False
    exchanged = list(arrays)
    exchanged[first], exchanged[second] = b, a
    try:
        expected, actual = pair.reference.run(arrays), pair.port.run(exchanged)
    except (ModelError, Unsupported):
        return False
    if expected.keys() != actual.keys() or any(
        y.shape != actual[n].shape for n, y in expected.items()
    ):
        return False
    return all(misfit(actual[name], y) <= AGREES_WITHIN for name, y in expected.items())


def clipped_input(trials: Trials, failure: Outcome) -> Fault | None:
    arrays = list(trials.set_up(failure.case))
    for side in trials.pair.sides:
        for index, (low, high) in side.calibrated.items():
            given = arrays[index]
            if not given.size or (low <= given.min() and given.max() <= high):
                continue
            within = [*arrays[:index], np.clip(given, low, high), *arrays[index + 1 :]]
            outcome = trials.run(replace(failure.case, sample=within))
            if outcome.gaps and not outcome.failed:
                evidence = (
                    f"input {index} runs from {given.min():.3g} to {given.max():.3g}, but the "
                    f"{trials.pair.role_of(side)} is calibrated for {low:.3g} to {high:.3g} and "
                    "clips the rest; within that range the two agree"
                )
                return Fault("precision", evidence, "calibrate the file on inputs like these")
    return None
