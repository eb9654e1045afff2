"""Which sizes fail, in words, where one axis alone decides it.

For each axis, the sizes of the failing cases are set against those of the passing ones. They may be
parted by a threshold, or by their remainders, as when a stride does not divide a length.
"""

from layerparity.search.trials import Outcome
from parity_core.space import Space

# The strides whose remainders are tried.
MODULI = range(2, 9)
# A pattern of remainders may be chance, unless it has been seen this many times.
FEWEST_SEEN = 2


def failing_pattern(outcomes: list[Outcome], space: Space) -> str:
    """Such as "where time is even", or nothing."""
    failed, passed = _comparable(outcomes)
    for axis in space.ranges:
        failing = {outcome.case.shape[axis] for outcome in failed}
        passing = {outcome.case.shape[axis] for outcome in passed}
        if not (failing and passing):
            continue
        if pattern := _threshold(axis, failing, passing) or _remainders(axis, failing, passing):
            return pattern
    return ""


def _comparable(outcomes: list[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """The failures and the passes among the cases that differ only in their sizes."""
    plain = [o for o in outcomes if o.case.scale == 1 and not (o.case.silent or o.case.earlier)]
    failed = [outcome for outcome in plain if outcome.failed]
    # A costly check runs on few cases, and the others say nothing of it.
    failed_check = min((outcome.check.value for outcome in failed), default=0)
    passed = [o for o in plain if not o.failed and o.informative and o.check.value >= failed_check]
    return failed, passed


def _threshold(axis: str, failing: set[int], passing: set[int]) -> str:
    if min(failing) > max(passing):
        return f"where {axis} is above {max(passing)}"
    if max(failing) < min(passing):
        return f"where {axis} is below {min(passing)}"
    return ""


def _remainders(axis: str, failing: set[int], passing: set[int]) -> str:
    if len(passing) < FEWEST_SEEN:
        return ""
    for modulus in MODULI:
        remainders = sorted({size % modulus for size in failing})
        is_often = len(failing) >= FEWEST_SEEN * len(remainders)
        if is_often and all(size % modulus not in remainders for size in passing):
            if modulus == 2:
                return f"where {axis} is {'odd' if remainders == [1] else 'even'}"
            return f"where {axis} % {modulus} is {' or '.join(map(str, remainders))}"
    return ""
