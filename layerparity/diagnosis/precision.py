"""Telling rounding from a fault: the same arithmetic, with fewer digits.

A cut is rounding if its two branches agree once they are computed in float64. A port that turns to
half precision where the reference does not is seen in its trace. And for a port that shows nothing
of its inside, the input is moved a little: a fault follows it smoothly, but rounding starts anew.
"""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np

from layerparity.diagnosis.branches import PORT, REFERENCE, Branches
from layerparity.diagnosis.findings import Finding, Located
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.arrays import Array, Arrays, Outputs, is_float
from parity_core.divergence import Divergence
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import worst
from parity_core.graph.likeness import misfit
from parity_core.graph.nodes import Graph, Node
from parity_core.noise import MARGIN
from parity_core.pair import Pair
from parity_core.rounding import Rounding, Upcast
from parity_core.side import Mode

log = logging.getLogger(__name__)

USE_FLOAT32 = "compute this in float32, in a form that does not cancel or overflow"
_HALF_PRECISIONS = ("float16", "bfloat16")
# A cut is rounding only if float64 leaves no more than this share of its error.
MOST_LEFT_IN_FLOAT64 = 1 / 3
# Any region is taken to have this share of the tolerance as noise, whatever is measured.
LEAST_NOISE = 1 / 2
# A step of the input so small that a smooth fault hardly changes.
INPUT_STEP = 1e-3
# The model is smooth if its output moves by less than this many such steps.
MOST_OUTPUT_STEPS = 10
# Rounding is a smaller share of the output than the first, and the step changes more of it than
# the second.
MOST_ROUNDING, LEAST_CHANGE = 1 / 5, 0.1


def rounding_only(branches: Branches) -> Finding | None:
    """Whether the regions agree in float64, or the one that can be upcast accounts for it all."""
    reference, port = branches
    if port.wanted is None or reference.order is None or not is_float(port.region.array):
        return None
    upcast = [each.region.run(upcast=True) if each.region.can_run else None for each in branches]
    in_reference, in_port = upcast
    if in_reference is not None and in_port is not None:
        left = misfit(in_port.ravel()[reference.order], in_reference)
        is_rounding = left <= min(port.tolerance, MOST_LEFT_IN_FLOAT64 * port.error)
    else:
        noises = [
            misfit(branch.region.array, exact)
            for branch, exact in zip(branches, upcast, strict=True)
            if exact is not None
        ]
        is_rounding = port.error <= MARGIN * max([*noises, LEAST_NOISE * port.tolerance])
    evidence = (
        f"the two agree in float64, but in float32 they are {port.error:.2g} apart, "
        "relative to their values"
    )
    return Finding("precision", evidence, USE_FLOAT32) if is_rounding else None


def agrees_in_float64(trials: Trials, outcome: Outcome) -> bool:
    """Whether the whole port does."""
    pair, arrays = trials.pair, trials.set_up(outcome.case)

    def upcast_port(given: Arrays, rounding: Rounding | None) -> Outputs:
        return pair.port.run(given, Mode(Upcast(), hooks=pair.hooks))

    with suppress(ModelError, Unsupported):
        return worst(replace(pair.judge(), port=upcast_port, retries=0)(arrays)).ok
    return False


def first_in_half_precision(divergence: Divergence) -> Node | None:
    """The port's first such operation, where the reference has none and none was expected."""
    if divergence.pair.precision.is_coarse or _first_half(divergence.graphs[REFERENCE]):
        return None
    return _first_half(divergence.graphs[PORT])


def half_precision(node: Node) -> Finding:
    dtype = node.outputs[0].array.dtype
    evidence = f"the port computes in {dtype} from its {node.name} on, and the reference does not"
    return Finding(
        "precision", evidence, "switch off autocast or the mixed policy, or remove the cast"
    )


def as_noise(trials: Trials, outcome: Outcome) -> list[Located]:
    """The fault of too much rounding, if the error changes with the input as only that does."""
    pair, gap, arrays = trials.pair, outcome.gap, trials.set_up(outcome.case)
    is_expected = pair.precision.is_coarse  # Its rounding is in the allowance already.
    if is_expected or pair.exact_inputs or gap.problem or not gap.is_float:
        return []
    try:
        output, error = _output_and_error(pair, arrays, gap.output)
        moved_output, moved_error = _output_and_error(pair, _moved(arrays), gap.output)
    except (ModelError, Unsupported):
        return []
    output_size, error_size = np.linalg.norm(output), np.linalg.norm(error)
    change = np.linalg.norm(moved_error - error)
    is_smooth = np.linalg.norm(moved_output - output) < MOST_OUTPUT_STEPS * INPUT_STEP * output_size
    is_small = error_size < MOST_ROUNDING * output_size
    if not (is_smooth and is_small and change > LEAST_CHANGE * error_size):
        return []
    evidence = (
        f"the error is {error_size / output_size:.2g} of the output, "
        f"and a step of {INPUT_STEP:.1%} in the input changes it "
        f"by {change / error_size:.0%} of itself, as only rounding does"
    )
    log.info("Taken for rounding, since %s", evidence)
    fix = (
        "compute the port in float32; if it is quantised, pass its file, which states its precision"
    )
    return [Located(Fault("precision", evidence, fix))]


def _first_half(graph: Graph) -> Node | None:
    for node in graph.nodes:
        if any(value.array.dtype.name in _HALF_PRECISIONS for value in node.outputs):
            return node
    return None


def _moved(arrays: Arrays) -> Arrays:
    rng = np.random.default_rng(0)
    low, high = 1 - INPUT_STEP, 1 + INPUT_STEP
    return [
        (a * rng.uniform(low, high, a.shape)).astype(a.dtype) if is_float(a) else a for a in arrays
    ]


def _output_and_error(pair: Pair, arrays: Arrays, name: str) -> tuple[Array, Array]:
    expected, actual = (s.run(arrays, pair.mode())[name].astype(np.float64) for s in pair.sides)
    return expected, actual - expected
