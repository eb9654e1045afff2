"""A compiled side that draws at random, held against its own Python.

To hold dropout fixed, a check runs the Python of a `tf.function` or a `torch.compile`. That may
stand for the compiled code only if the two are shown to agree. They run in pairs, each pair from
one state of the random generators. Often both then draw the same masks, and one pair settles it.

Where the compiler has generators of its own, only the averages can agree. If the two are alike,
the difference within a pair is as likely to be positive as negative. That is tested for each
element of an output, for its size along the expected output, and for its distance from that.
"""

from collections.abc import Iterator

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs, is_float, sample_of, typical_size
from parity_core.gaps import Gap, worst
from parity_core.noise import MARGIN
from parity_core.pair import Pair
from parity_core.rounding import Rounding
from parity_core.side import Mode, Side

PAIRS = 48
# By Hoeffding's inequality, signs that are left to chance pass this with odds of 1 in 30 million.
DEVIATIONS = 6


def compiled_gaps(pair: Pair, side: Side, arrays: Arrays, is_thorough: bool) -> list[Gap]:
    """Averages take many runs, so they are compared only if `is_thorough`."""
    label = f"of the {pair.role_of(side)}, compiled against its Python"
    runs = _paired_runs(side, arrays)
    python, compiled = first = next(runs)
    gaps = Pair(side, side).judge().at_least_noise(arrays, python, compiled)
    if any(gap.problem for gap in gaps):
        return [Gap(f"{gap.output} {label}", problem=gap.problem) for gap in gaps if gap.problem]
    if worst(gaps).ok or not is_thorough:
        return []
    pairs = [first, *(next(runs) for _ in range(PAIRS - 1))]
    expected = side.run(arrays, pair.mode())
    return [
        _gap_of_averages(f"{name} {label}", y, [(a[name], b[name]) for a, b in pairs], side)
        for name, y in expected.items()
        if is_float(y) and y.size and all(run[name].shape == y.shape for p in pairs for run in p)
    ]


def _paired_runs(side: Side, arrays: Arrays) -> Iterator[tuple[Outputs, Outputs]]:
    while True:
        yield side.run(arrays, Mode(Rounding(), rewinds_generators=True)), side.run(arrays)


def _gap_of_averages(
    name: str, expected: Array, pairs: list[tuple[Array, Array]], side: Side
) -> Gap:
    direction = _numbers(expected)
    size = float(np.linalg.norm(direction)) or 1.0

    def measures(output: Array) -> Array:
        """In units of one element: along `expected`, away from it, and each element."""
        values = _numbers(output)
        summary = values @ direction / size, np.linalg.norm(values - direction)
        return np.r_[np.divide(summary, np.sqrt(values.size)), values]

    python, compiled = (
        np.stack([measures(run) for run in runs]) for runs in zip(*pairs, strict=True)
    )
    apart = compiled - python
    errors = np.abs(apart.mean(0))
    rounding = MARGIN * side.precision.floor * typical_size(expected)
    by_chance = DEVIATIONS * np.sqrt((apart**2).sum(0)) / PAIRS
    allowances = np.maximum(by_chance, rounding)
    place = int(np.argmax(errors - allowances))
    if errors[place] > allowances[place]:
        return Gap(name, problem=f"they differ by {errors[place]:.3g} on average over {PAIRS} runs")
    # A shift adds to the sum of squares too, and so it must be this many deviations to be seen.
    visible = DEVIATIONS / np.sqrt(PAIRS - DEVIATIONS**2) * apart[:, 0].std()
    along = abs(compiled[:, 0].mean())
    return Gap(name, resolution=(max(visible, rounding) + errors[0]) / along if along else None)


def _numbers(output: Array) -> Array:
    return np.nan_to_num(sample_of(output).astype(np.float64), posinf=0, neginf=0)
