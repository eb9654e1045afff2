"""The same arithmetic, with more rounding."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from layerparity.diagnosis.findings import PORT, REFERENCE, Branches, Finding, Located
from layerparity.report import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Arrays, Outputs, differences, is_float
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import root_mean_square, worst
from parity_core.graph.likeness import misfit
from parity_core.graph.nodes import Node
from parity_core.noise import MARGIN
from parity_core.parting import Parting
from parity_core.rounding import Rounding, Widened
from parity_core.side import Mode

_HALVES = ("float16", "bfloat16")
_FIX = "compute this in float32, in a form that does not cancel or overflow"
# An input step so small that a smooth fault hardly changes, and the share of the error that must.
STEP, REROLLED = 1e-3, 0.1
INT8_STEP = 2.0**-7


def rounding_only(branches: Branches) -> Finding | None:
    """Whether the regions agree in float64, or the one that can be widened accounts for it all."""
    reference, port = branches
    if port.wanted is None or reference.order is None or not is_float(port.region.array):
        return None
    wide = [b.region.run(wide=True) if b.region.can_run else None for b in branches]
    ours, theirs = wide
    if ours is not None and theirs is not None:
        apart = misfit(theirs.ravel()[reference.order], ours)
        is_rounding = apart <= min(port.tolerance, port.error / 3)
    else:
        noises = [
            misfit(b.region.array, w) for b, w in zip(branches, wide, strict=True) if w is not None
        ]
        is_rounding = port.error <= MARGIN * max([*noises, port.tolerance / 2])
    evidence = (
        f"the two agree in float64, but in float32 they are {port.error:.2g} apart, "
        "relative to their values"
    )
    return Finding("precision", evidence, _FIX) if is_rounding else None


def maybe_quantisation(branches: Branches) -> Finding | None:
    """A few outliers can make one layer of a sound file lose far more than the others do."""
    port = branches[PORT]
    if port.tolerance < INT8_STEP or port.wanted is None:
        return None
    error, size = map(root_mean_square, (differences(port.region.array, port.wanted), port.wanted))
    return Finding("precision", "this may be rounding", _FIX) if error < size / 2 else None


def first_narrowed(parting: Parting) -> Node | None:
    """The port's first operation in half precision, where the reference has none."""
    found = [
        [n for n in g.nodes if any(v.array.dtype.name in _HALVES for v in n.outputs)]
        for g in parting.graphs
    ]
    is_hidden = found[PORT] and not found[REFERENCE] and not parting.pair.precision.is_coarse
    return found[PORT][0] if is_hidden else None


def narrowed(node: Node) -> Finding:
    dtype = node.outputs[0].array.dtype
    evidence = f"the port computes in {dtype} from its {node.name} on, and the reference does not"
    return Finding(
        "precision", evidence, "switch off autocast or the mixed policy, or remove the cast"
    )


def agrees_in_float64(trials: Trials, outcome: Outcome) -> bool:
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)

    def widened(given: Arrays, rounding: Rounding | None) -> Outputs:
        return pair.port.run(given, Mode(Widened(), hooks=pair.hooks))

    with suppress(ModelError, Unsupported):
        return worst(replace(pair.judge(), port=widened, retries=0)(arrays)).ok
    return False


def as_noise(trials: Trials, outcome: Outcome) -> list[Located]:
    """For a port that shows no inside. A fault follows the input smoothly; rounding re-rolls."""
    pair, arrays, name = trials.pair, trials.space.arrays(outcome.case), outcome.gap.output
    is_expected = pair.precision.is_coarse  # Its rounding is in the allowance already.
    if is_expected or pair.exact_inputs or outcome.gap.problem or not outcome.gap.is_float:
        return []
    rng = np.random.default_rng(0)
    moved = [
        (a * rng.uniform(1 - STEP, 1 + STEP, a.shape)).astype(a.dtype) if is_float(a) else a
        for a in arrays
    ]
    try:
        runs = [
            [s.run(given, pair.mode())[name].astype(np.float64) for s in pair.sides]
            for given in (arrays, moved)
        ]
    except (ModelError, Unsupported):
        return []
    errors = [actual - expected for expected, actual in runs]
    size, error = np.linalg.norm(runs[0][0]), np.linalg.norm(errors[0])
    change = np.linalg.norm(errors[1] - errors[0])
    is_smooth = np.linalg.norm(runs[1][0] - runs[0][0]) < 10 * STEP * size
    if not (is_smooth and error < size / 5 and change > REROLLED * error):
        return []
    evidence = (
        f"the error is {error / size:.2g} of the output, "
        "and a step of 0.1% in the input changes it "
        f"by {change / error:.0%} of itself, as only rounding does"
    )
    fix = (
        "compute the port in float32; if it is quantised, pass its file, which states its precision"
    )
    return [Located(Fault("precision", evidence, fix), 1.0, True)]
