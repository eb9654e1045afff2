"""What a report says beside its verdict: how the two were compared, and what a pass left out."""

from collections.abc import Iterator

from layerparity.search.tokens import coverage_notes
from layerparity.search.trials import Outcome, Trials
from layerparity.views.text import listed
from parity_core.side import Side
from parity_core.space import Case, Space


def what_was_left_out(trials: Trials, outcomes: list[Outcome]) -> Iterator[str]:
    ran = [outcome for outcome in outcomes if outcome.gaps]
    if raised := sum(bool(outcome.errors) for outcome in outcomes):
        yield f"In {raised} of the cases both sides raised."
    if blank := sum(not outcome.informative for outcome in ran):
        yield f"In {blank} of the cases the output was NaN, empty, constant or lost in noise."
    if any(gap.needed_exact_kernels for outcome in ran for gap in outcome.gaps):
        yield (
            "Stock layers or operations of the port round more than the reference's. With those "
            "computed exactly, the two agree."
        )
    if any(outcome.of_compiling for outcome in ran):
        yield (
            "A compiled side draws other masks than its Python, so the two were compared by their "
            "averages. Check it in inference too, which resolves much more."
        )
    yield from _how_it_was_cut(trials, [each.case for each in ran if each.informative])
    yield from _where_it_was_padded(trials.space)
    yield from coverage_notes(trials.space, [outcome.case for outcome in ran])


def _how_it_was_cut(trials: Trials, cases: list[Case]) -> Iterator[str]:
    for side, chunking in trials.chunkings:
        runs = [trials.chunkings.sizes(side, case) for case in cases]
        low, high = min(map(min, runs)), max(map(max, runs))
        sizes = f"{low} to {high}" if low < high else low
        role, steps = trials.pair.role_of(side), max(map(len, runs))
        yield f"The {role} ran in up to {steps} chunks, of size {sizes}."
        if not chunking.allows_short_last:
            yield "Only inputs that end with a whole chunk were tried."


def _where_it_was_padded(space: Space) -> Iterator[str]:
    for side in dict.fromkeys(item.side for item in space.lengths):
        where = (
            "on the left, on the right and on both sides"
            if side == "both"
            else f"on the {side} only"
        )
        yield f"Batches were padded {where}."


def how_compared(trials: Trials) -> Iterator[str]:
    pair = trials.pair
    for name, kind in trials.unreadable.items():
        yield f"{name} is a {kind}, which cannot be read as tensors."
    if trials.spare:
        yield f"Only one side returns {listed(trials.spare)}, as is usual for an export."
    for name, order in pair.port.convention.output_orders.items():
        yield f"The port's {name} is compared with its axes in the order {order}."
    if pair.precision.is_coarse and pair.tolerance is None:
        yield f"The allowance is that of {pair.precision.name}, which a side uses."
    if trials.space.calibrated:
        ranges = " and ".join(
            f"{low:.3g} to {high:.3g}" for low, high in trials.space.calibrated.values()
        )
        yield f"Drawn inputs stayed in the calibrated range, {ranges}."
    if trials.framing and not trials.framing.runs_alone:
        yield "Items could not be run alone, so padding leaks went unchecked."
    if pair.hooks:
        yield "Both sides ran in training mode, with each dropout made repeatable."
    for side in pair.sides:
        yield from _how_it_ran(trials, side)
    if trials.statistics and trials.statistics.needed_biased_variance:
        yield (
            "The running variances agree only up to n / (n - 1): one framework stores the unbiased "
            "estimate, and the other the biased one."
        )


def _how_it_ran(trials: Trials, side: Side) -> Iterator[str]:
    role = trials.pair.role_of(side)
    yield from side.notes
    if others := ", ".join(map(repr, side.signatures[1:])):
        yield (
            f"Of the {role}'s signatures, {side.signatures[0]!r} was checked and not {others}. "
            "Choose another with signature=..."
        )
    for index, (low, high) in side.calibrated.items():
        item = trials.space.inputs[index] if trials.space.drawn else None
        if bounds := getattr(item, "bounds", None):
            yield (
                f"Input {index} ran from {bounds[0]:.3g} to {bounds[1]:.3g}. The {role} is "
                f"calibrated for {low:.3g} to {high:.3g}, and clips what lies outside."
            )
