"""What must hold of the twins in pieces, in half precision, and compiled or exported."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from layerparity.twins.building import twin_with
from layerparity.twins.cases import drawn_weights
from layerparity.twins.runtimes import RUNTIMES
from layerparity.twins.trial import Trial
from parity_core.arrays import Arrays
from parity_core.errors import ModelError
from parity_core.gaps import Gap, claim
from parity_core.side import Side
from parity_core.undoing import attribute_set

# Larger inputs overflow float16.
HALF_SCALE = 10.0


def pieces_join_up(trial: Trial) -> list[Gap]:
    """Pieces of a few frames, so that a short input has many boundaries between them."""
    case, spec, frames = trial.case, trial.spec, 3 + trial.case.seed % 4
    time = spec.min_length + 4 * frames * spec.factor + case.time % 16
    trial = Trial(replace(case, batch=min(case.batch, 2), time=time), trial.cache)
    with (
        attribute_set(trial.twin("tf").pieces, "frames", frames),
        attribute_set(trial.twin("torch").pieces, "time", frames * spec.factor),
    ):
        return trial.agreement(trial.case.either_input(), ("float32",))


def equal_in_half_precision(dtype: str, trial: Trial) -> list[Gap]:
    """All three start from the same rounded weights and input."""
    case = replace(trial.case, scale=min(trial.case.scale, HALF_SCALE))
    trial = Trial(case, trial.cache, drawn_weights(case.spec, case.seed, dtype))
    return [
        gap for arrays in ([case.x()], case.padded()) for gap in trial.agreement(arrays, (dtype,))
    ]


def equal_when_deployed(runtime: str, trial: Trial) -> list[Gap]:
    """One deployment, with one set of weights, serves every shape."""
    case = trial.case
    trial = Trial(case, trial.cache, trial.cache.weights(case.spec, 0))
    if trial.cache.deployed[0] != (runtime, case.spec):
        framework, deploy = RUNTIMES[runtime]
        twin = twin_with(case.spec, trial.weights, framework)
        if framework == "tf":  # Its loop is part of the graph, and must run too.
            twin.pieces.frames = 2
        trial.cache.deployed = (
            (runtime, case.spec),
            [deploy(twin, given) for given in (False, True)],
        )
    gaps = []
    for run, arrays in zip(trial.cache.deployed[1], ([case.x()], case.padded()), strict=True):
        gaps += against_reference(trial, {runtime: run}, arrays)
        short = case.spec.min_length - 1
        refused = _raises(run, [arrays[0][:, :short], np.full(case.batch, short)][: len(arrays)])
        gaps.append(claim(f"a short input in {runtime}", refused, "gave a result"))
    return gaps


def against_reference(trial: Trial, sides: Mapping[str, Side], arrays: Arrays) -> list[Gap]:
    dtype = np.result_type(*trial.weights.values()).name
    return trial.against_torch({"reference": trial.side("reference"), **sides}, arrays, dtype)


def _raises(side: Side, arrays: Arrays) -> bool:
    try:
        side.run(arrays)
    except ModelError:
        return True
    return False
