"""The running statistics that a training step leaves.

A *statistic* is a norm's mean or variance, or any other untrained tensor that a step changes. The
two sides' are matched by the values that they hold before the step. Fresh norms all hold the same,
so those are told apart by what the step leaves in them. The values after a step are then judged as
outputs are.

One difference is excused. torch adds the batch's unbiased variance to its running one, and Keras 3
the biased variance, and neither has a switch. So a statistic also passes if the two agree once the
unbiased side's is converted.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from layerparity.checks.counterparts import FilledTensor, filled_tensors, matched
from parity_core.arrays import Array, Arrays, Outputs
from parity_core.gaps import Gap, worst
from parity_core.layers.weights import STATISTICS
from parity_core.operations import Hook, LayerCall, Tensors
from parity_core.pair import Pair
from parity_core.side import Mode, Side

log = logging.getLogger(__name__)

# What a step leaves in each tensor, flattened.
State = dict[FilledTensor, Array]


@dataclass(frozen=True)
class Match:
    name: str
    # The reference's statistic and the port's. One is None if that side has nothing like it.
    sides: tuple[FilledTensor | None, FilledTensor | None]

    @property
    def mixes_conventions(self) -> bool:
        """Whether one side's variance is unbiased, and the other's is not."""
        return len({each.layer.stores_unbiased_variance for each in self.sides if each}) > 1


class StatisticsCheck:
    def __init__(self, pair: Pair, arrays: Arrays) -> None:
        self.pair = pair
        # Whether any case has passed only with the variances converted.
        self.needed_biased_variance = False
        untrained: list[list[FilledTensor]] = []
        after: State = {}
        # Under one convention, so that it can pair fresh norms by what they have seen.
        evidence: State = {}
        for side in pair.sides:
            every = filled_tensors(side, pair.precision.arithmetic)
            tensors = [tensor for tensor in every if not tensor.weight.is_trainable]
            untrained.append(tensors)
            after |= _after_a_step(side, tensors, arrays, pair.mode())
            if any(tensor.layer.stores_unbiased_variance for tensor in tensors):
                evidence |= _after_a_biased_step(side, tensors, arrays, pair.mode())
        evidence = after | evidence
        statistics = {tensor for tensor in after if _is_statistic(tensor, after[tensor])}
        self.matches = _matches(untrained[0], untrained[1], statistics, evidence)

    def gaps(self, arrays: Arrays) -> list[Gap]:
        # The convention that has worked is tried first. That saves runs, and changes no verdict.
        first = self._gaps(arrays, as_biased=self.needed_biased_variance)
        if worst(first).ok or not any(match.mixes_conventions for match in self.matches):
            return first
        if self.needed_biased_variance:
            as_stored, as_biased = self._gaps(arrays, as_biased=False), first
        else:
            as_stored, as_biased = first, self._gaps(arrays, as_biased=True)
        if worst(as_biased).ok:
            log.info("The stored variances are excused, since they agree once both are biased.")
            self.needed_biased_variance = True
        return [
            biased if biased.ok else stored
            for stored, biased in zip(as_stored, as_biased, strict=True)
        ]

    def _gaps(self, arrays: Arrays, as_biased: bool) -> list[Gap]:
        step = _after_a_biased_step if as_biased else _after_a_step

        def view(side: Side, given: Arrays, mode: Mode) -> Outputs:
            which = 1 if side is self.pair.port else 0
            own = {match.name: tensor for match in self.matches if (tensor := match.sides[which])}
            after = step(side, list(own.values()), given, mode)
            return {name: after[tensor] for name, tensor in own.items()}

        return self.pair.judge(view)(arrays) if self.matches else []


def _is_statistic(tensor: FilledTensor, after: Array) -> bool:
    """A plain tensor may be called "mean" and be a constant, as in Keras's `Normalization`."""
    is_of_a_norm = tensor.unit is not None and tensor.role in STATISTICS
    return is_of_a_norm or not np.array_equal(after, tensor.values)


def _matches(
    ours: list[FilledTensor],
    theirs: list[FilledTensor],
    statistics: set[FilledTensor],
    evidence: State,
) -> list[Match]:
    """Of untrained tensors. A pair counts if either of the two is a statistic."""
    pairs = matched(ours, theirs, evidence.__getitem__)
    by_value = [Match(_name(a), (a, b)) for a, b in pairs if a in statistics or b in statistics]
    unpaired = statistics - {tensor for pair in pairs for tensor in pair}
    our_rest = [tensor for tensor in ours if tensor in unpaired]
    their_rest = [tensor for tensor in theirs if tensor in unpaired]
    return by_value + _matches_by_order(our_rest, their_rest)


def _matches_by_order(ours: list[FilledTensor], theirs: list[FilledTensor]) -> list[Match]:
    """For statistics that differ before any step, or that only one side keeps."""
    matches, remaining = [], list(theirs)
    for own in ours:
        alike = (each for each in remaining if each.role == own.role and each.size == own.size)
        if other := next(alike, None):
            log.info("%s is paired with %s by order alone.", own.weight.name, other.weight.name)
            remaining.remove(other)
        matches.append(Match(_name(own), (own, other)))
    return matches + [Match(f"{_name(each)} in the port", (None, each)) for each in remaining]


def _after_a_step(side: Side, tensors: Sequence[FilledTensor], arrays: Arrays, mode: Mode) -> State:
    values = side.state_after(arrays, [each.weight for each in tensors], mode) if tensors else []
    return {
        tensor: tensor.slots[0].arrange(native).ravel()
        for tensor, native in zip(tensors, values, strict=True)
    }


def _after_a_biased_step(
    side: Side, tensors: Sequence[FilledTensor], arrays: Arrays, mode: Mode
) -> State:
    """What the step would leave if the side stored biased variances."""
    if not any(tensor.layer.stores_unbiased_variance for tensor in tensors):
        return _after_a_step(side, tensors, arrays, mode)
    sizes = _OutputSizes()
    after = _after_a_step(side, tensors, arrays, replace(mode, hooks=(*mode.hooks, sizes)))
    if side.has_stand_in:  # Counting took a hook, and so ran other code.
        after = _after_a_step(side, tensors, arrays, mode)
    return {each: _as_biased(each, after[each], sizes.by_path[each.layer.path]) for each in tensors}


class _OutputSizes(Hook):
    def __init__(self) -> None:
        # For each layer, how many values each of its calls returned.
        self.by_path: dict[str, list[int]] = defaultdict(list)

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        if outputs:
            self.by_path[call.path].append(int(math.prod(getattr(outputs[0], "shape", ()))))


def _as_biased(tensor: FilledTensor, after: Array, output_sizes: list[int]) -> Array:
    """Of n samples, the biased variance is less than the unbiased one by 1 part in n."""
    if not (output_sizes and tensor.role == "variance" and tensor.layer.stores_unbiased_variance):
        return after
    momentum = tensor.layer.settings.get("momentum") or 0
    kept = momentum ** len(output_sizes) * tensor.values
    samples = max(output_sizes[0] // after.size, 1)
    return (after - (after - kept) / samples).astype(after.dtype)


def _name(tensor: FilledTensor) -> str:
    return f"the stored {tensor.role} of {tensor.layer.path!r}"
