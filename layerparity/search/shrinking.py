"""The smallest case at which a failure still shows.

It starts from the smallest failure that the search met. Each axis in turn is made as short as it
can be while the case still fails, and that is repeated until no axis gets shorter. A stream's
chunks are made plainer in the same rounds.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from layerparity.search.tokens import with_fewest_tokens
from layerparity.search.trials import Outcome, Trials
from parity_core.space import Case

log = logging.getLogger(__name__)

# This many sizes are tried one by one from the lowest, and those above by bisection. A fault at
# every fourth length has no threshold to bisect.
SHRINK_STEPS = 48


def shrunk(trials: Trials, outcomes: list[Outcome]) -> Outcome:
    failures = [outcome for outcome in outcomes if outcome.failed]
    drawn = [outcome for outcome in failures if outcome.case.sample is None]
    best = min(drawn or failures, key=lambda each: (each.case.size, each.case.scale != 1))
    best = with_fewest_tokens(trials, best)
    # A user's own sample has only the size that it has.
    ranges = trials.space.ranges if drawn else {}
    known = {(outcome.case.key, outcome.case.chunks): outcome for outcome in outcomes}

    def run(case: Case) -> Outcome:
        if (key := (case.key, case.chunks)) not in known:
            known[key] = trials.run(case)
        return known[key]

    previous = None
    while best is not previous:
        previous = best
        if trials.chunkings:
            best = _in_the_plainest_chunks(trials.chunkings.smallest, best, run)
        for axis, (lowest, _) in ranges.items():
            best = _shortest_along(axis, lowest, best, run)
    log.info("The smallest case that fails has the sizes %s", best.case.shape)
    return best


def _in_the_plainest_chunks(
    smallest: int, failure: Outcome, run: Callable[[Case], Outcome]
) -> Outcome:
    """Chunks of one size, the smaller the better. Failing that, the fewest sizes."""
    chunks = failure.case.chunks
    below = chunks[0] if len(chunks) == 1 else max(chunks, default=0) + 1
    even = [(size,) for size in range(smallest, below)[:SHRINK_STEPS]]
    fewer = [chunks[:count] for count in range(2, len(chunks))[:SHRINK_STEPS]]
    outcomes = (run(replace(failure.case, chunks=each)) for each in (*even, *fewer))
    return next((outcome for outcome in outcomes if outcome.failed), failure)


def _shortest_along(
    axis: str, lowest: int, failure: Outcome, run: Callable[[Case], Outcome]
) -> Outcome:
    case = failure.case

    def at(size: int) -> Outcome:
        return run(replace(case, shape=case.shape | {axis: size}))

    failing = case.shape[axis]
    for size in range(lowest, failing)[:SHRINK_STEPS]:
        if (outcome := at(size)).failed:
            return outcome
    passing = lowest + SHRINK_STEPS - 1
    while failing - passing > 1:
        halfway = (passing + failing) // 2
        if (outcome := at(halfway)).failed:
            failure, failing = outcome, halfway
        else:
            passing = halfway
    return failure
