"""Choosing the order in which each tensor's axes are held, so that few transpositions are written.

The original transposes to suit its own layers, and the target's may want the opposite. So a
transposition or a new axis is not carried out where it stands. It only changes how the tensor is
`Placed`. Each later step then asks for the least that it needs, by its family: a pointwise one for
nothing, a reduction for all axes in any order, and a convolution for the target's channel order.
Only then is a transposition put in, so images stay channels-last from one convolution to the next.

Afterwards every step is about tensors as they are held, and its axes are renumbered to suit.
"""

from collections.abc import Sequence
from typing import Any

from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Program, Scope, Step, is_tensor, mapped
from layerparity.translation.passes.layout.placement import Order, Placed
from layerparity.translation.passes.layout.steps import Holding, StepLayout, share_names
from layerparity.translation.passes.routing import Routes
from layerparity.translation.passes.target import Target
from parity_core.vocabulary import Op


def lay_out(program: Program, target: Target) -> None:
    inputs = {x: Placed(x, tuple(range(x.rank)), x.rank) for x in program.root.arguments}
    layout = _Layout(Holding.of(inputs, target), Routes(program))
    layout.run(program.root)
    program.output = mapped(lambda leaf: layout.held(leaf, None, program.root), program.output)


class _Layout:
    """Of one module's call, with its blocks."""

    def __init__(self, holding: Holding, routes: Routes) -> None:
        self.holding, self.places, self.routes = holding, holding.places, routes

    def run(self, scope: Scope) -> None:
        items, scope.items = scope.items, []
        for item in items:
            if isinstance(item, Scope):
                self._call(item, scope)
            elif item.op is Op.BRANCH:
                self._branch(item)
            elif item.op is Op.LOOP:
                self._loop(item)
            elif item.op is Op.PARAMETERS:  # Its loop has placed them.
                scope.items.append(item)
            else:
                StepLayout(self.holding, item).run()

    def held(self, leaf: Any, order: Order | None, scope: Scope) -> Any:
        """A tensor with its axes in this order, or in the original's. A number stays as it is."""
        if not is_tensor(leaf):
            return leaf
        held = self.places[leaf].in_order(Builder(scope), order or range(leaf.rank)).held
        share_names(leaf, held)
        return held

    def _order_of(self, leaf: Any) -> Order | None:
        return self.places[leaf].whole_order if is_tensor(leaf) else None

    def _call(self, inner: Scope, outer: Scope) -> None:
        """Tensors cross between classes with all their axes, in whatever order they have."""
        taken = filter(is_tensor, self.routes.taken_by(inner))
        given = {value: self.places[value].whole(Builder(outer)) for value in taken}
        outer.items.append(inner)
        within = _Layout(Holding.of(given, self.holding.target), self.routes)
        within.run(inner)
        made = filter(is_tensor, self.routes.given_by(inner))
        results = {value: within.places[value].whole(Builder(inner)) for value in made}
        for value, placed in (given | results).items():
            share_names(value, placed.held)
        for placed in results.values():
            self.holding.ages.setdefault(placed.held, len(self.holding.ages))
        self.places |= results
        inner.results = [results[each].held if each in results else each for each in inner.results]
        arguments, inner.arguments = inner.arguments, {}
        for value, name in arguments.items():
            inner.arguments.setdefault(given[value].held if value in given else value, name)

    def _branch(self, step: Step) -> None:
        """Both sides give each result in the order that it has on the second, which is often the
        one that does nothing."""
        for block in step.blocks:
            self.run(block)
        orders = list(map(self._order_of, step.blocks[-1].results))
        for block in step.blocks:
            self._give(block, orders)
        step.scope.items.append(step)
        self.holding.hold_results(step, orders)

    def _loop(self, step: Step) -> None:
        """A state keeps the order that it comes in."""
        (body,), states, axes = step.blocks, step.arguments["states"], step.arguments["axes"]
        orders = list(map(self._order_of, states))
        step.arguments["states"] = [
            self.held(first, order, step.scope) for first, order in zip(states, orders, strict=True)
        ]
        self.holding.hold_results(next(body.steps()), [None, *orders])
        self.run(body)
        of_pieces = [self.places[piece].whole_order for piece in body.results[len(states) :]]
        step.arguments["axes"] = [o.index(axis) for o, axis in zip(of_pieces, axes, strict=True)]
        self._give(body, [*orders, *of_pieces])
        step.scope.items.append(step)
        self.holding.hold_results(step, [*orders, *of_pieces])

    def _give(self, block: Scope, orders: Sequence[Order | None]) -> None:
        pairs = zip(block.results, orders, strict=True)
        block.results = [self.held(result, order, block) for result, order in pairs]
