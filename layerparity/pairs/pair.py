"""Running one case through both sides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from layerparity.gradients import judge_off_kinks
from layerparity.inputs import Input
from layerparity.pairs.arranged import ArrangedSide, Order
from layerparity.pairs.learning import BIASED, Learning, in_either_convention
from layerparity.pairs.padded import Framing
from layerparity.pairs.space import Case, Space
from layerparity.pairs.training_mode import dropout_notes, dropout_off
from layerparity.pairs.tuning import TracedRecurrence
from weight_transfer.running.inventory import WrongBackend
from weight_transfer.running.noise_rule import Gap, Judge, differences, is_telling, worst
from weight_transfer.running.pair_judge import judge_for
from weight_transfer.running.side import Arrays, Outputs

# The step of a run that produced its gaps. Each runs only if those before it passed.
Step = Literal["raising", "repeating", "outputs", "padding", "statistics", "gradients"]
# From torch's batch and instance norm. Keras returns the offset there, which compares nothing.
ONE_VALUE = "Expected more than 1 "


@dataclass(frozen=True)
class Options:
    tolerance: float | None = None
    gradients: bool = False
    training: bool = False
    output_axes: Order | None = None


@dataclass(frozen=True)
class Outcome:
    case: Case
    step: Step
    gaps: list[Gap]
    telling: bool = False
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def gap(self) -> Gap:
        return worst(self.gaps)

    @property
    def failed(self) -> bool:
        return not self.gap.ok


class Pair:
    def __init__(self, reference: Any, port: Any, inputs: Sequence[Any], options: Options) -> None:
        self.options = options
        self.space = Space(inputs, np.dtype(np.float32))
        orders = {i: item.order_in_port for i, item in enumerate(inputs) if isinstance(item, Input)}
        mode = options.training or None
        keywords = [self.space.keywords(i) if self.space.is_drawn else () for i in (0, 1)]
        self.reference = ArrangedSide("reference", reference, keywords[0], mode, {})
        self.port = ArrangedSide("port", port, keywords[1], mode, orders)
        self.sides = (self.reference, self.port)
        # Inputs are drawn in the coarser type, so that both sides get exactly the same numbers.
        self.space.dtype = min((side.dtype for side in self.sides), key=lambda d: d.itemsize)
        self.notes = list(dropout_notes(*self.sides) if options.training else ())
        self.framing: Framing | None = None
        self.learning: Learning | None = None
        self._recurrence = TracedRecurrence(())
        self._settled = self._has_failed = False

    @contextmanager
    def left_as_found(self) -> Iterator[None]:
        try:
            with dropout_off(*self.sides) if self.options.training else nullcontext():
                yield
        finally:
            for side in self.sides:
                side.inventory.restore(weights_too=True)

    def judge(self, view: Any = lambda side: side) -> Judge:
        judge = judge_for(*self.sides, view, self.options.tolerance)
        # Once one failure has survived every look, the rest only map out where it shows.
        return replace(judge, looks=1) if self._has_failed else judge

    def run(self, case: Case) -> Outcome:
        with self._recurrence.in_use():
            return self._run(case)

    def _run(self, case: Case) -> Outcome:
        arrays = self.space.arrays(case)
        outputs, errors = {}, {}
        for side in self.sides:
            try:
                outputs[side.role] = side(arrays)
            except WrongBackend:
                raise
            except Exception as error:
                errors[side.role] = summary_of(error)
        if self.options.training and any(ONE_VALUE in error for error in errors.values()):
            self.notes.append("Cases that give a norm one value were skipped: torch refuses them.")
            return Outcome(case, "outputs", [])
        if errors:
            raised = [
                Gap(f"the {role} raised", problem=f"{error}; the other side returns")
                for role, error in errors.items()
            ]
            return Outcome(case, "raising", raised if outputs else [], errors=errors)
        if not self._settled:
            if unrepeatable := self._repeat_gaps(arrays, outputs):
                return Outcome(case, "repeating", unrepeatable)
            self._settle(arrays, outputs)
            outputs["port"] = self.port(arrays)

        gaps = self.output_gaps(arrays, outputs["reference"], outputs["port"])
        outcome = Outcome(case, "outputs", gaps, is_telling(gaps))
        for step, more in self._later_steps(arrays, outputs) if not outcome.failed else ():
            outcome = replace(outcome, step=step, gaps=outcome.gaps + more)
            if outcome.failed:
                break
        self._has_failed |= outcome.failed
        return outcome

    def output_gaps(self, arrays: Arrays, expected: Outputs, actual: Outputs) -> list[Gap]:
        if self.framing is None:
            return self.judge().weigh(arrays, expected, actual)
        real = partial(self.framing.real_only, arrays, expected=expected)
        judge = self.judge(lambda side: lambda given: real(side(given)))
        return judge.weigh(arrays, real(expected), real(actual))

    def responds(self, outcome: Outcome) -> bool:
        """Whether the output depends on the input. A dead model still returns its last bias."""
        arrays = self.space.arrays(outcome.case)
        before, after = self.reference(arrays), self.reference(self.space.redrawn(arrays))
        return any(
            before[g.output].shape != after[g.output].shape
            or differences(before[g.output], after[g.output]).max() > g.allowance
            for g in outcome.gaps
            if g.telling and g.output in before
            if g.is_float or not any(other.is_float for other in outcome.gaps)
        )

    def _repeat_gaps(self, arrays: Arrays, outputs: dict[str, Outputs]) -> list[Gap]:
        """A random side would pass its own randomness off as rounding noise."""
        gaps = []
        for side in self.sides:
            rigid = Judge(side, side, dtypes=(side.dtype,))
            gap = worst(rigid.gaps(outputs[side.role], side(arrays), {}))
            if not gap.ok:
                problem = f"two runs of the {side.role} on one input differ, by {gap.error:.3g}"
                gaps.append(Gap(gap.output, problem=problem))
        return gaps

    def _settle(self, arrays: Arrays, outputs: dict[str, Outputs]) -> None:
        """What can be learned only once both sides have run."""
        self._settled, options = True, self.options
        layers = {id(layer): layer for side in self.sides for layer in side.inventory.layers}
        self._recurrence = TracedRecurrence(layers.values())
        self.port.settle_output_orders(outputs["reference"], outputs["port"], options.output_axes)
        for name, order in self.port.output_orders.items():
            self.notes.append(f"The port's {name} is compared with its axes in the order {order}.")
        if options.tolerance is None and self.judge().noise(arrays) is None:
            self.notes.append(
                "Neither side could be switched to float64, so noise was estimated by nudging "
                "inputs and weights by one ulp."
            )
        types = {y.dtype.name for ys in outputs.values() for y in ys.values()}
        if halves := sorted((types | {s.dtype.name for s in self.sides}) & {"float16", "bfloat16"}):
            self.notes.append(f"The allowance is that of {halves[0]}, which a side uses.")
        if self.space.lengths:
            self.framing = Framing(self.space, self.reference, arrays)
            if not self.framing.batch_axes:
                self.notes.append("Items could not be run alone, so padding leaks went unchecked.")
        if options.training:
            self.notes.append("Both sides ran in training mode, with dropout off.")
        if options.gradients or options.training:
            self.learning = Learning(*self.sides, arrays)

    def _later_steps(
        self, arrays: Arrays, outputs: dict[str, Outputs]
    ) -> Iterator[tuple[Step, list[Gap]]]:
        expected = outputs["reference"]
        for side in self.sides if self.framing else ():
            assert self.framing is not None
            yield "padding", self.framing.count_gaps(side, arrays, outputs[side.role])
            if not self.options.training:  # There, batch norm mixes the items by design.
                yield (
                    "padding",
                    self.framing.leak_gaps(side, self.judge(), arrays, outputs[side.role]),
                )
        if self.learning and self.options.training:
            gaps = in_either_convention(self.judge(self.learning.statistics)(arrays))
            if any(gap.output.endswith(BIASED) for gap in gaps):
                self.notes.append(
                    "The running variances agree only up to n / (n - 1): one framework stores the "
                    "unbiased estimate, and the other the biased one."
                )
            yield "statistics", gaps
        if self.learning and self.options.gradients:
            if numpy_sides := [side.role for side in self.sides if side.takes == "numpy"]:
                raise ValueError(
                    f"the {numpy_sides[0]} works on NumPy arrays, so it has no gradients; pass the "
                    "module, or a function from tensors to tensors"
                )
            counted = {name: np.ones(y.shape, np.float32) for name, y in expected.items()}
            if self.framing:
                counted = self.framing.real_only(arrays, counted, dict(counted))
            judge = self.judge(partial(self.learning.gradients, counted))
            yield "gradients", judge_off_kinks(judge, arrays)


def summary_of(error: BaseException) -> str:
    """One line. Keras puts the real message in the middle of its own, in terminal bold."""
    text = re.sub(r"\x1b\[\d+m|Exception encountered when calling .*", "", str(error))
    text = re.split(r"\n(?:Call a|A)rguments received by", text)[0]
    return f"{type(error).__name__}: {' '.join(text.split())[:240]}"
