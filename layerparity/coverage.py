"""What a pass is worth: the sizes at which a fault could have shown, and how small a fault."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from layerparity.checks.outputs import resolutions
from layerparity.search.trials import Outcome, Trials
from parity_core.axes import Shape
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import HOLLOW_SHARE, Gap

_WAS_LOST = "was NaN, clipped or lost in rounding noise"


def covered_sizes(outcomes: Sequence[Outcome]) -> dict[str, tuple[int, int]]:
    """For each axis, the least and the greatest size among the cases that prove something."""
    sizes: dict[str, list[int]] = {}
    for outcome in outcomes:
        for axis, size in outcome.case.shape.items():
            if outcome.informative and axis != "sample":
                sizes.setdefault(axis, []).append(size)
    return {axis: (min(found), max(found)) for axis, found in sizes.items()}


def gaps_by_output(outcomes: Sequence[Outcome]) -> dict[str, list[Gap]]:
    found: dict[str, list[Gap]] = {}
    for gap in (gap for outcome in outcomes for gap in outcome.gaps):
        found.setdefault(gap.output, []).append(gap)
    return found


def lost_ranges(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Where an output was lost in every case, or in every case above some size."""
    by_output: dict[str, list[tuple[Shape, Gap]]] = {}
    for outcome in (each for each in outcomes if each.case.is_usual):
        for gap in outcome.of_outputs:
            by_output.setdefault(gap.output, []).append((outcome.case.shape, gap))
    for name, cases in by_output.items():
        lost = [shape for shape, gap in cases if _is_lost(gap)]
        seen = [shape for shape, gap in cases if not _is_lost(gap)]
        if not seen:
            yield f"{name} {_WAS_LOST} in every usual case"
            continue
        for axis, top in _limits(lost, seen):
            yield f"{name} {_WAS_LOST} wherever {axis} is above {top}"


def _limits(lost: Sequence[Shape], seen: Sequence[Shape]) -> Iterator[tuple[str, int]]:
    """Each axis along which a lost case lies beyond all that were seen, with the largest seen."""
    for axis in dict.fromkeys(axis for shape in lost for axis in shape if axis != "sample"):
        top = max(shape.get(axis, 0) for shape in seen)
        if any(shape.get(axis, 0) > top for shape in lost):
            yield axis, top


def _is_lost(gap: Gap) -> bool:
    """An output that hardly varies is no loss, as long as a change of its values would show."""
    is_coarse = gap.resolution is None or gap.resolution > HOLLOW_SHARE
    return gap.is_all_nan or (gap.is_below_noise and is_coarse)


def resolution_of_each(trials: Trials, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """For each output of floats, the relative change that would have failed.

    A passing case stops measuring noise as soon as it passes, but a fault would meet all of it. So
    the first case is measured in full. Larger cases count too, where they have shown more noise.
    """
    informative = [outcome for outcome in outcomes if outcome.informative]
    first = next((each for each in informative if each.case.is_usual), informative[0]).case
    found: dict[str, float] = {}
    with suppress(ModelError, Unsupported):
        found = resolutions(trials.pair, trials.set_up(first), trials.framing)
    for outcome in informative:
        case = outcome.case
        if case is first or (case.is_usual and case.size >= first.size and not case.silent):
            for gap in (*(g for g in outcome.of_outputs if g.informative), *outcome.of_compiling):
                if gap.resolution is not None:
                    found[gap.output] = max(found.get(gap.output, 0.0), gap.resolution)
    return found
