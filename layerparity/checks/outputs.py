"""The outputs themselves."""

from collections.abc import Sequence
from dataclasses import replace

from layerparity.checks.padding import Framing
from parity_core.arrays import Arrays, Outputs
from parity_core.gaps import Gap, worst
from parity_core.judge import Judge
from parity_core.pair import Pair
from parity_core.rounding import Precision
from parity_core.side import Mode, Side


def output_gaps(
    pair: Pair,
    arrays: Arrays,
    outputs: Sequence[Outputs] = (),
    framing: Framing | None = None,
    earlier: Sequence[Arrays] = (),
) -> list[Gap]:
    """`outputs` are both sides', if they have run already. With `framing`, padding is left out."""
    expected, actual = outputs or [side.run(arrays, pair.mode(earlier)) for side in pair.sides]
    if framing is None:
        return pair.judge(earlier=earlier)(arrays, expected, actual)
    # Finding the real frames takes runs, which agreement in the padding too makes needless.
    gaps = replace(_without_runs(pair.precision), tolerance=pair.tolerance)(
        arrays, expected, actual
    )
    if all(gap.ok and (gap.informative or not gap.is_float) for gap in gaps):
        return gaps
    real_only = framing.real_only(arrays, expected)

    def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
        return real_only(side.run(given, mode))

    return pair.judge(view, earlier)(arrays, real_only(expected), real_only(actual))


def _without_runs(precision: Precision) -> Judge:
    """It measures no noise, so it allows the least."""
    return Judge(lambda *_: {}, lambda *_: {}, precision, retries=0)


def repeat_gaps(
    pair: Pair, arrays: Arrays, outputs: Sequence[Outputs], earlier: Sequence[Arrays]
) -> dict[Side, Gap]:
    """For each side that gives another answer the second time. It would pass that off as noise."""
    found = {}
    for side, before in zip(pair.sides, outputs, strict=True):
        judge = _without_runs(side.precision)
        gap = worst(judge(arrays, before, side.run(arrays, pair.mode(earlier))))
        if not gap.ok:
            problem = (
                f"two runs of the {pair.role_of(side)} on one input differ, by {gap.error:.3g}"
            )
            found[side] = Gap(gap.output, problem=problem)
    return found
