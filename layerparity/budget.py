"""Spending time on more cases, once the planned ones have passed.

The further cases always come in one order, and the clock only says where to stop. So a run is
repeated on any machine by their number.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from layerparity.report import Report
from layerparity.search.planning import further_cases
from layerparity.search.trials import Outcome, Trials
from layerparity.views.progress import case_progress
from layerparity.views.text import counted
from parity_core.space import Space


class Budget:
    """Its clock starts when it is made. At least `more_cases` run, whatever that says."""

    def __init__(self, seconds: float, more_cases: int) -> None:
        self._is_asked_for = bool(seconds or more_cases)
        self._deadline, self._least = time.monotonic() + seconds, more_cases
        self._count = 0

    def spent(self, trials: Trials, planned: Sequence[Outcome], seed: int) -> list[Outcome]:
        """The outcomes of the further cases, up to the first that fails."""
        space = trials.space
        has_passed = trials.settled_on and not any(each.failed for each in planned)
        if not (self._is_asked_for and has_passed and _can_draw(space)):
            return []
        tried = [each.case.shape for each in planned if each.case.is_usual]
        cases = trials.chunkings.more(further_cases(space, tried, seed))
        outcomes: list[Outcome] = []
        with case_progress(len(planned) + self._least) as show:
            while len(outcomes) < self._least or time.monotonic() < self._deadline:
                outcomes.append(trials.run(next(cases)))
                show(len(planned) + len(outcomes))
                if outcomes[-1].failed:
                    break
        self._count = len(outcomes)
        return outcomes

    def told_in(self, report: Report, space: Space, outcomes: Sequence[Outcome]) -> Report:
        if not self._is_asked_for:
            return report
        notes = list(self._notes(space, outcomes)) if report.ok else []
        repeat = report.repeat
        if report.ok and self._count:
            repeat = f"the same call with more_cases={self._count} in place of seconds"
        return replace(report, more_cases=self._count, repeat=repeat, notes=[*report.notes, *notes])

    def _notes(self, space: Space, outcomes: Sequence[Outcome]) -> Iterator[str]:
        if not _can_draw(space):
            yield "There are no other cases than the stored or given ones, so no more were tried."
            return
        shapes = [each.case.shape for each in outcomes if each.informative]
        covered = [
            _covered(name, low, high, {shape.get(name, -1) for shape in shapes})
            for name, (low, high) in space.ranges.items()
            if low < high
        ]
        ran = f"After the planned cases, {counted(self._count, 'more case')} ran."
        yield f"{ran} In all, they cover {', and '.join(covered)}." if covered else ran


def _can_draw(space: Space) -> bool:
    return bool(space.drawn) and not space.is_recorded


def _covered(name: str, low: int, high: int, tried: set[int]) -> str:
    within = sorted(size for size in tried if low <= size <= high)
    if len(within) == high - low + 1:
        return f"every {name} from {low} to {high}"
    words = f"{len(within):,} of the {high - low + 1:,} sizes of {name}"
    in_a_row = sum(size == low + index for index, size in enumerate(within))
    return f"{words}, with every one up to {low + in_a_row - 1}" if in_a_row > 1 else words
