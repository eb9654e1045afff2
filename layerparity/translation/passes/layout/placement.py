"""A tensor that is held with its axes in another order than the original's, or without some."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Value
from parity_core.vocabulary import Op

Order = tuple[int, ...]


@dataclass(frozen=True)
class Placed:
    """`held` has the original's axes `order`. The rest of its `rank` axes have size 1."""

    held: Value
    order: Order
    rank: int

    @property
    def whole_order(self) -> Order:
        """With each absent axis as near its own place as can be."""
        order = list(self.order)
        for axis in range(self.rank):
            if axis not in order:
                order.insert(min(axis, len(order)), axis)
        return tuple(order)

    def in_order(self, build: Builder, wanted: Iterable[int]) -> "Placed":
        """Held with just these axes, by a transposition and new axes where it must."""
        order, held = tuple(wanted), self.held
        moves = [self.order.index(axis) for axis in order if axis in self.order]
        if moves != sorted(moves):
            held = build.inline(Op.PERMUTE, rearranged(held, moves), x=held, order=moves)
        if new := [place for place, axis in enumerate(order) if axis not in self.order]:
            sources = iter(range(held.rank))
            wider = [None if place in new else next(sources) for place in range(len(order))]
            held = build.inline(Op.UNSQUEEZE, rearranged(held, wider), x=held, axes=new)
        return Placed(held, order, self.rank)

    def plain(self, build: Builder) -> "Placed":
        return self.in_order(build, range(self.rank))

    def whole(self, build: Builder) -> "Placed":
        return self.in_order(build, self.whole_order)

    def ending_in(self, build: Builder, last: Sequence[int]) -> "Placed":
        return self.in_order(build, [*(a for a in self.whole_order if a not in last), *last])

    def broadcast_to(self, rank: int) -> "Placed":
        """As broadcasting sees it among tensors of that rank."""
        return Placed(self.held, tuple(axis + rank - self.rank for axis in self.order), rank)

    def order_without(self, gone: Iterable[int]) -> Order:
        """That of a result which lacks these axes."""
        gone = set(gone)
        kept = (axis for axis in self.order if axis not in gone)
        return tuple(axis - sum(other < axis for other in gone) for axis in kept)


def rearranged(value: Value, axes: Sequence[int | None]) -> Value:
    """A new value that has these of its axes. None stands for a new one."""
    shape = value.shape or ()
    return replace(
        value,
        shape=tuple(1 if axis is None else shape[axis] for axis in axes),
        free=frozenset(place for place, axis in enumerate(axes) if axis in value.free),
        step=None,
        array=None,
        names={scope: list(names) for scope, names in value.names.items()},
    )
