"""The outputs themselves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from layerparity.checks.padding import Framing
from parity_core.arrays import Arrays, Outputs
from parity_core.gaps import Gap, worst
from parity_core.pair import Pair, View, outputs_of
from parity_core.side import Side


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
    gaps = pair.judge(known_noise=lambda arrays: {}).at_least_noise(arrays, expected, actual)
    if all(gap.ok and (gap.informative or not gap.is_float) for gap in gaps):
        return gaps
    real_only = framing.real_only(arrays, expected)
    return pair.judge(_through(real_only), earlier)(arrays, real_only(expected), real_only(actual))


def resolutions(pair: Pair, arrays: Arrays, framing: Framing | None) -> dict[str, float]:
    """For each output of floats, the share by which it would have to change in order to fail."""
    view: View = outputs_of
    if framing:
        view = _through(framing.real_only(arrays, pair.reference.run(arrays, pair.mode())))
    gaps = pair.judge(view).at_full_noise(arrays)
    return {gap.output: gap.resolution for gap in gaps if gap.resolution is not None}


def _through(real_only: Callable[[Outputs], Outputs]) -> View:
    return lambda side, arrays, mode: real_only(side.run(arrays, mode))


def repeat_gaps(
    pair: Pair, arrays: Arrays, outputs: Sequence[Outputs], earlier: Sequence[Arrays]
) -> dict[Side, Gap]:
    """For each side that gives another answer the second time. It would pass that off as noise."""
    found = {}
    for side, before in zip(pair.sides, outputs, strict=True):
        again = side.run(arrays, replace(pair.mode(earlier), is_fresh=True))
        gap = worst(Pair(side, side).judge().at_least_noise(arrays, before, again))
        if not gap.ok:
            problem = (
                f"two runs of the {pair.role_of(side)} on one input differ, by {gap.error:.3g}"
            )
            found[side] = Gap(gap.output, problem=problem)
    return found
