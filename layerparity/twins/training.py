"""What must hold of the twins while they learn."""

from dataclasses import replace

import numpy as np

from layerparity.checks.gradients import GradientCheck, random_cotangent
from layerparity.twins.building import FRAMEWORKS, Framework
from layerparity.twins.trial import LABELS, Trial, in_dtype, labelled
from parity_core.arrays import Arrays, Outputs
from parity_core.backends import side_for
from parity_core.gaps import Gap
from parity_core.side import Mode, Side
from weight_transfer import get_weights

SGD_STEPS, LEARNING_RATE = 3, 0.01
MORE_PADDING = [(0, 0), (0, 5), (0, 0)]


def gradients_agree(trial: Trial) -> list[Gap]:
    gaps = []
    for dtype in ("float32", "float64"):
        pair = trial.pair(*(trial.side(way, dtype, training=True) for way in FRAMEWORKS))
        pair.least_noise *= max(trial.case.scale, 1)  # The input is a factor of a gradient.
        arrays = in_dtype(trial.case.padded(), dtype)
        gaps += labelled(GradientCheck(pair, arrays).gaps(arrays, {}), f"the twins in {dtype}")
    return gaps


def padding_teaches_nothing(trial: Trial) -> list[Gap]:
    """More padding, of other values, leaves gradients and running statistics as they were."""
    return [gap for way in FRAMEWORKS for gap in _with_more_padding(trial, way)]


def _with_more_padding(trial: Trial, framework: Framework) -> list[Gap]:
    pair = trial.pair(*(trial.side(framework, "float64", training=True) for _ in range(2)))
    arrays = in_dtype(trial.case.padded(), "float64")
    check = GradientCheck(pair, arrays)

    def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
        x, lengths = given
        if side is pair.port:
            x = np.pad(np.where(np.isfinite(x), x, 7), MORE_PADDING, constant_values=7)
        found = side.gradients([x, lengths], random_cotangent({}, mode), mode)
        if side is pair.reference:
            found.inputs[0] = np.pad(found.inputs[0], MORE_PADDING)
        stored = [weight for weight in side.weights() if not weight.is_trainable]
        after = zip(stored, side.state_after([x, lengths], stored, mode), strict=True)
        return check.by_layer(side, given, found) | {weight.name: value for weight, value in after}

    return labelled(pair.judge(view)(arrays), f"{LABELS[framework]} with more padding")


def sgd_steps_agree(trial: Trial) -> list[Gap]:
    """In float64, where no value comes within rounding of a kink, and at a scale that is stable."""
    pair = trial.pair(*(trial.side(way, "float64") for way in FRAMEWORKS))

    def view(who: Side, arrays: Arrays, mode: Mode) -> Outputs:
        twin = trial.twin(FRAMEWORKS[who is pair.port], "float64", will_change=True)
        step = LEARNING_RATE / int(arrays[1].sum())
        for _ in range(SGD_STEPS):
            side = side_for(twin, training=True)
            side.run(arrays)
            found = side.gradients(arrays, random_cotangent({}, mode), mode)
            weights = side.weights()
            for weight, value in zip(weights, side.state_after(arrays, weights, mode), strict=True):
                weight.write(value - step * found.weights.get(weight.key, 0))
        return get_weights(twin)

    arrays = in_dtype(replace(trial.case, scale=1.0).padded(), "float64")
    return labelled(pair.judge(view)(arrays), "the twins after the steps")
