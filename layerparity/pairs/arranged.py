"""A side that takes its inputs, and may give its outputs, in an axis order of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import Array
from weight_transfer.running.noise_rule import distance
from weight_transfer.running.side import Arrays, Outputs, Side

Order = tuple[int, ...]


class ArrangedSide(Side):
    """Callers see the reference's axis order only."""

    def __init__(
        self,
        role: str,
        model: Any,
        keywords: Sequence[str | None],
        training: bool | None,
        input_orders: dict[int, Order],
    ) -> None:
        super().__init__(model, keywords, training)
        self.role, self.input_orders = role, input_orders
        self.output_orders: dict[str, Order] = {}

    def __call__(self, arrays: Arrays) -> Outputs:
        return {name: self.output_back(name, y) for name, y in super().__call__(arrays).items()}

    def tensors(self, arrays: Arrays) -> list[Any]:
        ordered = [
            a.transpose(self.input_orders.get(i, range(a.ndim))) for i, a in enumerate(arrays)
        ]
        return super().tensors(ordered)

    def input_back(self, index: int, array: Array) -> Array:
        return array.transpose(np.argsort(self.input_orders.get(index, range(array.ndim))))

    def output_order(self, name: str, rank: int) -> Order:
        order = self.output_orders.get(name, ())
        return order if len(order) == rank else tuple(range(rank))

    def output_back(self, name: str, array: Array) -> Array:
        return array.transpose(self.output_order(name, array.ndim))

    def settle_output_orders(self, expected: Outputs, actual: Outputs, given: Order | None) -> None:
        """Once for the whole check: each output is in the order of the inputs, or as it is."""
        for name in expected.keys() & actual.keys():
            ours, theirs = actual[name], expected[name]
            undoing = [tuple(map(int, np.argsort(order))) for order in self.input_orders.values()]
            orders = [given] if given else [*undoing, tuple(range(ours.ndim))]
            misfits = {
                order: (
                    sum(a != b for a, b in zip(laid.shape, theirs.shape, strict=False)),
                    distance(laid, theirs),
                )
                for order in orders
                if len(order) == ours.ndim
                for laid in [ours.transpose(order)]
            }
            if misfits and (best := min(misfits, key=misfits.__getitem__)) != tuple(sorted(best)):
                self.output_orders[name] = best
