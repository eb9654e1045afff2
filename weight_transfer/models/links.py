"""A pairing under way: which tensor fills which, and how it is rearranged."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.layouts import Plan, plans
from parity_core.graph.nodes import Graph
from parity_core.layers import Kind, Weight
from weight_transfer.models.folding import Folded
from weight_transfer.models.tensors import Tensor, ValueOf
from weight_transfer.pairing import Pairing, Row

_ALIKE = ({"kernel", "table"}, {"bias", "offset"})


def ways(source: Tensor, target: Tensor) -> list[Plan]:
    """How the source could be laid out as the target, the likeliest first. None if it cannot."""
    roles = {source.role, target.role}
    if source.size != target.size or not (len(roles - {None}) < 2 or roles in _ALIKE):
        return []
    found = plans(source.shape, target.shape, strictly=True)
    if None not in roles and roles != _ALIKE[0]:
        return [
            plan
            for plan in found
            if plan.is_plain
            and (source.follows or _core(source) == _core(target) or source.role == "scale")
        ]
    rank = len(_core(source))
    # A raw kernel of a convolution is likely in its own framework's layout.
    usual = ((*range(2, rank), 1, 0), (rank - 1, rank - 2, *range(rank - 2))) if rank > 2 else ()
    return sorted(found, key=lambda plan: (not plan.is_plain, plan.order not in usual))


def _core(tensor: Tensor) -> tuple[int, ...]:
    """Without the axes of size 1, by which a 1x1 convolution differs from a dense layer."""
    return tuple(size for size in tensor.shape if size != 1)


def habit(source: Tensor, target: Tensor) -> tuple[Any, ...]:
    """What tensors have in common that are laid out alike."""
    return tuple((t.layer.class_name, t.role or t.weights[0].own_name) for t in (source, target))


@dataclass(frozen=True)
class Links:
    """`sources` gives each target tensor's counterpart.

    `choices` picks among the `ways`, for one target or for a `habit`. `rows` has, for a target
    that follows a flatten, how many rows the source's first axis makes, to be read by columns.
    """

    sources: Mapping[Tensor, Tensor]
    left: tuple[Sequence[Tensor], Sequence[Tensor]]
    choices: Mapping[Any, int] = field(default_factory=dict)
    rows: Mapping[Tensor, int] = field(default_factory=dict)
    # Sources that a tie in the target makes one with another, which they equal.
    ties: Mapping[Tensor, Tensor] = field(default_factory=dict)

    def way(self, target: Tensor) -> Plan:
        source = self.sources[target]
        found = ways(source, target)
        return found[
            self.choices.get(target, self.choices.get(habit(source, target), 0)) % len(found)
        ]

    def exchanged(self, moves: Iterable[tuple[Tensor, Tensor]]) -> "Links":
        """With each first target taking the source of the second."""
        return replace(self, sources={**self.sources, **{a: self.sources[b] for a, b in moves}})

    @cached_property
    def _by_weight(self) -> dict[int, list[Tensor]]:
        found: dict[int, list[Tensor]] = {}
        for target in self.sources:
            for weight in target.weights:
                found.setdefault(weight.key, []).append(target)
        return found

    def targets(self) -> list[Weight]:
        return list({w.key: w for target in self.sources for w in target.weights}.values())

    def arranged(self, target: Tensor, values: Array) -> Array:
        values = self.way(target).apply(values)
        if rows := self.rows.get(target):
            values = (
                values.reshape(rows, -1, *values.shape[1:]).swapaxes(0, 1).reshape(values.shape)
            )
        return values

    def value_for(self, weight: Weight, value_of: ValueOf) -> Array:
        """A target's weight, in its own layout, given the values of the source's."""
        native = weight.read().copy(order="C")
        for target in self._by_weight[weight.key]:
            source = self.sources[target]
            if len(source.slots) == len(target.slots) > 1 and not isinstance(source, Folded):
                # Slot for slot where both sides have the same ones, so that nothing is merged.
                fills = [
                    (own, s.arrange(value_of(s.weight)))
                    for own, s in zip(target.slots, source.slots, strict=True)
                ]
            else:
                fills = target.fills(self.arranged(target, source.read(value_of)))
            for slot, values in fills:
                if slot.weight.key == weight.key:
                    slot.put(native, values)
        return native

    def real_source(self, graph: Graph) -> ValueOf:
        kernels: dict[Any, Array] = {
            s: s.in_graph(graph) for s in self.sources.values() if isinstance(s, Folded)
        }
        return lambda weight: kernels[weight] if weight in kernels else weight.read()

    def pairing(self) -> Pairing:
        rows = [self._row(source, target) for target, source in self.sources.items()]
        rows += [
            Row(extra.name, None, f"equals {twin.name}, and the target ties them")
            for extra, twin in self.ties.items()
        ]
        for side, tensors in enumerate(self.left):
            for tensor in tensors:
                why = (
                    "not copied: it never runs"
                    if tensor.order is None
                    else "not copied: a constant"
                )
                rows.append(Row(*(tensor.name, None)[:: 1 - 2 * side], why))  # type: ignore[call-arg,arg-type]
        return Pairing(tuple(rows))

    def _row(self, source: Tensor, target: Tensor) -> Row:
        is_summed = len(source.slots) > len(target.slots)
        steps = [
            "folded into one kernel"
            if isinstance(source, Folded)
            else "two biases summed" * is_summed,
            self._moved(source, target),
            "rows reordered for the flatten" * (target in self.rows),
            "split into a direction and a length" * isinstance(target, Folded),
        ]
        how = ", ".join(filter(None, steps)) or "as it is"
        return Row(source.name, target.name, how, not (is_summed or isinstance(target, Folded)))

    def _moved(self, source: Tensor, target: Tensor) -> str:
        """What happens to the tensor as each framework stores it."""
        shapes = [t.weights[0].shape for t in (source, target)]
        ends = [np.arange(min(t.weights[0].size, _PROBE)) for t in (source, target)]
        if (
            isinstance(source, Folded)
            or isinstance(target, Folded)
            or any(t.size != t.weights[0].size for t in (source, target))
        ):
            return f"{source.shape} as {target.shape}" * (source.shape != target.shape)
        probe = np.resize(ends[0].astype(np.uint16), shapes[0])
        laid = np.empty(shapes[1], np.uint16)
        target.slots[0].put(laid, self.way(target).apply(source.slots[0].arrange(probe)))
        if np.array_equal(laid.ravel(), probe.ravel()):
            return f"reshaped from {shapes[0]} to {shapes[1]}" * (shapes[0] != shapes[1])
        gates = ", gates reordered" * (source.layer.kind is Kind.GRU)
        return (
            f"transposed from {shapes[0]} to {shapes[1]}{gates}"
            if probe.ndim > 1
            else "gates reordered"
        )


# A prime, so that a probe of repeating numbers shows any reordering.
_PROBE = 65_521
