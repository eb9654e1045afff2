"""The smallest shape at which a failure still shows, and which sizes fail."""

from dataclasses import replace

from layerparity.search.tokens import with_fewest_tokens
from layerparity.search.trials import Outcome, Trials
from parity_core.space import Space

SHRINK_STEPS = 48


def shrunk(trials: Trials, outcomes: list[Outcome]) -> Outcome:
    failures = [outcome for outcome in outcomes if outcome.failed]
    drawn = [outcome for outcome in failures if outcome.case.sample is None]
    best = min(drawn or failures, key=lambda o: (o.case.size, o.case.scale != 1))
    best = with_fewest_tokens(trials, best)
    known = {outcome.case.key: outcome for outcome in outcomes}

    def attempt(name: str, size: int) -> Outcome:
        case = replace(best.case, shape=best.case.shape | {name: size})
        if case.key not in known:
            known[case.key] = trials.run(case)
        return known[case.key]

    previous = None
    while drawn and best is not previous:
        previous = best
        for name, (low, _) in trials.space.ranges.items():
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


def failing_pattern(outcomes: list[Outcome], space: Space) -> str:
    """Such as "where time is even", where one axis alone decides what fails."""
    plain = [o for o in outcomes if o.case.scale == 1 and not (o.case.silent or o.case.earlier)]
    checks = {o.check for o in plain if o.failed}
    # A costly check runs on few cases, and the others say nothing of it.
    seen = [
        o
        for o in plain
        if o.failed
        or (o.informative and o.check.value >= min(c.value for c in checks or [o.check]))
    ]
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
            is_often = len(failing) >= 2 * len(remainders)
            if is_often and all(size % modulus not in remainders for size in passing):
                if modulus == 2:
                    return f"where {name} is {'odd' if remainders[0] else 'even'}"
                return f"where {name} % {modulus} is {' or '.join(map(str, remainders))}"
    return ""
