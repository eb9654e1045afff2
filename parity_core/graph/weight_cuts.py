"""Weights that differ: the first layer that agrees once it has the other run's.

Two frameworks store a kernel in different layouts, so weights are not patched as values are. They
are compared by *unit*, such as a kernel with its bias, in the neutral layout:

1. The units that the earliest lost nodes use are paired across the two runs. A pair must be of one
   kind and size, and those with the most values in common are paired first.
2. For each driven node in run order, its units that differ are given their counterparts' values.
3. If the runs then agree again, those weights are the cut.

A layer that one side skips looks just the same, since the next layer then stands in its place with
other weights. `is_past_a_skipped_layer` tells the two apart.
"""

import logging
import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array, sample_of
from parity_core.graph.alignment import Alignment, Patches
from parity_core.graph.nodes import Node
from parity_core.graph.patching import Recovery, try_patches
from parity_core.graph.sharing import earliest
from parity_core.layers import Kind, Layer, Unit
from parity_core.layers.matching import one_to_one, same_values
from parity_core.layers.weights import native_values

log = logging.getLogger(__name__)

# The units that hold each weight, by its key.
Units = Mapping[int, Sequence[Unit]]

# Two biases that cancel leave this much or less, which no output shows.
NEGLIGIBLE = 1e-9
# A value that is equal but in another place counts for this much, so that one in its place wins.
MISPLACED_WORTH = 0.9
# A norm follows its layer closely. The search for one ends once it has branched this widely.
MOST_BRANCHES_TO_A_NORM = 16


def units_by_weight(layers: Sequence[Layer]) -> Units:
    found: dict[int, list[Unit]] = {}
    for layer in layers:
        for unit in layer.units:
            for key in dict.fromkeys(slot.weight.key for slot in unit.slots):
                found.setdefault(key, []).append(unit)
    return found


@dataclass(frozen=True)
class Counterparts:
    """A unit of the driven run and one of the fixed run, each with the first node that uses it."""

    units: tuple[Unit, Unit]
    nodes: tuple[Node, Node]

    @cached_property
    def values(self) -> dict[str, tuple[Array, Array]]:
        """By role, in the driven unit's shapes. A missing tensor is one that changes nothing."""
        driven, fixed = (unit.read() for unit in self.units)
        both = {}
        for role in dict.fromkeys([*driven, *fixed]):
            shape = driven[role].shape if role in driven else fixed[role].shape
            neutral = np.full(shape, 1 if role in ("scale", "variance") else 0, np.float32)
            both[role] = driven.get(role, neutral), fixed.get(role, neutral).reshape(shape)
        return both

    @cached_property
    def differing(self) -> list[str]:
        """The roles whose values differ."""
        return [role for role, (a, b) in self.values.items() if not same_values(a, b, NEGLIGIBLE)]

    @cached_property
    def likeness(self) -> float:
        """The share of their first tensors' values that are equal, in their places or in any."""
        first_role = next(iter(self.values))
        driven, fixed = map(sample_of, self.values[first_role])
        in_place = float(np.mean(driven == fixed))
        anywhere = float(np.isin(driven, fixed).mean())
        return max(in_place, MISPLACED_WORTH * anywhere)


def weight_cut(
    alignment: Alignment, units: tuple[Units, Units]
) -> tuple[list[Counterparts], Patches] | None:
    """The units that differ at the cut, and the patches that take the driven run past it. `units`
    are the driven run's and the fixed run's."""
    driven = _first_users(earliest(alignment.lost_driven, depth=0), units[0])
    fixed = _first_users(earliest(alignment.lost_fixed, depth=1), units[1])
    pairs = _paired(driven, fixed, units)
    for node in dict.fromkeys(driven.values()):
        differing = [pair for pair in pairs if pair.nodes[0] is node and pair.differing]
        patches = _with_fixed_weights(differing)
        is_new = not patches.weights.keys() <= alignment.patches.weights.keys()
        if not is_new or not all(map(_can_be_patched, differing)):
            continue
        if try_patches(alignment, patches) is not Recovery.NONE:
            log.info("The runs agree again once %s has the other run's weights.", node.label)
            return differing, patches
    return None


