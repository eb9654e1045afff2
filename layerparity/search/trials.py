"""Running one case through both sides and all the checks.

Both sides run once, and their outputs are compared. If those agree, the later checks run in the
order of `Check`, each where it applies, until one fails. The costly ones run only on the cases that
are planned as thorough.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from layerparity.checks.compiled import compiled_gaps
from layerparity.checks.decisions import Decisions, decisions_in
from layerparity.checks.dropout import FixedDropout, fixed_dropout
from layerparity.checks.gradients import GradientCheck
from layerparity.checks.masks import Unmatched, unmatched_mask
from layerparity.checks.outputs import output_gaps, repeat_gaps
from layerparity.checks.padding import Framing
from layerparity.checks.statistics import StatisticsCheck
from layerparity.search.chunkings import Chunkings
from parity_core.arrays import Arrays, Outputs, same_bits
from parity_core.errors import ModelError, TooFewValues, Unsupported
from parity_core.gaps import Gap, is_informative, worst
from parity_core.pair import Pair
from parity_core.side import Order, Side
from parity_core.space import Case, Space

log = logging.getLogger(__name__)


class NoGradients(ValueError):
    """Its cause is the model's error."""


class Check(Enum):
    """In the order in which they run. Each runs only if those before it passed."""

    REPEATING = auto()
    OUTPUTS = auto()
    RAISING = auto()
    COMPILING = auto()
    MASKS = auto()
    PADDING = auto()
    STATISTICS = auto()
    GRADIENTS = auto()


@dataclass(frozen=True)
class Options:
    gradients: bool = False
    training: bool = False
    output_axes: Order | None = None
    # Whether large gradients are compared at evenly spread places only.
    samples_gradients: bool = False
    # Whether a pass lists the layers that hardly reach the output.
    finds_hidden_layers: bool = True
    # The case on which the shapes of masks are compared, if the first is too small to show them.
    masks_on: Case | None = None


@dataclass(frozen=True)
class Outcome:
    """`check` is the last that ran. A case with no gaps and no errors was skipped."""

    case: Case
    check: Check = Check.OUTPUTS
    gaps: list[Gap] = field(default_factory=list)
    informative: bool = False
    errors: dict[Side, str] = field(default_factory=dict)
    unrepeatable: Sequence[Side] = ()
    notes: Sequence[str] = ()
    # Those of `gaps` that are of the outputs, and of a compiled side against its Python.
    of_outputs: Sequence[Gap] = ()
    of_compiling: Sequence[Gap] = ()
    decisions: Decisions | None = None

    @property
    def gap(self) -> Gap:
        return worst(self.gaps)

    @property
    def failed(self) -> bool:
        return not self.gap.ok


