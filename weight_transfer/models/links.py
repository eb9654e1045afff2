"""A pairing under way: which tensor fills which, and how it is rearranged.

`Links` is immutable, so the search can try another pairing by making a changed copy. The proof and
the final copy both get the target's weights from `value_for`: one from random values, and the other
from real ones. So what is written is just what was proved.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.layouts import Order, Plan, plans, squeezed
from parity_core.graph.nodes import Graph
from parity_core.layers import Kind, Slot, Weight
from parity_core.layers.tensors import ValueOf
from weight_transfer.models.folding import FoldedKernel
from weight_transfer.models.tensors import NamedTensor
from weight_transfer.pairing import Pairing, Row

# Roles that may fill each other. A table may be tied to an output layer's kernel, transposed.
KERNEL_AND_TABLE, BIAS_AND_OFFSET = {"kernel", "table"}, {"bias", "offset"}
# The largest prime in uint16. A probe that repeats with this period shows any reordering.
PROBE_PERIOD = 65_521


def plans_between(source: NamedTensor, target: NamedTensor) -> list[Plan]:
    """How the source could be laid out as the target, the likeliest first. Empty if it cannot."""
    if source.size != target.size:
        return []
    roles = {source.role, target.role}
    if None in roles or roles == KERNEL_AND_TABLE:  # The layout is not known.
        usual = _usual_orders(len(squeezed(source.shape)))
        found = plans(source.shape, target.shape, strictly=True)
        return sorted(found, key=lambda plan: (not plan.keeps_order, plan.order not in usual))
    if source.role != target.role and roles != BIAS_AND_OFFSET:
        return []
    # Both are in the neutral layout. Axes of size 1 are all that a 1x1 convolution adds.
    may_reshape = source.minor_role or source.role == "scale"
    if not may_reshape and squeezed(source.shape) != squeezed(target.shape):
        return []
    return [plan for plan in plans(source.shape, target.shape, strictly=True) if plan.keeps_order]


def plan_that_equates(a: NamedTensor, b: NamedTensor) -> Plan | None:
    """The layout in which the values that `a` holds are exactly those of `b`."""
    fitting = (p for p in plans_between(a, b) if np.array_equal(p.apply(a.read()), b.read()))
    return next(fitting, None)


def sort_of_link(source: NamedTensor, target: NamedTensor) -> Hashable:
    """The same for all links that are likely to need the same layout."""
    return tuple((t.layer.class_name, t.role or t.weight.own_name) for t in (source, target))


def _usual_orders(rank: int) -> list[Order]:
    """A raw kernel of a convolution is likely in its own framework's layout."""
    if rank <= 2:
        return []
    torch_to_keras = (*range(2, rank), 1, 0)
    keras_to_torch = (rank - 1, rank - 2, *range(rank - 2))
    return [torch_to_keras, keras_to_torch]


