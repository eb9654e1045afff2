"""Weights that were never loaded, were changed, or were copied in another order.

The walk has found two layers that agree once they have the same weights. If each tensor that
differs still holds the same values, the layout is wrong, and the usual mistakes are tried on the
reference's tensor to name it. Otherwise the first tensor with other values is described.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from layerparity.diagnosis.branches import reference_first
from layerparity.diagnosis.findings import COPY_THE_STATISTICS, Finding, Located
from layerparity.diagnosis.placing import located_between
from parity_core.arrays import Array
from parity_core.divergence import Divergence
from parity_core.graph.weight_cuts import Counterparts
from parity_core.layers import Kind, Unit
from parity_core.layers.weights import STATISTICS

log = logging.getLogger(__name__)

# A merged bias may have been summed in another precision, so equal values are not always exact.
RELATIVE, ABSOLUTE = 1e-6, 1e-9
_GATE_FIXES = {
    Kind.LSTM: "keep the gates in the order input, forget, cell, output, which both frameworks use",
    Kind.GRU: "reorder the gates: torch has (reset, update, new) and Keras (update, reset, new)",
}
_LAYOUT_FIX = (
    "transpose before any reshape, and do not flip: torch's (out, in, *window) is Keras's "
    "(*window, in, out); weight_transfer.transfer does this"
)
# The tensors that differ, by their roles: the reference's and the port's.
Tensors = dict[str, tuple[Array, Array]]


def located(divergence: Divergence, pair: Counterparts) -> Located:
    driven, kind = divergence.driven, pair.units[0].kind
    differing = {role: reference_first(driven, *pair.values[role]) for role in pair.differing}
    changed = [role for role, both in differing.items() if not _hold_the_same_values(*both)]
    if changed:
        seen = _what_differs(changed[0], differing, reference_first(driven, *pair.units))
        finding = _other_values(seen, list(differing), kind)
    else:
        finding = _other_layout(differing, kind)
    log.info("The cause is %r, since %s", finding.cause, finding.evidence)
    return located_between(divergence, reference_first(driven, *pair.nodes), finding)


def _hold_the_same_values(a: Array, b: Array) -> bool:
    return np.allclose(np.sort(a, axis=None), np.sort(b, axis=None), RELATIVE, ABSOLUTE)


def _other_layout(differing: Tensors, kind: Kind) -> Finding:
    role, (in_reference, in_port) = next(iter(differing.items()))
    unnamed = "in another gate order" if kind in _GATE_FIXES else "in another order"
    mistakes = (name for name, made in _mistakes(in_reference) if np.array_equal(made, in_port))
    how = next(mistakes, unnamed)
    evidence = f"the port holds the same {role} {how}; with one order the two agree"
    return Finding("kernel-layout", evidence, _GATE_FIXES.get(kind, _LAYOUT_FIX))


def _what_differs(role: str, differing: Tensors, units: tuple[Unit, Unit]) -> str:
    reference_unit, port_unit = units
    if role not in port_unit.roles:
        return f"only the reference has a {role} here"
    if role not in reference_unit.roles:
        return f"only the port has a {role} here"
    in_reference, in_port = differing[role]
    seen = f"{(in_reference != in_port).sum()} of {in_reference.size} values of its {role} differ"
    if np.ptp(in_port) == 0:
        seen += f" (the port's is all {in_port.flat[0]:g}, as if never loaded)"
    return seen


def _other_values(seen: str, roles: Sequence[str], kind: Kind) -> Finding:
    evidence = f"{seen}; with the same weights the two agree"
    if set(roles) <= set(STATISTICS):
        return Finding("norm-statistics", evidence, COPY_THE_STATISTICS)
    if kind in (Kind.LSTM, Kind.RNN) and roles == ["bias"]:
        return Finding("weights", evidence, "give Keras the sum of torch's bias_ih and bias_hh")
    fix = "load this layer's weights again; weight_transfer.transfer accounts for every tensor"
    return Finding("weights", evidence, fix)


def _mistakes(kernel: Array) -> Iterator[tuple[str, Array]]:
    """What each makes of a kernel in the neutral (*window, in, out) layout."""
    if kernel.ndim < 2:
        return
    window = tuple(range(kernel.ndim - 2))
    _, *other_orders = permutations(range(kernel.ndim))
    for order in other_orders:
        if kernel.transpose(order).shape == kernel.shape:
            swapped = "in and out" if order[: len(window)] == window else "its window axes"
            yield f"with {swapped} swapped", kernel.transpose(order)
    if window:
        yield "flipped along its window", np.flip(kernel, window)
    as_torch = np.moveaxis(kernel, (-1, -2), (0, 1))
    yield "reshaped in place of transposed", as_torch.reshape(kernel.shape)
    back = kernel.reshape(as_torch.shape)
    yield "reshaped in place of transposed", np.moveaxis(back, (0, 1), (-1, -2))
