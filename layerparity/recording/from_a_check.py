"""A recording of bounded size, from the runs that a passing check has made of its reference.

The port is at hand here, so noise is measured only until that port passes with room to spare. Large
outputs are thinned until all cases fit. Cases that still do not fit are left out, the last first.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from layerparity.recording.making import COMFORTABLE, Contents, Maker
from layerparity.search.planning import small_cases
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Arrays, Outputs
from parity_core.judge import Judge
from parity_core.noise import Noise
from parity_core.space import Case

# The share of a recording's room that outputs may take. The rest is for inputs and inner values.
SHARE_OF_OUTPUTS = 2 / 3
# With fewer values of an output than this, its typical size would be a guess.
FEWEST_VALUES = 1024
_BYTES_OF_A_FLOAT = 4


class MakerAfterACheck(Maker):
    """`room` is in bytes. `is_lean` is for a model whose every run counts."""

    def __init__(self, trials: Trials, contents: Contents, room: int, is_lean: bool) -> None:
        super().__init__(trials.pair.reference, trials.space, contents, trials.pair.hooks)
        self.framing, self._has_run, self._is_telling = trials.framing, True, True
        self._port, self._is_lean = trials.pair.port, is_lean
        # A large model's would never fit, and nothing looks for a fault's layer in training.
        self._keeps_insides = not (is_lean or trials.options.training)
        self._room, self._limit = room, contents.size + room
        self._passes = True
        # Whether results can jump, as at a tie, which another processor may break the other way.
        self._may_jump: bool | None = None
        # How many of the cases that were asked for did not fit.
        self.left_out = 0

    def add_all(self, outcomes: Sequence[Outcome], optional: Sequence[Outcome] = ()) -> None:
        """The `optional` ones only while the recording is small, as for `record`."""
        sizes = [gap.size for outcome in outcomes for gap in outcome.of_outputs]
        self.most_values = _most_values(sizes, SHARE_OF_OUTPUTS * self._room / _BYTES_OF_A_FLOAT)
        for outcome in outcomes:
            self.left_out += not self._add_if_it_fits(outcome.case, _stands_alone(outcome))
        if self._keeps_insides:
            self._add_insides(outcomes[0].case)
        for outcome in optional:
            if self.contents.size < COMFORTABLE:
                self._add_if_it_fits(outcome.case, _stands_alone(outcome))

    def _add_insides(self, first: Case) -> None:
        cases = list(small_cases(self.space, first.seed)) if self.space.drawn else [first]
        for index, case in enumerate(cases):
            if not (self._add_if_it_fits(case, False) and case.key in self.entries):
                return
            if not self.add_inside(case, COMFORTABLE if index else self._limit):
                return

    def _add_if_it_fits(self, case: Case, is_known_to_pass: bool) -> bool:
        """A case that passed only on a second try, a small step away, would fail in a recording.
        So it is dropped too, unless it is the first."""
        contents, entries = replace(self.contents, arrays=dict(self.contents.arrays)), self.entries
        self.entries, self._passes = dict(entries), True
        self.add(case)
        fits = self.contents.size <= self._limit
        if entries and not (fits and (self._passes or is_known_to_pass)):
            self.contents.arrays, self.contents.size = contents.arrays, contents.size
            self.entries = entries
        return fits or not entries

    def _measured(
        self,
        judge: Judge,
        arrays: Arrays,
        earlier: Sequence[Arrays],
        expected: Outputs,
        real_only: Callable[[Outputs], Outputs],
    ) -> dict[str, Noise]:
        if self._may_jump is None:
            self._may_jump = not self._is_lean and judge.may_jump(arrays, expected)
        actual = real_only(self._port.run(arrays, self.pair.mode(earlier)))
        noises, self._passes = judge.enough_noise(arrays, expected, actual, self._may_jump)
        return noises


def _stands_alone(outcome: Outcome) -> bool:
    """Whether it passed by a means that a check against the recording has too."""
    return any(gap.needed_exact_kernels for gap in outcome.of_outputs)


def _most_values(sizes: Sequence[int], room: float) -> int | None:
    """Of any one output, so that all fit."""
    if sum(sizes) <= room:
        return None
    most = max(sizes)
    while most > FEWEST_VALUES and sum(min(size, most) for size in sizes) > room:
        most = max(most * 3 // 4, FEWEST_VALUES)
    return most
