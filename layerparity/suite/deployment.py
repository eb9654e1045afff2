"""What must hold of the twins in pieces, in half precision, and compiled or exported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layerparity.runtimes import RUNTIMES, Deployed
from layerparity.suite.cases import drawn_weights
from layerparity.suite.trial import Trial, claim, in_dtype
from layerparity.twins import twin_with
from weight_transfer.running.frameworks import attribute_set
from weight_transfer.running.noise_rule import Gap, Runner
from weight_transfer.running.side import Arrays

# Larger inputs overflow float16.
HALF_SCALE = 10.0


def pieces_join_up(trial: Trial) -> list[Gap]:
    """Pieces of a few frames, so that a short input has many boundaries between them."""
    case, spec, frames = trial.case, trial.spec, 3 + trial.case.seed % 4
    time = spec.min_length + 4 * frames * spec.factor + case.time % 16
    trial = Trial(replace(case, batch=min(case.batch, 2), time=time), trial.shop)
    with (
        attribute_set(trial.twin("tf").pieces, "frames", frames),
        attribute_set(trial.twin("torch").pieces, "time", frames * spec.factor),
        # It measures the noise. Run whole, it would make a bad seam count as noise.
        attribute_set(trial.twin("torch", "float64").pieces, "time", frames * spec.factor),
    ):
        return trial.agreement(trial.forward, trial.case.either_input(), ("float32",))


def equal_in_half_precision(dtype: str, trial: Trial) -> list[Gap]:
    """All three start from the same rounded weights and input."""
    case = replace(trial.case, scale=min(trial.case.scale, HALF_SCALE))
    trial = Trial(case, trial.shop, drawn_weights(case.spec, case.seed, dtype))
    return [
        gap
        for arrays in ([case.x()], case.padded())
        for gap in trial.agreement(trial.forward, arrays, (dtype,))
    ]


def equal_when_deployed(runtime: str, trial: Trial) -> list[Gap]:
    """One deployment, with one set of weights, serves every shape."""
    case = trial.case
    trial = Trial(case, trial.shop, trial.shop.weights(case.spec, 0))
    if trial.shop.deployed[0] != (runtime, case.spec):
        framework, deploy = RUNTIMES[runtime]
        twin = twin_with(case.spec, trial.weights, framework)
        if framework == "tf":  # Its loop is part of the graph, and must run too.
            twin.pieces.frames = 2
        trial.shop.deployed = (runtime, case.spec), [deploy(twin, given) for given in (False, True)]
    gaps = []
    for run, arrays in zip(trial.shop.deployed[1], ([case.x()], case.padded()), strict=True):
        gaps += against_reference(trial, {runtime: run}, arrays)
        short = case.spec.min_length - 1
        refused = _raises(run, [arrays[0][:, :short], np.full(case.batch, short)][: len(arrays)])
        gaps.append(claim(f"a short input in {runtime}", refused, "gave a result"))
    return gaps


def against_reference(trial: Trial, sides: Mapping[str, Deployed], arrays: Arrays) -> list[Gap]:
    def view(who: Any, dtype: str) -> Runner:
        if who not in sides:
            return trial.forward(who, dtype)
        return lambda given: dict(zip(("frames", "lengths"), sides[who](*given), strict=True))

    dtype = np.result_type(*trial.weights.values()).name
    pairs = tuple(("reference", name) for name in sides)
    return trial.judge(view, dtype, pairs)(in_dtype(arrays, dtype))


def _raises(run: Deployed, arrays: Arrays) -> bool:
    try:
        run(*arrays)
    except Exception:  # Each runtime has its own kind.
        return True
    return False
