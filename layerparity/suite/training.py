"""What must hold of the twins while they learn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layerparity.gradients import gradients, judge_off_kinks, random_cotangent
from layerparity.suite.trial import LABELS, Trial, call, in_dtype, statistics_in, tensor_for
from layerparity.twins import FRAMEWORKS
from weight_transfer import get_weights, set_weights
from weight_transfer.running.frameworks import Array
from weight_transfer.running.noise_rule import Gap, Runner
from weight_transfer.running.side import Arrays, Outputs
from weight_transfer.twins import twin_units

SGD_STEPS, LEARNING_RATE = 3, 0.01
TWINS = (("torch", "tf"),)


def gradients_agree(trial: Trial) -> list[Gap]:
    def view(who: Any, dtype: str) -> Runner:
        def run(arrays: Arrays) -> Outputs:
            twin = trial.twin(who, dtype, will_change=True)
            return _by_layer(_gradients(twin, in_dtype(arrays, dtype)))

        return run

    return [
        gap
        for dtype in ("float32", "float64")
        for gap in judge_off_kinks(
            trial.judge(view, dtype, TWINS), in_dtype(trial.case.padded(), dtype)
        )
    ]


def padding_teaches_nothing(trial: Trial) -> list[Gap]:
    """More padding, of other values, leaves gradients and running statistics as they were."""
    padded_more = {f"{LABELS[framework]} with more padding": framework for framework in FRAMEWORKS}

    def view(who: Any, dtype: str) -> Runner:
        def run(arrays: Arrays) -> Outputs:
            x, lengths = in_dtype(arrays, dtype)
            extra = [(0, 0), (0, 5), (0, 0)]
            if who in padded_more:
                x = np.pad(np.where(np.isfinite(x), x, 7), extra, constant_values=7)
            twin = trial.twin(padded_more.get(who, who), dtype, will_change=True)
            found = _gradients(twin, [x, lengths])
            if who not in padded_more:
                found["input.x"] = np.pad(found["input.x"], extra)
            return _by_layer(found) | statistics_in(get_weights(twin))

        return run

    pairs = tuple((framework, label) for label, framework in padded_more.items())
    return trial.judge(view, "float64", pairs)(in_dtype(trial.case.padded(), "float64"))


def sgd_steps_agree(trial: Trial) -> list[Gap]:
    """In float64, where no value comes within rounding of a kink, and at a scale that is stable."""

    def view(who: Any, dtype: str) -> Runner:
        def run(arrays: Arrays) -> Outputs:
            twin = trial.twin(who, dtype, will_change=True)
            for _ in range(SGD_STEPS):
                found, weights = _gradients(twin, in_dtype(arrays, dtype)), get_weights(twin)
                step = LEARNING_RATE / int(arrays[1].sum())
                set_weights(twin, {name: w - step * found[name] for name, w in weights.items()})
            return get_weights(twin)

        return run

    arrays = replace(trial.case, scale=1.0).padded()
    return trial.judge(view, "float64", TWINS)(in_dtype(arrays, "float64"))


def _gradients(twin: Any, arrays: Arrays) -> dict[str, Array]:
    """Of a training-mode pass, by neutral name. Running statistics get zeros."""
    x, units = tensor_for(twin, arrays[0]), twin_units(twin)
    variables = [slot.variable for unit in units for slot in unit.slots]

    def cotangent(name: str, shape: tuple[int, ...]) -> Array:
        # Drawn time first, so that more padding only adds to it.
        return random_cotangent(name, (shape[1], shape[0], shape[2])).swapaxes(0, 1)

    def forward() -> dict[str, Any]:
        return {"frames": call(twin, x, arrays[1], training=True)[0]}

    of_input, *rest = gradients(forward, [x], variables, cotangent)
    of = dict(zip(map(id, variables), rest, strict=True))
    neutral = {
        f"{unit.name}.{role}": gradient
        for unit in units
        for role, gradient in unit.read(lambda variable: of[id(variable)]).items()
    }
    return {"input.x": of_input, **neutral}


def _by_layer(found: Mapping[str, Array]) -> Outputs:
    """A bias before a norm has a true gradient of 0, so it is measured on its layer's scale."""
    layers: dict[str, list[Array]] = {}
    for name, gradient in found.items():
        layers.setdefault(name.rpartition(".")[0], []).append(gradient.ravel())
    return {f"{layer} gradient": np.concatenate(parts) for layer, parts in layers.items()}
