"""What people decide by, where a side is quantised or in half precision: which class or token comes
first, and how far the probabilities move. It is reported, and plays no part in the verdict."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array, Outputs, is_float

# A quantised softmax sums to 1 only roughly.
SUMS_TO_ONE_WITHIN = 0.1
# int8 holds no probability between 0 and 1/256, and the logarithm of 0 would hide all else.
LEAST_PROBABILITY = 1e-4
# An output with one of these in its name holds features, of which none comes first.
_OF_FEATURES = ("hidden", "embed", "pooler", "feature", "attention", "past", "present", "state")


class Decisions(NamedTuple):
    """Over the rows of one output. A row is one set of scores, along its last axis."""

    output: str
    rows: int
    agreeing: int
    # Of the port's probabilities from the reference's, in nats, summed over the rows.
    divergence: float


def decisions_in(expected: Outputs, actual: Outputs, real: Mapping[str, Array]) -> Decisions | None:
    """`real` is False at the padding of the outputs that have any."""
    name = _name_of_the_logits(expected)
    if name is None or name not in actual or actual[name].shape != expected[name].shape:
        return None
    ours, theirs = (each[name].astype(np.float64) for each in (expected, actual))
    counts = np.isfinite(ours.max(-1)) & np.isfinite(theirs.max(-1))
    if name in real:
        counts &= real[name].any(-1)
    ours, theirs = ours[counts], theirs[counts]
    if not len(ours):
        return None
    are_probabilities = ours.min() >= 0 and np.allclose(ours.sum(-1), 1, 0, SUMS_TO_ONE_WITHIN)
    if are_probabilities:
        ours, theirs = (np.log(np.maximum(each, LEAST_PROBABILITY)) for each in (ours, theirs))
    agreeing = np.count_nonzero(ours.argmax(-1) == theirs.argmax(-1))
    return Decisions(name, len(ours), int(agreeing), _divergence(ours, theirs))


def summed(each: Iterable[Decisions]) -> Decisions | None:
    if not (listed := list(each)):
        return None
    names, rows, agreeing, divergences = zip(*listed, strict=True)
    return Decisions(names[0], sum(rows), sum(agreeing), sum(divergences))


def _name_of_the_logits(outputs: Outputs) -> str | None:
    """The first that is called so, or else the first that may be."""
    scores = [n for n, y in outputs.items() if is_float(y) and y.ndim > 1 and y.shape[-1] > 1]
    called_so = [name for name in scores if "logit" in name.lower()]
    possible = [name for name in scores if not any(x in name.lower() for x in _OF_FEATURES)]
    return next(iter(called_so or possible), None)


def _divergence(ours: Array, theirs: Array) -> float:
    log_p, log_q = _log_softmax(ours), _log_softmax(theirs)
    p = np.exp(log_p)
    # A class that the reference rules out, as by -inf, adds nothing. JSON has no infinity.
    apart = np.nan_to_num(log_p[p > 0] - log_q[p > 0], posinf=float(np.finfo(np.float32).max))
    return max(float((p[p > 0] * apart).sum()), 0.0)


def _log_softmax(rows: Array) -> Array:
    shifted = rows - rows.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