def is_past_a_skipped_layer(
    pair: Counterparts, alignment: Alignment, units: tuple[Units, Units]
) -> bool:
    """One run has fewer layers like these, and its own here is one that the other runs later."""
    driven_unit, fixed_unit = pair.units
    driven_node, fixed_node = pair.nodes
    in_driven = _users_of_units_like(driven_unit, alignment.driven.nodes, units[0])
    in_fixed = _users_of_units_like(driven_unit, alignment.fixed.nodes, units[1])

    def runs_later(own: Unit, others: Mapping[Unit, Node], here: Node) -> bool:
        later = (unit for unit, node in others.items() if node.index > here.index)
        return any(not Counterparts((own, unit), pair.nodes).differing for unit in later)

    if len(in_driven) < len(in_fixed):
        return runs_later(driven_unit, in_fixed, fixed_node)
    if len(in_fixed) < len(in_driven):
        return runs_later(fixed_unit, in_driven, driven_node)
    return False


def _paired(
    driven: Mapping[Unit, Node], fixed: Mapping[Unit, Node], units: tuple[Units, Units]
) -> list[Counterparts]:
    possible = {
        (unit, other): Counterparts((unit, other), (user, other_user))
        for unit, user in driven.items()
        for other, other_user in fixed.items()
        if _fit(unit, other)
        # If a batch norm comes next on one side only, the other has folded it into these weights.
        and _is_before_batch_norm(user, units[0]) == _is_before_batch_norm(other_user, units[1])
    }
    # To one decimal, so that run order decides where a few values are equal by chance.
    ranked = sorted(possible, key=lambda both: -round(possible[both].likeness, 1))
    return [possible[both] for both in one_to_one(ranked).items()]


def _with_fixed_weights(pairs: Sequence[Counterparts]) -> Patches:
    fills = []
    for pair in pairs:
        wanted = {role: fixed for role, (_, fixed) in pair.values.items()}
        fills += pair.units[0].filled_with(wanted)
    return Patches(weights={key: array for key, (_, array) in native_values(fills).items()})


def _can_be_patched(pair: Counterparts) -> bool:
    """Not if all that differs is a tensor that the driven unit lacks, such as a bias."""
    return any(role in pair.units[0].roles for role in pair.differing)


def _first_users(nodes: Iterable[Node], units: Units) -> dict[Unit, Node]:
    """The units that these nodes compute with, each with the first node that does."""
    found: dict[Unit, Node] = {}
    for node in nodes:
        if node.computes:
            for unit in _units_of(node, units):
                found.setdefault(unit, node)
    return found


def _users_of_units_like(model: Unit, nodes: Iterable[Node], units: Units) -> dict[Unit, Node]:
    return {unit: node for unit, node in _first_users(nodes, units).items() if _fit(unit, model)}


def _units_of(node: Node, units: Units) -> list[Unit]:
    return [unit for weight in node.weights for unit in units.get(weight.key, ())]


def _fit(a: Unit, b: Unit) -> bool:
    """Whether they are of one kind, with the same sizes in all the roles that both have."""
    if a.kind is not b.kind or a.roles[0] != b.roles[0]:
        return False
    sizes = {slot.role: math.prod(slot.shape) for slot in a.slots}
    other_sizes = {slot.role: math.prod(slot.shape) for slot in b.slots}
    return all(sizes[role] == other_sizes[role] for role in sizes.keys() & other_sizes.keys())


def _is_before_batch_norm(start: Node, units: Units) -> bool:
    """Whether that is the next thing to compute, past moves and the layer's own bias."""
    own = set(_units_of(start, units))
    waiting = deque([start])
    while 0 < len(waiting) < MOST_BRANCHES_TO_A_NORM:
        node = waiting.popleft()
        if node.computes:
            if others := set(_units_of(node, units)) - own:
                return any(unit.kind is Kind.BATCH_NORM for unit in others)
            if not node.applies_weights:
                return False
        waiting.extend(user for value in node.outputs for user in value.users)
    return False
