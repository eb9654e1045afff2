"""The gradients of the inputs and of every weight.

Both sides differentiate the same loss: the sum of their outputs, each element with a random factor.
Their gradients are then judged as outputs are, with one vector for each layer and for each input.

To line two gradients up, the weights are first matched by their values, and each gradient is then
put in the order of its weight's sorted values. That needs no knowledge of either layout. A weight
that has no counterpart is held against zeros.

A gradient that is truly 0, as of a bias before a norm, holds only what rounding leaves of a sum,
and that differs from side to side. It is excused if it does not grow with the loss on either side.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from layerparity.checks.counterparts import FilledTensor, filled_tensors, matched
from parity_core.arrays import Array, Arrays, Outputs, generator_for, is_float, same_bits
from parity_core.compact import step_across
from parity_core.gaps import Gap
from parity_core.layers.matching import same_values
from parity_core.memory import release_freed_memory
from parity_core.noise import MARGIN
from parity_core.pair import Pair
from parity_core.rounding import Perturbed, perturbed
from parity_core.side import PLAIN, Capability, Cotangent, Gradients, Mode, Side

log = logging.getLogger(__name__)

# Rounding can put a value on either side of a kink. A real fault survives a small step.
KINK_RETRIES = 4
# Far enough from 1 to round anew. So near that a clipped gradient, which ignores them, is no noise.
LOSS_FACTORS = (1.03, 0.97, 1.05, 0.95, 1.07, 0.93, 1.09, 0.91)
# A fault in a gradient takes whole rows or columns, as a frozen one does. So where memory is short,
# about one value in this many stands for a kernel that has at least so many.
SAMPLING_STEP, FEWEST_SAMPLED = 16, 65_536


def random_cotangent(real: Outputs, mode: Mode = PLAIN) -> Cotangent:
    """The factors of the loss. They are random, because a plain sum has no gradient through a norm
    or a softmax. `real` masks the padding."""

    def cotangent(name: str, y: Array) -> Array:
        # The axis of padding is drawn first, so that more padding only adds to the factors.
        order = (1, 0, *range(2, y.ndim)) if y.ndim > 1 else tuple(range(y.ndim))
        shape = [y.shape[axis] for axis in order]
        # Each output has its own, or a branch that adds to one and takes from another would cancel.
        drawn = np.asarray(generator_for(name).standard_normal(shape, np.float32))
        factors = np.asarray(drawn.transpose(order) * real.get(name, 1), y.dtype)
        if isinstance(mode.rounding, Perturbed):
            # Through ReLUs and sums, a perturbed forward pass leaves the backward one as it was.
            return perturbed(factors, mode.rounding.run_number)
        return factors

    return cotangent


class _Sorting(NamedTuple):
    """How to put a gradient in the order of its weight's values."""

    order: Array
    # The places, in that order, whose value is not unique, and those values.
    tied_places: Array
    tied_values: Array

    @classmethod
    def of(cls, values: Array) -> "_Sorting":
        order = np.argsort(values)
        in_order = values[order]
        equals_next = np.diff(in_order) == 0
        tied = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
        return cls(order, tied, in_order[tied])

    def apply(self, gradient: Array) -> Array:
        """Where the weight's values are equal, the gradient's own decide."""
        gradient = gradient[self.order]
        tied = gradient[self.tied_places]
        gradient[self.tied_places] = tied[np.lexsort((tied, self.tied_values))]
        return gradient


@dataclass(frozen=True, eq=False)
class Group:
    """Tensors that hold the same values on the two sides, in any order."""

    # That of the vector in which it is judged, along with the other groups of its layer.
    name: str
    # The reference's and the port's. One side may have none.
    sides: tuple[Sequence[FilledTensor], Sequence[FilledTensor]]
    # Whether evenly spread values stand for a large gradient.
    may_sample: bool = False

    def gradient(self, side: int, found: Gradients) -> Array:
        """In an order that is the same for both sides."""
        if not self.sides[side]:
            return np.zeros(sum(each.size for each in self.sides[1 - side]), np.float32)
        if self._step > 1:
            gradient = _gradient_of(self.sides[side][0], found)
            return gradient.flat[:: self._step]
        values = np.concatenate([_gradient_of(each, found).ravel() for each in self.sides[side]])
        return self._sortings[side].apply(values) if self._sortings else values

    @cached_property
    def _step(self) -> int:
        """It is shorter than a row, and meets every column in turn."""
        if not (self.may_sample and self._lie_alike):
            return 1
        shape = self.sides[0][0].shape
        if math.prod(shape) < FEWEST_SAMPLED or len(shape) < 2:
            return 1
        step = step_across(shape, SAMPLING_STEP)
        return step if step <= min(shape[-1], math.prod(shape[:-1])) else 1

    @cached_property
    def _lie_alike(self) -> bool:
        """Values that are all the same are equal in any layout, and so say nothing of it."""
        if not len(self.sides[0]) == len(self.sides[1]) == 1:
            return False
        (ours,), (theirs,) = self.sides
        return bool(ours.ends[0] < ours.ends[1]) and ours.lies_as(theirs)

    @cached_property
    def _sortings(self) -> list[_Sorting] | None:
        """For each side. None if they need no sorting."""
        if not all(self.sides) or self._lie_alike:
            return None
        ours, theirs = (np.concatenate([each.comparable for each in side]) for side in self.sides)
        if np.array_equal(ours, theirs) and ours.min() < ours.max():
            return None
        return [_Sorting.of(values.astype(np.float64)) for values in (ours, theirs)]


