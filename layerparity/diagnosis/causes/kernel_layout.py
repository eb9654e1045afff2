"""The same weights, copied in another order."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations

import numpy as np

from layerparity.diagnosis.counterparts import heals_by_copying, suspects
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.diagnosis.trace import Patch
from weight_transfer.layers import units_of
from weight_transfer.layers.unit import native_values
from weight_transfer.running.frameworks import Array, weights_set

_GATES = {"LSTM": 4, "GRU": 3}
_FIXES = {
    "LSTM": "keep the gates in the order input, forget, cell, output, which both frameworks use",
    "GRU": "reorder the gates: torch has (reset, update, new) and Keras (update, reset, new)",
}
_FIX = (
    "transpose before any reshape, and do not flip: torch's (out, in, *window) is Keras's "
    "(*window, in, out); weight_transfer.transfer does this"
)


def kernel_layout(scene: Scene) -> Finding | None:
    pairs = [pair for pair in suspects(scene) if pair.differing]
    if pairs and pairs[0].only_rows_moved:
        return None
    if pairs and all(pair.same_values for pair in pairs) and heals_by_copying(scene, pairs):
        first = pairs[0]
        how = "in another gate order" if first.ours.kind in _GATES else "in another order"
        for name, changed in _mistakes(first.kernels[0]) if first.kernels else ():
            if first.kernels and np.array_equal(changed, first.kernels[1]):
                how = name
                break
        evidence = f"the port holds the same weights {how}; in the reference's order it agrees"
        return Finding("kernel-layout", evidence, _FIXES.get(first.ours.kind, _FIX), first.calls)
    # With a norm folded in, the values differ too. Making the usual mistakes still tells.
    for track in scene.tracks if not (pairs and all(p.same_values for p in pairs)) else ():
        for unit in units_of("", track.site.layer)[:1] if track.site and track.site.is_leaf else ():
            values = unit.read()
            for name, changed in (
                _mistakes(values["kernel"]) if unit.kind == "linear" and "kernel" in values else ()
            ):
                filled = native_values(unit.filled_with(values | {"kernel": changed}))
                if track.heals(Patch(context=partial(weights_set, filled)), track.lost[0]):
                    return Finding("kernel-layout", f"the two agree with one kernel {name}", _FIX)
        break
    return None


def _mistakes(kernel: Array) -> Iterator[tuple[str, Array]]:
    """Of a kernel in the neutral (*window, in, out) layout."""
    window = tuple(range(kernel.ndim - 2))
    for order in list(permutations(range(kernel.ndim)))[1:]:
        if kernel.transpose(order).shape == kernel.shape:
            swapped = "in and out" if order[: len(window)] == window else "its window axes"
            yield f"with {swapped} swapped", kernel.transpose(order)
    if window:
        yield "flipped along its window", np.flip(kernel, window)
    as_torch = np.moveaxis(kernel, (-1, -2), (0, 1))
    yield "reshaped in place of transposed", as_torch.reshape(kernel.shape)
    back = kernel.reshape(as_torch.shape)
    yield "reshaped in place of transposed", np.moveaxis(back, (0, 1), (-1, -2))
