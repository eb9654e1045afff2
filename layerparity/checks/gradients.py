"""The gradients of the inputs and of every weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from layerparity.checks.counterparts import Stored, matched, same_values, stored_in
from parity_core.arrays import Array, Arrays, Outputs, generator_for, is_float
from parity_core.gaps import Gap
from parity_core.noise import MARGIN
from parity_core.pair import Pair
from parity_core.rounding import Shaken, shaken
from parity_core.side import PLAIN, Capability, Cotangent, Gradients, Mode, Side

# Rounding can put a value on either side of a kink. A real fault survives a small step.
KINK_RETRIES = 4
# Far enough from 1 to round anew. So near that a clipped gradient, which ignores them, is no noise.
LOSS_FACTORS = (1.03, 0.97, 1.05, 0.95, 1.07, 0.93, 1.09, 0.91)


def random_cotangent(real: Outputs, mode: Mode = PLAIN) -> Cotangent:
    """Random, because a plain sum has no gradient through a norm or a softmax. Each output has
    its own, or a branch that adds to one and takes from another would cancel. It is drawn with the
    axis of padding first, so that more padding only adds to it. `real` masks the padding."""

    def cotangent(name: str, y: Array) -> Array:
        order = (1, 0, *range(2, y.ndim)) if y.ndim > 1 else tuple(range(y.ndim))
        shape = [y.shape[axis] for axis in order]
        drawn = generator_for(name).standard_normal(shape, np.float32)
        weights = np.asarray(np.asarray(drawn).transpose(order) * real.get(name, 1), y.dtype)
        # Through ReLUs and sums, a shaken forward pass leaves the backward one as it was.
        return shaken(weights, mode.rounding.look) if isinstance(mode.rounding, Shaken) else weights

    return cotangent


@dataclass(frozen=True, eq=False)
class Group:
    """Tensors that hold the same values on the two sides, in any order. One side may have none."""

    name: str
    sides: tuple[Sequence[Stored], Sequence[Stored]]

    def gradient(self, side: int, found: Gradients) -> Array:
        """In an order that is the same for both sides."""
        if not self.sides[side]:
            return np.zeros(sum(each.values.size for each in self.sides[1 - side]), np.float32)
        values = np.concatenate([gradient_of(each, found).ravel() for each in self.sides[side]])
        if self._orders is None:
            return values
        order, tied, ranks = self._orders[side]
        values = values[order]
        values[tied] = values[tied][np.lexsort((values[tied], ranks))]
        return values

    @cached_property
    def _orders(self) -> list[tuple[Array, Array, Array]] | None:
        """For each side: the order of its values, the places of ties in it, and their values."""
        if not all(self.sides):
            return None
        ours, theirs = (np.concatenate([each.comparable for each in side]) for side in self.sides)
        if np.array_equal(ours, theirs) and ours.min() < ours.max():
            return None
        orders = []
        for values in (ours.astype(np.float64), theirs.astype(np.float64)):
            order = np.argsort(values)
            steps = np.diff(values[order]) == 0
            tied = np.flatnonzero(np.r_[steps, False] | np.r_[False, steps])
            orders.append((order, tied, values[order][tied]))
        return orders


def gradient_of(stored: Stored, found: Gradients) -> Array:
    """Both of torch's LSTM biases get the gradient of their sum, so one will do."""
    slot = stored.slots[0]
    gradient = found.weights.get(slot.weight.key)
    return np.zeros(slot.shape, slot.weight.dtype) if gradient is None else slot.arrange(gradient)


class GradientCheck:
    def __init__(self, pair: Pair, arrays: Arrays) -> None:
        for side in pair.sides:
            if not side.can(Capability.DIFFERENTIATE):
                raise ValueError(
                    f"the {pair.role_of(side)} has no gradients; pass a module, a layer, or a "
                    "function from tensors to tensors"
                )
        self.pair = pair
        first = [side.gradients(arrays, random_cotangent({}), pair.mode()) for side in pair.sides]
        stored = [stored_in(side, pair.precision.arithmetic) for side in pair.sides]
        gradients = {
            s: gradient_of(s, g) for side, g in zip(stored, first, strict=True) for s in side
        }
        pairs = matched(stored[0], stored[1], gradients.__getitem__)
        self.groups = [Group(_name(a), ([a], [b])) for a, b in pairs]
        paired = {each for both in pairs for each in both}
        left = [[each for each in side if each not in paired] for side in stored]
        live = [[each for each in side if gradients[each].any()] for side in left]
        pools = [np.sort(np.concatenate([each.in_order for each in side])) for side in live if side]
        if len(pools) == 2 and same_values(*pools):  # Fused here, and split there.
            self.groups.append(Group(_name(live[0][0]), (live[0], live[1])))
            left = [
                [each for each in side if each not in pool]
                for side, pool in zip(left, live, strict=True)
            ]
        self.groups += [Group(_name(each), ([each], [])) for each in left[0]]
        self.groups += [Group(f"{_name(each)} of the port", ([], [each])) for each in left[1]]

    def gaps(self, arrays: Arrays, real: Outputs) -> list[Gap]:
        def view(side: Side, given: Arrays, mode: Mode, factor: float = 1) -> Outputs:
            cotangent = random_cotangent(real, mode)
            found = side.gradients(given, lambda name, y: cotangent(name, y) * factor, mode)
            return self.by_layer(side, given, found)

        gaps = self.pair.judge(view, retries=KINK_RETRIES, has_kinks=True)(arrays)
        cancelled = {gap.output for gap in gaps if not gap.ok and not gap.problem}
        for side in self.pair.sides:
            cancelled = _only_rounding(cancelled, partial(view, side, arrays, self.pair.mode()))
        return [Gap(gap.output) if gap.output in cancelled else gap for gap in gaps]

    def by_layer(self, side: Side, arrays: Arrays, found: Gradients) -> Outputs:
        """One vector a layer, so that a bias whose true gradient is 0 has a fair scale."""
        layers: dict[str, list[Array]] = {}
        for group in self.groups:
            layers.setdefault(group.name, []).append(group.gradient(side is self.pair.port, found))
        inputs = {
            f"gradient of input {index}": found.inputs.get(index, np.zeros_like(array))
            for index, array in enumerate(arrays)
            if is_float(array)
        }
        return {name: np.concatenate(parts) for name, parts in layers.items()} | inputs


def _only_rounding(names: set[str], gradients: Callable[[float], Outputs]) -> set[str]:
    """Those that cancel to 0, as before a norm of one value. A true gradient grows in proportion
    to the loss, and what rounding leaves of a sum does not."""
    first = gradients(1) if names else {}
    sizes = {name: np.abs(first[name]).max(initial=0) for name in names}
    found = {name for name in names if not sizes[name]}
    undecided = names - found
    for factor in LOSS_FACTORS:
        again = gradients(factor) if undecided else {}
        moved = {n: np.abs(again[n] / factor - first[n]).max() / sizes[n] for n in undecided}
        found |= {name for name in undecided if MARGIN * moved[name] >= 1}
        undecided = {name for name in undecided - found if moved[name] > abs(factor - 1) / 2}
    return found


def _name(stored: Stored) -> str:
    return f"gradient of {stored.layer.path!r}"