class GradientCheck:
    def __init__(self, pair: Pair, arrays: Arrays, may_sample: bool = False) -> None:
        for side in pair.sides:
            if not side.can(Capability.DIFFERENTIATE):
                raise ValueError(
                    f"the {pair.role_of(side)} has no gradients; pass a module, a layer, or a "
                    "function from tensors to tensors"
                )
        self.pair, self._is_short_of_memory = pair, may_sample
        found = [self._of(side, arrays, random_cotangent({}), pair.mode()) for side in pair.sides]
        ours, theirs = (filled_tensors(side, pair.precision.arithmetic) for side in pair.sides)
        gradients = {tensor: _gradient_of(tensor, found[0]) for tensor in ours}
        gradients |= {tensor: _gradient_of(tensor, found[1]) for tensor in theirs}
        groups = _grouped(ours, theirs, gradients)
        self.groups = [replace(group, may_sample=may_sample) for group in groups]
        del gradients
        # The first case need not be differentiated again.
        known = [self.by_layer(side, arrays, found.pop(0)) for side in pair.sides]
        self._first: tuple[Arrays, list[Outputs]] = arrays, known

    def gaps(self, arrays: Arrays, real: Outputs) -> list[Gap]:
        def view(side: Side, given: Arrays, mode: Mode, loss_factor: float = 1) -> Outputs:
            cotangent = random_cotangent(real, mode)
            found = self._of(side, given, lambda name, y: cotangent(name, y) * loss_factor, mode)
            return self.by_layer(side, given, found)

        (first, known), self._first = self._first, ((), [])
        if real or len(first) != len(arrays) or not all(map(same_bits, first, arrays)):
            known.clear()
        gaps = self.pair.judge(view, retries=KINK_RETRIES, has_kinks=True)(arrays, *known)
        excused = {gap.output for gap in gaps if not gap.ok and not gap.problem}
        for side in self.pair.sides:
            excused = _those_that_cancel(excused, partial(view, side, arrays, self.pair.mode()))
        for name in sorted(excused):
            log.info("The %s is excused, since it cancels to 0 on both sides.", name)
        return [Gap(gap.output) if gap.output in excused else gap for gap in gaps]

    def _of(self, side: Side, arrays: Arrays, cotangent: Cotangent, mode: Mode) -> Gradients:
        if self._is_short_of_memory:
            release_freed_memory()
        return side.gradients(arrays, cotangent, mode)

    def by_layer(self, side: Side, arrays: Arrays, found: Gradients) -> Outputs:
        """One vector a layer, so that a bias whose true gradient is 0 has a fair scale."""
        which = 1 if side is self.pair.port else 0
        layers: dict[str, list[Array]] = {}
        for group in self.groups:
            layers.setdefault(group.name, []).append(group.gradient(which, found))
        inputs = {
            f"gradient of input {index}": found.inputs.get(index, np.zeros_like(array))
            for index, array in enumerate(arrays)
            if is_float(array)
        }
        return {name: np.concatenate(parts) for name, parts in layers.items()} | inputs


def _gradient_of(tensor: FilledTensor, found: Gradients) -> Array:
    """Both of torch's LSTM biases get the gradient of their sum, so one will do."""
    gradient = found.weights.get(tensor.weight.key)
    if gradient is None:
        return np.zeros(tensor.shape, tensor.weight.dtype)
    return tensor.slots[0].arrange(gradient)


def _grouped(
    ours: list[FilledTensor], theirs: list[FilledTensor], gradients: Mapping[FilledTensor, Array]
) -> list[Group]:
    """First the pairs, then what matches only when pooled, and then each tensor that is left."""
    groups = [Group(_name(a), ([a], [b])) for a, b in matched(ours, theirs, gradients.__getitem__)]

    def ungrouped(tensors: list[FilledTensor]) -> list[FilledTensor]:
        grouped = {tensor for group in groups for side in group.sides for tensor in side}
        return [tensor for tensor in tensors if tensor not in grouped]

    our_pool = [tensor for tensor in ungrouped(ours) if gradients[tensor].any()]
    their_pool = [tensor for tensor in ungrouped(theirs) if gradients[tensor].any()]
    if our_pool and their_pool and same_values(_pooled(our_pool), _pooled(their_pool)):
        names = ", ".join(tensor.weight.name for tensor in our_pool)
        log.info("The port has %s fused or split otherwise, so they are judged as one.", names)
        groups.append(Group(_name(our_pool[0]), (our_pool, their_pool)))
    groups += [Group(_name(tensor), ([tensor], [])) for tensor in ungrouped(ours)]
    groups += [
        Group(f"{_name(tensor)} of the port", ([], [tensor])) for tensor in ungrouped(theirs)
    ]
    return groups


def _pooled(tensors: list[FilledTensor]) -> Array:
    return np.sort(np.concatenate([tensor.in_order for tensor in tensors]))


def _those_that_cancel(names: set[str], gradients_at: Callable[[float], Outputs]) -> set[str]:
    """Those that are 0 but for rounding, given one side's gradients for any factor on the loss. A
    true gradient grows in proportion to the loss, and what rounding leaves of a sum does not."""
    if not names:
        return set()
    first = gradients_at(1)
    sizes = {name: np.abs(first[name]).max(initial=0) for name in names}
    cancelling = {name for name in names if sizes[name] == 0}
    undecided = names - cancelling
    for factor in LOSS_FACTORS:
        if not undecided:
            break
        again = gradients_at(factor)
        # How far each is from growing in proportion, as a share of its own size.
        noise = {n: np.abs(again[n] / factor - first[n]).max() / sizes[n] for n in undecided}
        cancelling |= {name for name in undecided if MARGIN * noise[name] >= 1}
        # One that followed the factor at least halfway is a true gradient.
        undecided = {name for name in undecided - cancelling if noise[name] > abs(factor - 1) / 2}
    return cancelling


def _name(tensor: FilledTensor) -> str:
    return f"gradient of {tensor.layer.path!r}"
