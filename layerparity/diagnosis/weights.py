"""Weights that were never loaded, were changed, or were copied in another order."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from layerparity.diagnosis.findings import REFERENCE, Finding, Located
from layerparity.diagnosis.placing import located_between
from parity_core.arrays import Array
from parity_core.graph.stored import Counterparts
from parity_core.layers import Kind
from parity_core.layers.weights import STATISTICS
from parity_core.parting import Parting

_LAYOUT_FIXES = {
    Kind.LSTM: "keep the gates in the order input, forget, cell, output, which both frameworks use",
    Kind.GRU: "reorder the gates: torch has (reset, update, new) and Keras (update, reset, new)",
}
_LAYOUT_FIX = (
    "transpose before any reshape, and do not flip: torch's (out, in, *window) is Keras's "
    "(*window, in, out); weight_transfer.transfer does this"
)


def located(parting: Parting, pair: Counterparts) -> Located:
    step = 1 if parting.driven == REFERENCE else -1
    values = {role: both[::step] for role, both in pair.values.items()}
    units, kind = pair.units[::step], pair.units[0].kind
    moved = [
        r
        for r in pair.differing
        if np.allclose(np.sort(values[r][0], None), np.sort(values[r][1], None), 1e-6, 1e-9)
    ]
    role = next((each for each in pair.differing if each not in moved), pair.differing[0])
    ours, theirs = values[role]
    if moved == pair.differing:
        mistakes = (name for name, changed in _mistakes(ours) if np.array_equal(changed, theirs))
        how = next(
            mistakes, "in another gate order" if kind in _LAYOUT_FIXES else "in another order"
        )
        evidence = f"the port holds the same {role} {how}; with one order the two agree"
        finding = Finding("kernel-layout", evidence, _LAYOUT_FIXES.get(kind, _LAYOUT_FIX))
    else:
        count = int((ours != theirs).sum())
        hint = (
            f" (the port's is all {theirs.flat[0]:g}, as if never loaded)"
            if np.ptp(theirs) == 0
            else ""
        )
        seen = f"{count} of {ours.size} values of its {role} differ{hint}"
        for unit, other in zip(units, ("port", "reference"), strict=True):
            seen = seen if role in unit.roles else f"only the {other} has a {role} here"
        evidence = f"{seen}; with the same weights the two agree"
        fix = "load this layer's weights again; weight_transfer.transfer accounts for every tensor"
        if kind in (Kind.LSTM, Kind.RNN) and pair.differing == ["bias"]:
            fix = "give Keras the sum of torch's bias_ih and bias_hh"
        finding = Finding("weights", evidence, fix)
        if set(pair.differing) <= set(STATISTICS):
            fix = "copy running_mean and running_var (moving_mean, moving_variance) too"
            finding = Finding("norm-statistics", evidence, fix)
    return located_between(parting, pair.nodes[::step], finding)


def _mistakes(kernel: Array) -> Iterator[tuple[str, Array]]:
    """Of a kernel in the neutral (*window, in, out) layout."""
    if kernel.ndim < 2:
        return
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
