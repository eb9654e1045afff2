"""Two sides, and the judge for any view of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Arrays, Outputs, differences
from parity_core.judge import Judge, Runner
from parity_core.operations import Hook
from parity_core.rounding import Precision, coarsest
from parity_core.side import Mode, Order, Side

ROLES = ("reference", "port")
# What of a side is compared: its outputs, its gradients, or the like.
View = Callable[[Side, Arrays, Mode], Outputs]


def outputs_of(side: Side, arrays: Arrays, mode: Mode) -> Outputs:
    return side.run(arrays, mode)


@dataclass
class Pair:
    """`hooks` are in force in every run of either side. See `Judge` for the other settings."""

    reference: Side
    port: Side
    tolerance: float | None = None
    exact_inputs: bool = False
    least_noise: float = 0.0
    hooks: Sequence[Hook] = ()

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.reference, self.port

    @property
    def precision(self) -> Precision:
        return coarsest(self.reference.precision, self.port.precision)

    def role_of(self, side: Side) -> str:
        return ROLES[side is not self.reference]

    def mode(self, earlier: Sequence[Arrays] = ()) -> Mode:
        return Mode(earlier=earlier, hooks=self.hooks)

    def judge(
        self, view: View = outputs_of, earlier: Sequence[Arrays] = (), **changes: Any
    ) -> Judge:
        def runner(side: Side) -> Runner:
            return lambda arrays, rounding: view(side, arrays, Mode(rounding, earlier, self.hooks))

        judge = Judge(
            runner(self.reference),
            runner(self.port),
            self.sides,
            self.tolerance,
            exact_inputs=self.exact_inputs,
            least_noise=self.least_noise,
            clips=self._clips,
            known_noise=partial(self.reference.known_noise, earlier=earlier),
        )
        return replace(judge, **changes)

    def _clips(self, arrays: Arrays) -> bool:
        return any(side.clips(arrays) for side in self.sides)

    def skip_unreadable(self) -> dict[str, str]:
        """Leave out on both sides what one cannot show as tensors. It gives their types by name."""
        unreadable = self.port.unreadable | self.reference.unreadable
        for side in self.sides:
            side.convention.skipped |= unreadable.keys()
        return {nesting.name_of(path): kind for path, kind in unreadable.items()}

    def settle_output_names(self, expected: Outputs, actual: Outputs) -> bool:
        """Whether any may have changed."""
        return self.port.name_outputs(actual, expected) or self.reference.name_outputs(
            expected, actual
        )

    def leave_out_spare_outputs(self, expected: Outputs, actual: Outputs) -> list[str]:
        """Those that only one side has, if a side's outputs are optional. It gives their names."""
        if not any(side.has_optional_outputs for side in self.sides):
            return []
        spare = expected.keys() ^ actual.keys() if expected.keys() & actual.keys() else set()
        for side in self.sides:
            side.convention.spare |= spare
        return [name for name in (*expected, *actual) if name in spare]

    def settle_output_orders(self, expected: Outputs, actual: Outputs, given: Order | None) -> None:
        """Once for all cases: each of the port's outputs is ordered as its inputs, or as it is."""
        convention = self.port.convention
        undoing = [tuple(map(int, np.argsort(o))) for o in convention.input_orders.values()]
        for name in expected.keys() & actual.keys():
            ours, theirs = actual[name], expected[name]
            orders = [given] if given else [*undoing, tuple(range(ours.ndim))]
            misfits = {o: _misfit(ours.transpose(o), theirs) for o in orders if len(o) == ours.ndim}
            if misfits and (best := min(misfits, key=misfits.__getitem__)) != tuple(sorted(best)):
                convention.output_orders[name] = best


def _misfit(a: Any, b: Any) -> tuple[int, float]:
    if a.shape != b.shape:
        return 1 + sum(m != n for m, n in zip(a.shape, b.shape, strict=False)), 0.0
    apart = differences(a, b)
    return 0, float(apart[np.isfinite(apart)].sum())