@dataclass(frozen=True)
class Links:
    # For each target, the source that fills it.
    sources: Mapping[NamedTensor, NamedTensor]
    unpaired_sources: Sequence[NamedTensor]
    unpaired_targets: Sequence[NamedTensor]
    # A source that needs no target, since the target ties it to another: that other source.
    ties: Mapping[NamedTensor, NamedTensor] = field(default_factory=dict)
    # Which of `plans_between` to use, for one target or for a `sort_of_link`. By default the first.
    plan_choices: Mapping[Hashable, int] = field(default_factory=dict)
    # For a target after a flatten that goes in another order than the source's. Its source's first
    # axis is read as a matrix with this many rows, and transposed.
    flattened_rows: Mapping[NamedTensor, int] = field(default_factory=dict)

    def plan_for(self, target: NamedTensor) -> Plan:
        source = self.sources[target]
        usual_choice = self.plan_choices.get(sort_of_link(source, target), 0)
        options = plans_between(source, target)
        # Links of one sort may have other shapes, and so fewer options.
        return options[self.plan_choices.get(target, usual_choice) % len(options)]

    def exchanged(self, moves: Iterable[tuple[NamedTensor, NamedTensor]]) -> "Links":
        """With each first target taking the source of the second."""
        moved = {taker: self.sources[giver] for taker, giver in moves}
        return replace(self, sources={**self.sources, **moved})

    def changed_from(self, other: "Links") -> list[NamedTensor]:
        """The targets that are filled otherwise than there."""
        return [t for t in self.sources if self._recipe(t) != other._recipe(t)]

    def target_weights(self) -> list[Weight]:
        return list({w.key: w for target in self.sources for w in target.weights}.values())

    def value_for(self, weight: Weight, value_of: ValueOf) -> Array:
        """A target's weight, in its own layout, given the values of the source's."""
        native = weight.read().copy(order="C")
        for target in self._targets_by_weight[weight.key]:
            for slot, values in self._fills(target, value_of):
                if slot.weight.key == weight.key:
                    slot.put(native, values)
        return native

    def real_values(self, source_graph: Graph) -> ValueOf:
        """Those that the source holds, or computes if they are folded kernels."""
        kernels: dict[object, Array] = {
            source: source.in_graph(source_graph)
            for source in self.sources.values()
            if isinstance(source, FoldedKernel)
        }
        return lambda weight: kernels[weight] if weight in kernels else weight.read()

    def pairing(self) -> Pairing:
        """What the user is shown."""
        rows = [self._row(source, target) for target, source in self.sources.items()]
        for extra, paired in self.ties.items():
            rows.append(Row(extra.name, None, f"equals {paired.name}, and the target ties them"))
        rows += [Row(each.name, None, _why_not_copied(each)) for each in self.unpaired_sources]
        rows += [Row(None, each.name, _why_not_copied(each)) for each in self.unpaired_targets]
        return Pairing(tuple(rows))

    @cached_property
    def _targets_by_weight(self) -> dict[int, list[NamedTensor]]:
        found: dict[int, list[NamedTensor]] = {}
        for target in self.sources:
            for weight in target.weights:
                found.setdefault(weight.key, []).append(target)
        return found

    def _recipe(self, target: NamedTensor) -> tuple[NamedTensor, Plan, int | None]:
        return self.sources[target], self.plan_for(target), self.flattened_rows.get(target)

    def _fills(self, target: NamedTensor, value_of: ValueOf) -> list[tuple[Slot, Array]]:
        source = self.sources[target]
        if len(source.slots) == len(target.slots) > 1 and not isinstance(source, FoldedKernel):
            # Slot for slot where both sides have the same ones, so that nothing is merged.
            parts = (slot.arrange(value_of(slot.weight)) for slot in source.slots)
            return list(zip(target.slots, parts, strict=True))
        values = self.plan_for(target).apply(source.read(value_of))
        if rows := self.flattened_rows.get(target):
            unflattened = values.reshape(rows, -1, *values.shape[1:])
            values = unflattened.swapaxes(0, 1).reshape(values.shape)
        return target.fills(values)

    def _row(self, source: NamedTensor, target: NamedTensor) -> Row:
        is_merged = len(source.slots) > len(target.slots)
        steps = []
        if isinstance(source, FoldedKernel):
            steps.append("folded into one kernel")
        elif is_merged:
            steps.append("two biases summed")
        if change := self._change_of_layout(source, target):
            steps.append(change)
        if target in self.flattened_rows:
            steps.append("rows reordered for the flatten")
        if isinstance(target, FoldedKernel):
            steps.append("split into a direction and a length")
        is_exact = not (is_merged or isinstance(target, FoldedKernel))
        return Row(source.name, target.name, ", ".join(steps) or "as it is", is_exact)

    def _change_of_layout(self, source: NamedTensor, target: NamedTensor) -> str | None:
        """What happens to the tensor as each framework stores it."""
        if not (_is_a_whole_weight(source) and _is_a_whole_weight(target)):
            return None if source.shape == target.shape else f"{source.shape} as {target.shape}"
        before, after = source.weight.shape, target.weight.shape
        if not self._reorders(source, target):
            return None if before == after else f"reshaped from {before} to {after}"
        if len(before) < 2:
            return "gates reordered"
        transposed = f"transposed from {before} to {after}"
        return f"{transposed}, gates reordered" if source.layer.kind is Kind.GRU else transposed

    def _reorders(self, source: NamedTensor, target: NamedTensor) -> bool:
        """It copies a probe of counting numbers, and sees whether they stay in order."""
        counting = np.arange(min(source.weight.size, PROBE_PERIOD), dtype=np.uint16)
        probe = np.resize(counting, source.weight.shape)
        copied = np.empty(target.weight.shape, np.uint16)
        target.slots[0].put(copied, self.plan_for(target).apply(source.slots[0].arrange(probe)))
        return not np.array_equal(copied.ravel(), probe.ravel())


def _is_a_whole_weight(tensor: NamedTensor) -> bool:
    return not isinstance(tensor, FoldedKernel) and tensor.size == tensor.weight.size


def _why_not_copied(tensor: NamedTensor) -> str:
    return "not copied: a constant" if tensor.runs else "not copied: it never runs"