class Trials:
    """The first case that both sides can run settles how they are compared. Beyond that, an
    outcome depends on its own case alone."""

    def __init__(self, pair: Pair, space: Space, options: Options) -> None:
        self.pair, self.space, self.options = pair, space, options
        self.chunkings = Chunkings(pair.sides, space)
        self.settled_on: Case | None = None
        self.unreadable: dict[str, str] = {}
        # The outputs that only one side has, where that is no fault.
        self.spare: list[str] = []
        self.framing: Framing | None = None
        self.gradients: GradientCheck | None = None
        self.unmatched_mask: Unmatched | None = None
        self.statistics: StatisticsCheck | None = None

    def run(self, case: Case) -> Outcome:
        try:
            return self._run(case)
        except TooFewValues:
            log.info("Skipped the sizes %s, which give a norm one value", case.shape)
            note = "Cases that give a norm one value were skipped: torch refuses them."
            return Outcome(case, notes=[note])
        except Unsupported:  # A recording has only its own cases.
            return Outcome(case)

    def set_up(self, case: Case) -> Arrays:
        """Its arrays. From now on, a stream is cut into this case's chunks."""
        self.chunkings.use(case)
        return self.space.arrays(case)

    def unpadded_if_it_still_fails(self, failure: Outcome) -> Outcome:
        """Padding may differ with no fault, and would mislead a diagnosis."""
        if not self.space.lengths or failure.case.sample is not None:
            return failure
        unpadded = self.run(replace(failure.case, is_padded=False))
        return unpadded if unpadded.failed else failure

    def _run(self, case: Case) -> Outcome:
        pair, arrays = self.pair, self.set_up(case)
        earlier = self.space.earlier_calls(case)
        outputs, errors = [], {}
        for side in pair.sides:
            try:
                outputs.append(side.run(arrays, pair.mode(earlier)))
            except ModelError as error:
                if isinstance(error, TooFewValues) and self.options.training:
                    raise
                errors[side] = str(error)
        if errors:
            return self._raised(case, arrays, errors)
        is_first = self.settled_on is None
        if is_first:
            self.settled_on = case
            outputs = self._settle(arrays, outputs)
        gaps = output_gaps(pair, arrays, outputs, self.framing, earlier)
        outcome = Outcome(case, Check.OUTPUTS, gaps, is_informative(gaps), of_outputs=gaps)
        outcome = replace(outcome, decisions=self._decisions(case, arrays, outputs))
        is_doubtful = is_first or any(gap.is_below_noise for gap in gaps)
        if is_doubtful and (varying := repeat_gaps(pair, arrays, outputs, earlier)):
            return Outcome(case, Check.REPEATING, [*varying.values()], unrepeatable=[*varying])
        if outcome.failed:
            return outcome
        for check, more in self._later_checks(case, arrays, outputs):
            outcome = replace(outcome, check=check, gaps=outcome.gaps + more)
            if check is Check.COMPILING:
                outcome = replace(outcome, of_compiling=[*outcome.of_compiling, *more])
            if outcome.failed:
                return outcome
        return replace(outcome, notes=list(self._shared_defects(case, arrays, outputs[0])))

    def _decisions(self, case: Case, arrays: Arrays, outputs: list[Outputs]) -> Decisions | None:
        """Only on inputs like real ones."""
        if not self.pair.precision.is_coarse or not case.is_usual or case.silent or case.tokens:
            return None
        real = self.framing.real(arrays, outputs[0], strictly=True) if self.framing else {}
        return decisions_in(outputs[0], outputs[1], real)

    def _raised(self, case: Case, arrays: Arrays, errors: dict[Side, str]) -> Outcome:
        if self.space.lengths and self.pair.reference in errors and case.sample is None:
            # A model may count on its longest item filling the batch, which a lone one need not.
            full = self.space.arrays(replace(case, is_padded=False))
            if self.space.batch_size(arrays) == 1 and not all(map(same_bits, arrays, full)):
                log.info("The reference raised on one padded item, so it is run unpadded")
                return self._run(replace(case, is_padded=False))
        if len(errors) == len(self.pair.sides):
            log.info("Excused, since both sides raise at the sizes %s", case.shape)
            return Outcome(case, Check.RAISING, errors=errors)
        gaps = [
            Gap(f"the {self.pair.role_of(side)} raised", problem=f"{error}; the other side returns")
            for side, error in errors.items()
        ]
        return Outcome(case, Check.RAISING, gaps, errors=errors)

    def _settle(self, arrays: Arrays, outputs: list[Outputs]) -> list[Outputs]:
        """What can be learned only once both sides have run. It gives their outputs under that."""
        pair = self.pair
        self.unreadable = pair.skip_unreadable()
        if self.options.training:
            pair.hooks = fixed_dropout(pair.sides, arrays, bool(self.space.lengths))
        if pair.settle_output_names(outputs[0], outputs[1]) or self.unreadable or pair.hooks:
            outputs = [side.run(arrays, pair.mode()) for side in pair.sides]
        self.spare = pair.leave_out_spare_outputs(outputs[0], outputs[1])
        outputs = [{n: y for n, y in each.items() if n not in self.spare} for each in outputs]
        pair.settle_output_orders(outputs[0], outputs[1], self.options.output_axes)
        if orders := pair.port.convention.output_orders:
            log.info("The port's outputs are taken to have their axes in the orders %s", orders)
            outputs[1] = pair.port.run(arrays, pair.mode())
        if self.space.lengths:
            self.framing = Framing(pair, self.space, arrays)
        return outputs

    def _later_checks(
        self, case: Case, arrays: Arrays, outputs: list[Outputs]
    ) -> Iterator[tuple[Check, list[Gap]]]:
        if self.pair.hooks:
            yield from self._with_dropout_held(case, arrays)
        if any(item.isolated for item in self.space.lengths) and not case.earlier:
            yield from self._each_against_itself(arrays, outputs)
        if case.is_thorough and self.options.training:
            self.statistics = self.statistics or StatisticsCheck(self.pair, self._first(arrays))
            yield Check.STATISTICS, self.statistics.gaps(arrays)
        if case.is_thorough and self.options.gradients:
            yield Check.GRADIENTS, self._gradient_gaps(arrays, outputs[0])

    def _with_dropout_held(self, case: Case, arrays: Arrays) -> Iterator[tuple[Check, list[Gap]]]:
        """What holding dropout fixed hides: the compiled code, and the shapes of the masks."""
        is_thorough = case.is_thorough and case.is_usual
        for side in self.pair.sides:
            if side.has_stand_in:
                yield Check.COMPILING, compiled_gaps(self.pair, side, arrays, is_thorough)
        hooks = (hook for hook in self.pair.hooks if isinstance(hook, FixedDropout))
        is_due = case is (self.options.masks_on or self.settled_on)
        if is_due and any(hook.has_wide_masks for hook in hooks):
            unpadded = self.space.arrays(replace(case, is_padded=False))
            self.unmatched_mask = unmatched_mask(self.pair, unpadded)
            yield Check.MASKS, [self.unmatched_mask.gap] if self.unmatched_mask else []

    def _each_against_itself(
        self, arrays: Arrays, outputs: list[Outputs]
    ) -> Iterator[tuple[Check, list[Gap]]]:
        assert self.framing is not None
        for side, own in zip(self.pair.sides, outputs, strict=True):
            yield Check.PADDING, self.framing.count_gaps(side, arrays, own)
            if not self.options.training:  # In training, batch norm mixes the items by design.
                yield Check.PADDING, self.framing.leak_gaps(side, arrays)

    def _gradient_gaps(self, arrays: Arrays, expected: Outputs) -> list[Gap]:
        try:
            self.gradients = self.gradients or GradientCheck(
                self.pair, self._first(arrays), self.options.samples_gradients
            )
            real = self.framing.real(arrays, expected, strictly=True) if self.framing else {}
            return self.gradients.gaps(arrays, real)
        except ModelError as error:
            raise NoGradients(f"a side cannot take gradients ({error}); leave them out") from error

    def _shared_defects(self, case: Case, arrays: Arrays, outputs: Outputs) -> Iterator[str]:
        """The two sides agree here, so whatever is wrong with the reference is wrong with both."""
        if self.framing is None or any(item.isolated for item in self.space.lengths):
            return
        is_small = case.size <= Case(self.space.roomy_shape()).size
        if is_small and self.framing.count_gaps(self.pair.reference, arrays, outputs):
            yield "Both sides return lengths that are not always the number of real frames."
        is_due = case.is_thorough and not self.options.training
        if is_due and not worst(self.framing.leak_gaps(self.pair.reference, arrays)).ok:
            yield (
                "Both sides let padding in: an item in a padded batch differs from itself alone. "
                "Lengths(isolated=True) makes that a failure."
            )

    def _first(self, arrays: Arrays) -> Arrays:
        """Those on which the weights are paired, unless that case was spared the costly checks."""
        assert self.settled_on is not None
        return self.space.arrays(self.settled_on) if self.settled_on.is_thorough else arrays
