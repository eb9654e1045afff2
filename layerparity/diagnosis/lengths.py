"""Faults that are told as faults of lengths, whatever operation they lie in.

One kind is a wrong count of frames among the outputs. The other is any fault that a padded batch
shows: the unpadded cases are looked at first, so what is left for this one needs padding to show.
"""

from dataclasses import replace

from layerparity.diagnosis.branches import Branches
from layerparity.diagnosis.findings import Located
from parity_core.graph.cuts import Cut
from parity_core.graph.nodes import Value

MOST_LENGTHS_SHOWN = 4


def as_a_fault_of_lengths(found: Located, branches: Branches, cut: Cut, is_padded: bool) -> Located:
    """`found` itself if it is neither kind."""
    fault = found.fault
    if cut.output and _is_a_count(branches.reference.region.result):
        return _wrong_count(found, branches)
    if is_padded and fault.cause != "precision":
        evidence = f"in a padded batch, {fault.evidence}"
        return replace(found, fault=replace(fault, cause="length", evidence=evidence))
    return found


def _is_a_count(value: Value) -> bool:
    return value.array.ndim == 1 and value.array.dtype.kind in "iu" and not value.is_signal


def _wrong_count(found: Located, branches: Branches) -> Located:
    wanted, got = (each.region.array.ravel()[:MOST_LENGTHS_SHOWN].tolist() for each in branches)
    evidence = f"the returned lengths are {wanted} in the reference and {got} in the port"
    fix = "work a length out layer by layer: (n + padding - kernel) // stride + 1"
    if found.confirmed and found.fault.fix:
        fix = f"{found.fault.fix}; {fix}"
    fault = replace(found.fault, cause="length", evidence=evidence, fix=fix)
    return replace(found, fault=fault, confirmed=True)
