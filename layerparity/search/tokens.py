"""Cases aimed at token ids, since random ones miss most rows of an embedding table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Array
from parity_core.inputs import Input
from parity_core.side import Side
from parity_core.space import Case, Space

# For each input of ids. A vocabulary that these cannot hold is searched only where tables differ.
MOST_CASES = 16
# The words by which the note on their coverage is known.
TOKEN_IDS = "token ids"


def token_cases(sides: Sequence[Side], space: Space, seed: int) -> Iterator[Case]:
    """Every id where a few full-sized cases hold them all, or else the suspect ones."""
    largest = {name: high for name, (_, high) in space.ranges.items()}
    for index, axes, vocabulary in _token_inputs(space):
        size = math.prod(space.axes.sizes(largest)[name] for name in axes)
        if not size:
            continue
        most = MOST_CASES * size
        ids = range(vocabulary) if vocabulary <= most else _differing_rows(sides, vocabulary)[:most]
        for start in range(0, len(ids), size):
            yield Case(largest, None, seed, tokens=(index, tuple(ids[start : start + size])))


def with_fewest_tokens(trials: Trials, failure: Outcome) -> Outcome:
    """Halve the ids of a failing case for as long as one half still fails."""
    while failure.case.tokens:
        index, ids = failure.case.tokens
        if len(ids) <= 1:
            break
        halves = ids[: len(ids) // 2], ids[len(ids) // 2 :]
        outcomes = (trials.run(replace(failure.case, tokens=(index, half))) for half in halves)
        smaller = next((outcome for outcome in outcomes if outcome.failed), None)
        if smaller is None:
            break
        failure = smaller
    return failure


def coverage_notes(space: Space, cases: Sequence[Case]) -> Iterator[str]:
    for index, _, vocabulary in _token_inputs(space):
        seen = np.unique(np.concatenate([space.arrays(case)[index].ravel() for case in cases]))
        if len(seen) < vocabulary:
            yield f"Only {len(seen):,} of the {vocabulary:,} {TOKEN_IDS} were tried."


def _token_inputs(space: Space) -> Iterator[tuple[int, list[str], int]]:
    for index, item in enumerate(space.inputs):
        if isinstance(item, Input) and item.vocabulary:
            yield index, list(item.axes), item.vocabulary


def _differing_rows(sides: Sequence[Side], vocabulary: int) -> list[int]:
    """Of tables that are mostly the same on both sides, the rows that are not, worst first."""
    apart: Array = np.zeros(vocabulary)
    for a, b in product(_tables(sides[0], vocabulary), _tables(sides[-1], vocabulary)):
        if a.shape != b.shape:
            continue
        rows = np.flatnonzero((a != b).any(axis=1))
        if len(rows) < vocabulary / 2:
            by_row = np.abs(a[rows].astype(np.float64) - b[rows]).max(axis=1, initial=0)
            apart[rows] = np.maximum(apart[rows], np.nan_to_num(by_row, nan=np.inf))
    return [int(row) for row in np.argsort(-apart)[: np.count_nonzero(apart)]]


def _tables(side: Side, vocabulary: int) -> list[Array]:
    """The matrices that have a row for each id."""
    matrices = (weight for weight in side.weights() if len(weight.shape) == 2)
    return [weight.read()[:vocabulary] for weight in matrices if weight.shape[0] >= vocabulary]
