"""Which cases to try, and the smallest shape at which a failure still shows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from layerparity.pairs.pair import Outcome, Pair
from layerparity.pairs.space import Case, Shape, Space
from layerparity.pairs.tokens import with_fewest_tokens

# Small inputs show a wrong epsilon, large ones a missing clip.
SCALES = (1.0, 0.01, 10.0, 100.0)
# Enough consecutive sizes for every remainder of any stride up to this.
RUN = 16
SHRINK_STEPS = 48


def planned_cases(space: Space, examples: int, seed: int) -> Iterator[Case]:
    """On purpose first, then at random. A roomy case leads, since the pair settles on it."""
    low, high = ({name: ends[i] for name, ends in space.ranges.items()} for i in (0, 1))
    middle = {name: (low[name] + high[name] + 1) // 2 for name in low}
    modest = {name: min(low[name] + 1, high[name]) for name in low}
    shapes = [middle, high, low]
    for name in low:
        shapes += [modest | {name: size} for size in range(low[name], high[name] + 1)[:RUN]]
        shapes.append(low | {name: high[name]})
    distinct = {tuple(shape.values()): shape for shape in shapes}
    yield from (Case(shape, 1.0, seed) for shape in distinct.values())
    yield from (Case(middle, scale, seed) for scale in SCALES[1:])
    rng = np.random.default_rng(seed)
    for index in range(examples):
        shape = {name: int(rng.integers(low[name], high[name], endpoint=True)) for name in low}
        yield Case(shape, SCALES[index % len(SCALES)], int(rng.integers(2**31)))


def shrunk(pair: Pair, outcomes: list[Outcome]) -> Outcome:
    failures = [outcome for outcome in outcomes if outcome.failed]
    drawn = [outcome for outcome in failures if outcome.case.sample is None]
    best = min(drawn or failures, key=lambda o: (size_of(o.case.shape), o.case.scale != 1))
    best = with_fewest_tokens(pair, best)
    known = {_key(outcome.case): outcome for outcome in outcomes}

    def attempt(name: str, size: int) -> Outcome:
        case = replace(best.case, shape=best.case.shape | {name: size})
        if _key(case) not in known:
            known[_key(case)] = pair.run(case)
        return known[_key(case)]

    previous = None
    while drawn and best is not previous:
        previous = best
        for name, (low, _) in pair.space.ranges.items():
            # Upward first: a fault at every fourth length has no threshold to bisect.
            sizes = range(low, best.case.shape[name])[:SHRINK_STEPS]
            best = next((o for size in sizes if (o := attempt(name, size)).failed), best)
            passing = low + SHRINK_STEPS - 1
            while best.case.shape[name] - passing > 1:
                halfway = (passing + best.case.shape[name]) // 2
                if (outcome := attempt(name, halfway)).failed:
                    best = outcome
                else:
                    passing = halfway
    return best


def size_of(shape: Shape) -> float:
    return float(np.prod([float(size) for name, size in shape.items() if name != "sample"]))


def failing_pattern(outcomes: list[Outcome], space: Space) -> str:
    """Such as "at even sizes of time", where one axis alone decides what fails."""
    seen = [o for o in outcomes if o.case.scale == 1 and (o.failed or o.telling)]
    for name in space.ranges:
        failing = {o.case.shape[name] for o in seen if o.failed}
        passing = {o.case.shape[name] for o in seen if not o.failed}
        if not failing or not passing:
            continue
        if min(failing) > max(passing):
            return f"where {name} is above {max(passing)}"
        if max(failing) < min(passing):
            return f"where {name} is below {min(passing)}"
        for modulus in range(2, 9) if min(len(failing), len(passing)) > 1 else ():
            remainders = sorted({size % modulus for size in failing})
            if all(size % modulus not in remainders for size in passing):
                if modulus == 2:
                    return f"where {name} is {'odd' if remainders[0] else 'even'}"
                return f"where {name} % {modulus} is {' or '.join(map(str, remainders))}"
    return ""


def _key(case: Case) -> tuple[object, ...]:
    return (*case.shape.values(), case.scale, case.seed, case.tokens)
