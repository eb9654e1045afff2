"""Weights that differ: the first layer that agrees once it has the other run's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array, sample_of
from parity_core.graph.alignment import Alignment, Patches
from parity_core.graph.cuts import near
from parity_core.graph.healing import healing
from parity_core.graph.nodes import Node
from parity_core.layers import Kind, Layer, Unit
from parity_core.layers.weights import native_values

# The units that hold each weight, by its key.
Units = Mapping[int, Sequence[Unit]]


def units_by_weight(layers: Sequence[Layer]) -> Units:
    found: dict[int, list[Unit]] = {}
    for unit in (unit for layer in layers for unit in layer.units):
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
        """By role, in the driven unit's shapes. A missing bias acts like one of zeros."""
        ours, theirs = (unit.read() for unit in self.units)
        both = {}
        for role in dict.fromkeys([*ours, *theirs]):
            shape = (ours.get(role) if role in ours else theirs[role]).shape  # type: ignore[union-attr]
            default = np.full(shape, role in ("scale", "variance"), np.float32)
            both[role] = ours.get(role, default), theirs.get(role, default).reshape(shape)
        return both

    @cached_property
    def differing(self) -> list[str]:
        # Not exact, since a merged bias may have been summed in another precision.
        return [
            r
            for r, (a, b) in self.values.items()
            if not (np.array_equal(a, b) or np.allclose(a, b, rtol=1e-6, atol=1e-9))
        ]

    @cached_property
    def likeness(self) -> float:
        """The share of values that are equal, in their places or else in any."""
        a, b = (sample_of(each) for each in next(iter(self.values.values())))
        return max(float(np.mean(a == b)), 0.9 * float(np.isin(a, b).mean()))


def weight_cut(
    alignment: Alignment, units: tuple[Units, Units]
) -> tuple[list[Counterparts], Patches] | None:
    ours = _used(near(alignment.lost, 0), units[0])
    theirs = _used(near(alignment.lost_fixed, 1), units[1])
    fitting = [
        Counterparts((unit, other), (node, at))
        for unit, node in ours.items()
        for other, at in theirs.items()
        if _fit(unit, other) and _is_before_norm(node, units[0]) == _is_before_norm(at, units[1])
    ]
    pairs: list[Counterparts] = []
    for pair in sorted(fitting, key=lambda pair: -round(pair.likeness, 1)):
        if not any(pair.units[side] is other.units[side] for other in pairs for side in (0, 1)):
            pairs.append(pair)
    for node in dict.fromkeys(ours.values()):
        changed = [pair for pair in pairs if pair.nodes[0] is node and pair.differing]
        fills = [
            fill
            for pair in changed
            for fill in pair.units[0].filled_with({r: both[1] for r, both in pair.values.items()})
        ]
        staged = {key: array for key, (_, array) in native_values(fills).items()}
        is_new = not staged.keys() <= alignment.patches.weights.keys()
        is_whole = all(set(pair.differing) & set(pair.units[0].roles) for pair in changed)
        if is_new and is_whole and healing(alignment, Patches(weights=staged)):
            return changed, Patches(weights=staged)
    return None


def is_past_a_skipped_layer(
    pair: Counterparts, alignment: Alignment, units: tuple[Units, Units]
) -> bool:
    """One run has fewer layers like these, and its own here is one that the other runs later."""
    graphs = alignment.driven, alignment.fixed
    alike = [
        {unit: node for unit, node in _used(graph.nodes, own).items() if _fit(unit, pair.units[0])}
        for graph, own in zip(graphs, units, strict=True)
    ]
    short = int(len(alike[1]) < len(alike[0]))
    return len(alike[0]) != len(alike[1]) and any(
        not Counterparts((pair.units[short], unit), pair.nodes).differing
        for unit, node in alike[1 - short].items()
        if node.index > pair.nodes[1 - short].index
    )


def _used(nodes: Sequence[Node], units: Units) -> dict[Unit, Node]:
    found: dict[Unit, Node] = {}
    for node in nodes:
        if node.computes:
            for unit in _units_of(node, units):
                found.setdefault(unit, node)
    return found


def _units_of(node: Node, units: Units) -> Iterator[Unit]:
    return (unit for v in node.inputs for weight in v.made_of for unit in units.get(weight.key, ()))


def _fit(ours: Unit, theirs: Unit) -> bool:
    sizes = [
        {slot.role: int(np.prod(slot.shape)) for slot in unit.slots} for unit in (ours, theirs)
    ]
    shared = sizes[0].keys() & sizes[1].keys()
    same_kind = ours.kind is theirs.kind and ours.roles[0] == theirs.roles[0]
    return same_kind and all(sizes[0][role] == sizes[1][role] for role in shared)


def _is_before_norm(node: Node, units: Units) -> bool:
    """Whether a batch norm comes next. If it does on one side only, the other has folded it in."""
    own, waiting = set(_units_of(node, units)), [node]
    while waiting and len(waiting) < 16:
        node = waiting.pop(0)
        others = set(_units_of(node, units)) - own
        if others and node.computes:
            return any(unit.kind is Kind.BATCH_NORM for unit in others)
        if node.computes and not any(value.made_of for value in node.inputs):
            return False
        waiting += [user for value in node.outputs for user in value.users]
    return False
