"""Layers whose output hardly reaches the model's, so that no fault in them could show."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from parity_core.arrays import (
    Array,
    Arrays,
    Outputs,
    differences,
    is_float,
    is_inexact,
    typical_size,
)
from parity_core.errors import ModelError, Unsupported
from parity_core.judge import MARGIN
from parity_core.operations import LOOKUPS, Effect, Hook, Operation, Proceed, Tensors
from parity_core.pair import Pair
from parity_core.side import Capability, Side

# A layer is hidden if quite another output moves the model's by less than this many allowances.
VISIBLE = 4
MOST_RUNS = 24


def hidden_layers(pair: Pair, side: Side, arrays: Arrays) -> list[str]:
    """One gradient finds the suspects among all layers, and disturbing them confirms it."""
    if not (side.layers() and side.can(Capability.PATCH)):
        return []
    mode = pair.mode()
    outputs = side.run(arrays, mode)
    floor = MARGIN * pair.precision.floor
    allowed = {
        name: (pair.tolerance or floor * typical_size(y)) * is_inexact(y)
        for name, y in outputs.items()
    }

    def cotangent(name: str, y: Array) -> Array:
        drawn = np.random.default_rng(0).standard_normal(y.shape, np.float32)
        return drawn / (np.sqrt(max(y.size, 1)) * max(typical_size(y), 1e-30))

    suspects = [layer.path for layer in side.layers()]
    with suppress(ModelError, Unsupported):
        least = VISIBLE * min(
            (a / typical_size(outputs[n]) for n, a in allowed.items() if a), default=floor
        )
        suspects = [
            p for p, size in side.influences(arrays, cotangent, mode).items() if size < least
        ]

    hidden: list[str] = []
    waiting = [suspects] if suspects else []
    for _ in range(MOST_RUNS):
        if not waiting:
            break
        group = waiting.pop()
        disturbance = _Disturbance(group)
        with suppress(ModelError, Unsupported):
            disturbed = side.run(arrays, replace(mode, hooks=(*mode.hooks, disturbance)))
            if not _has_moved(outputs, disturbed, allowed):
                hidden += [path for path in group if path in disturbance.touched]
                continue
        waiting += [group[len(group) // 2 :], group[: len(group) // 2]] * (len(group) > 1)
    return hidden


def _has_moved(before: Outputs, after: Outputs, allowed: dict[str, float]) -> bool:
    """Beyond what a gross fault would need in order to show: it is a part of such a disturbance."""
    return any(
        name not in after
        or y.shape != after[name].shape
        or differences(y, after[name]).max(initial=0) > 4 * VISIBLE * allowed[name]
        for name, y in before.items()
    )


class _Disturbance(Hook):
    """Adds noise of their own size to the results of these layers' own operations."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths, self.touched = set(paths), set[str]()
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
                noise = self._rng.uniform(-0.2, 0.2, values.shape) * min(
                    typical_size(values) or 1, 1
                )
                results[index] = convert.with_values(
                    tensor, np.asarray(values + noise, values.dtype)
                )
        return results
