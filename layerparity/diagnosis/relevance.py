"""Differences that are no faults of their own.

Two runs may differ in their padding, or in how far below zero a mask lies, and still give the same
outputs. Such a cut matters only if patching it changes a real output. And past a mask that hides
everything, any two values look alike, so a cut between blank values says nothing of its layer.
"""

import logging

from layerparity.diagnosis.branches import MASKED, Branch, Branches
from layerparity.diagnosis.findings import Finding
from parity_core.arrays import Array
from parity_core.divergence import Divergence
from parity_core.graph.cuts import Cut
from parity_core.graph.likeness import collapsed, misfit, numbers
from parity_core.graph.regions import Region

log = logging.getLogger(__name__)

# Fewer values than this may be equal by chance.
FEWEST_TO_BE_BLANK = 3


def matters_once_patched(divergence: Divergence, cut: Cut, is_padded: bool) -> bool:
    """Patch the run at the cut, and say whether that changed a real output."""
    alignment = divergence.alignment
    if cut.output:
        alignment.drop(cut.output)
        return True
    before = [(sink, alignment.array(sink.driven)) for sink in alignment.failing_sinks]
    divergence.apply(cut.patches)
    is_between_masks = _is_additive_mask(cut.driven) and _is_additive_mask(cut.fixed)
    was_traced_again = divergence.alignment is not alignment
    if was_traced_again or not (is_padded or is_between_masks):
        return True
    # A mask of -1e4 rounds the scores that it is added to, so half of their digits may change.
    least = divergence.tolerance**0.5 if is_between_masks else divergence.tolerance
    for sink, old in before:
        if _has_changed(old, alignment.array(sink.driven), sink.real, least):
            return True
    log.info("Passed over, since it lies in padding or in a mask, and changes no real output")
    return False


def is_blanked_out(
    branches: Branches, finding: Finding, is_first: bool, awaits_padded_case: bool
) -> bool:
    """A blank value at a later cut follows from an earlier fault. At the first cut it may follow
    from a wrong mask, whose making only a padded case shows."""
    blank = [branch for branch in branches if _is_blank(branch)]
    if not is_first:
        return bool(blank)
    return awaits_padded_case and not _blames_a_mask(finding) and any(map(_uses_a_mask, blank))


def _is_additive_mask(region: Region) -> bool:
    array = region.array
    is_very_low = array.dtype.kind == "f" and array.min(initial=0) < MASKED
    return bool(is_very_low) and not region.result.is_signal


def _has_changed(old: Array | None, new: Array | None, real: Array | None, least: float) -> bool:
    if old is None or new is None:
        return True
    if real is not None:
        old, new = old[real], new[real]
    return misfit(old, new) > least


def _is_blank(branch: Branch) -> bool:
    """Whether a signal is uniform, or has only a value for each channel left."""
    result, array = branch.region.result, numbers(branch.region.array)
    if not result.is_signal or array.size < FEWEST_TO_BE_BLANK:
        return False
    distinct = collapsed(array, branch.tolerance)
    is_one_row_repeated = distinct.squeeze().ndim <= 1 and array.squeeze().ndim > 2
    return distinct.size == 1 or (result.varies and is_one_row_repeated)


def _blames_a_mask(finding: Finding) -> bool:
    results = (node.outputs[0] for node in finding.culprits if node and node.outputs)
    return any(not value.is_signal for value in results)


def _uses_a_mask(branch: Branch) -> bool:
    operands = (value for node in branch.computing for value in node.inputs)
    return any(value.varies and not value.is_signal for value in operands)
