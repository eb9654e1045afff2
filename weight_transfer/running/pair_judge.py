"""The noise rule, set up for two sides."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import is_float, to_numpy, weights_set
from weight_transfer.running.noise_rule import Judge, Runner, noise_between, nudged
from weight_transfer.running.side import Arrays, Outputs, Side


def in_float64(side: Side, run: Runner, arrays: Arrays) -> Outputs | None:
    """`run` with `side` in float64, or None if the side cannot do that, as Keras layers cannot."""
    if (side.inventory.roots and not side.is_torch) or side.dtype == np.float64:
        return None
    try:
        with side.in_float64():
            outputs = run(arrays)
    except Exception:
        return None
    return outputs if all(v.dtype == np.float64 for v in outputs.values() if is_float(v)) else None


def judge_for(
    reference: Side,
    port: Side,
    view: Callable[[Side], Runner] = lambda side: side,
    tolerance: float | None = None,
) -> Judge:
    """`view` says what of each side is compared: by default, its outputs."""

    def noise(arrays: Arrays) -> Mapping[str, float] | None:
        for side in (reference, port):
            if (precise := in_float64(side, view(side), arrays)) is not None:
                return noise_between(view(side)(arrays), precise)
        return None

    def jolt(rng: np.random.Generator) -> AbstractContextManager[Any]:
        variables = {id(v): v for side in (reference, port) for v in side.inventory.weights}
        return weights_set([(v, nudged(to_numpy(v), rng)) for v in variables.values()])

    return Judge(view(reference), view(port), noise, (reference.dtype, port.dtype), tolerance, jolt)
