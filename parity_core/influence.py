"""Layers whose output hardly reaches the model's, so that no fault in them could show.

One gradient gives every layer's influence on the outputs, and so the suspects. Noise is then added
to their results, as a fault would be. If the outputs stay within their allowances, those layers
are hidden. If not, the suspects are halved and tried again.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from parity_core.arrays import (
    Array,
    Arrays,
    Outputs,
    differences,
    generator_for,
    is_float,
    typical_size,
)
from parity_core.errors import ModelError, Unsupported
from parity_core.noise import MARGIN
from parity_core.operations import LOOKUPS, Effect, Hook, Operation, Proceed, Tensors
from parity_core.pair import Pair
from parity_core.rounding import FLOAT32
from parity_core.side import Mode, Side

# A layer is a suspect if quite another output of it moves the model's by fewer allowances.
VISIBLE = 4
MOST_RUNS = 24
# A layer counts as checked if a fault of this share of its values would show. At a coarse precision
# none is that small, and a fault as large as the values will do.
FAULT, FAULT_AT_COARSE_PRECISION = 0.0125, 1.0
# The least noise that is added, so that what it moves stands clear of rounding.
LEAST_DISTURBANCE = 0.2


def hidden_layers(
    pair: Pair, side: Side, arrays: Arrays, resolutions: Mapping[str, float]
) -> list[str]:
    """`resolutions` are the outputs' allowances, as shares of their values."""
    mode = pair.mode()
    outputs = side.run(arrays, mode)
    fault = FAULT_AT_COARSE_PRECISION if pair.precision.is_coarse else FAULT
    share = max(fault, LEAST_DISTURBANCE)
    bounds = {
        name: resolutions.get(name, 0.0) * typical_size(y) * share / fault
        for name, y in outputs.items()
    }
    suspects = _suspects(side, arrays, mode, resolutions)
    hidden: list[str] = []
    waiting = [suspects] if suspects else []
    for _ in range(MOST_RUNS):
        if not waiting:
            break
        group = waiting.pop()
        disturbance = _Disturbance(group, share)
        with suppress(ModelError, Unsupported):
            disturbed = side.run(arrays, replace(mode, hooks=(*mode.hooks, disturbance)))
            if not _has_moved(outputs, disturbed, bounds):
                hidden += [path for path in group if path in disturbance.touched]
                continue
        if half := len(group) // 2:
            waiting += [group[half:], group[:half]]
    return hidden


def _suspects(
    side: Side, arrays: Arrays, mode: Mode, resolutions: Mapping[str, float]
) -> list[str]:
    def cotangent(name: str, y: Array) -> Array:
        drawn = generator_for(name).standard_normal(y.shape, np.float32)
        return drawn / (np.sqrt(max(y.size, 1)) * (typical_size(y) or 1))

    least = VISIBLE * min(resolutions.values(), default=MARGIN * FLOAT32.floor)
    try:
        influences = side.influences(arrays, cotangent, mode)
    except (ModelError, Unsupported):
        return [layer.path for layer in side.layers()]
    return [path for path, influence in influences.items() if influence < least]


def _has_moved(before: Outputs, after: Outputs, bounds: dict[str, float]) -> bool:
    return any(
        name not in after
        or y.shape != after[name].shape
        or differences(y, after[name]).max(initial=0) > bounds[name]
        for name, y in before.items()
    )


class _Disturbance(Hook):
    """Adds noise to the results of these layers' own operations, up to `share` of their size."""

    def __init__(self, paths: Collection[str], share: float) -> None:
        self.paths, self.share, self.touched = set(paths), share, set[str]()
        self._rng = np.random.default_rng(0)

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        results, call, convert = list(proceed(operation)), operation.call, operation.converter
        if not call or call.path not in self.paths or operation.reads is not None:
            return results
        for index, tensor in enumerate(results):
            values = convert.to_numpy(tensor, copy=False)
            is_new = operation.effect is not Effect.MOVES or operation.name in LOOKUPS
            if is_float(values) and is_new:
                self.touched.update(each.path for each in call.lineage())
                noise = self._rng.uniform(-self.share, self.share, values.shape)
                noise *= typical_size(values) or 1
                results[index] = convert.with_values(
                    tensor, np.asarray(values + noise, values.dtype)
                )
        return results
