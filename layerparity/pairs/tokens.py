"""Cases aimed at token ids, since random ones miss most rows of an embedding table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from layerparity.inputs import Input
from layerparity.pairs.pair import Outcome, Pair
from layerparity.pairs.space import Case, Space
from weight_transfer.running.frameworks import Array, to_numpy

MOST_CASES = 16


def token_cases(pair: Pair, seed: int) -> Iterator[Case]:
    """Every id where a few full-sized cases hold them all, or else the suspect ones."""
    largest = {name: high for name, (_, high) in pair.space.ranges.items()}
    for index, axes, vocabulary in _token_inputs(pair.space):
        size = math.prod(largest[name] for name in axes)
        most = MOST_CASES * size
        ids = range(vocabulary) if vocabulary <= most else _differing_rows(pair, vocabulary)[:most]
        for start in range(0, len(ids), size):
            yield Case(largest, None, seed, tokens=(index, tuple(ids[start : start + size])))


def with_fewest_tokens(pair: Pair, failure: Outcome) -> Outcome:
    while failure.case.tokens and len(ids := failure.case.tokens[1]) > 1:
        halves = ids[: len(ids) // 2], ids[len(ids) // 2 :]
        cases = [replace(failure.case, tokens=(failure.case.tokens[0], half)) for half in halves]
        if not (smaller := next((o for o in map(pair.run, cases) if o.failed), None)):
            break
        failure = smaller
    return failure


def coverage_notes(space: Space, cases: Sequence[Case]) -> Iterator[str]:
    for index, _, vocabulary in _token_inputs(space):
        seen = set().union(*(space.arrays(case)[index].flat for case in cases))
        if len(seen) < vocabulary:
            yield f"Only {len(seen):,} of the {vocabulary:,} token ids were tried."


def _token_inputs(space: Space) -> Iterator[tuple[int, list[str], int]]:
    for index, item in enumerate(space.inputs):
        if isinstance(item, Input) and item.vocabulary:
            yield index, list(item.axes), item.vocabulary


def _differing_rows(pair: Pair, vocabulary: int) -> list[int]:
    """Of tables that are mostly the same on both sides, the rows that are not, worst first."""
    ours, theirs = (
        [
            to_numpy(variable)[:vocabulary].astype(np.float32)
            for variable in side.inventory.variables
            if len(variable.shape) == 2 and variable.shape[0] >= vocabulary
        ]
        for side in pair.sides
    )
    apart: Array = np.zeros(vocabulary)
    for a, b in ((a, b) for a in ours for b in theirs if a.shape == b.shape):
        by_row = np.nan_to_num(np.abs(a - b).max(axis=1), nan=np.inf)
        if np.count_nonzero(by_row) < vocabulary / 2:
            apart = np.maximum(apart, by_row)
    return [int(row) for row in np.argsort(-apart)[: np.count_nonzero(apart)]]
