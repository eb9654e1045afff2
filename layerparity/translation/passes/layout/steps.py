"""What each step asks of the order in which its operands' axes are held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Step, Value, is_tensor, mapped
from layerparity.translation.passes.layout.placement import Order, Placed, rearranged
from layerparity.translation.passes.target import Target
from parity_core.vocabulary import Family, Op

ALL = slice(None)


@dataclass
class Holding:
    """How the tensors of one module's call are held."""

    places: dict[Value, Placed]
    target: Target
    # For each held tensor that is no weight, how many the call had before it.
    ages: dict[Value, int]

    @classmethod
    def of(cls, given: dict[Value, Placed], target: Target) -> "Holding":
        return cls(dict(given), target, {x.held: age for age, x in enumerate(given.values())})

    def hold_results(self, step: Step, orders: Sequence[Order | None]) -> None:
        """Each in its order, or with None in the original's."""
        for index, (value, order) in enumerate(zip(step.outputs, orders, strict=True)):
            if is_tensor(value):
                order = tuple(range(value.rank)) if order is None else order
                held = step.outputs[index] = replace(rearranged(value, order), step=step)
                self.places[value] = Placed(held, order, value.rank)
                if step.op is not Op.STORED:
                    self.ages[held] = len(self.ages)


def share_names(value: Value, held: Value) -> None:
    for scope, names in list(value.names.items()):
        known = held.names.setdefault(scope, [])
        known += [name for name in names if name not in known]


class StepLayout:
    """Each rule here changes `arguments`, and gives the order of the step's results."""

    def __init__(self, holding: Holding, step: Step) -> None:
        self.holding, self.step, self.places = holding, step, holding.places
        self.build, self.arguments = Builder(step.scope, step), dict(step.arguments)
        # The arguments that a rule has placed. Every other tensor is held as the original's is.
        self._placed: set[str] = set()

    def run(self) -> None:
        step = self.step
        if step.op in _VIEWS:
            placed = self.places[step.outputs[0]] = _VIEWS[step.op](self)
            share_names(step.outputs[0], placed.held)
            return
        rule = _BY_OPERATION.get(step.op) or _BY_FAMILY.get(step.op.family)
        order = rule(self) if rule else None
        step.arguments = {
            name: each if name in self._placed else mapped(self._plain, each)
            for name, each in self.arguments.items()
        }
        step.scope.items.append(step)
        # Further results, such as a layer's last states, are plain unless they are of one kind.
        are_alike = step.op not in (Op.RECURRENT, Op.MASKED_RECURRENT, Op.MULTI_HEAD_ATTENTION)
        orders = [order if are_alike or not index else None for index in range(len(step.outputs))]
        self.holding.hold_results(step, orders)

    def _plain(self, leaf: Any) -> Any:
        return self.places[leaf].plain(self.build).held if is_tensor(leaf) else leaf

    def given(self, name: str = "x") -> Placed:
        return self.places[self.step.arguments[name]]

    def use(self, placed: Placed, name: str = "x") -> Placed:
        self.set(name, placed.held)
        return placed

    def set(self, name: str, argument: Any) -> None:
        self.arguments[name] = argument
        self._placed.add(name)

    def renumber_axes(self, x: Placed) -> None:
        if "axis" in self.arguments:
            self.arguments["axis"] = x.order.index(self.arguments["axis"])
        if "axes" in self.arguments:
            self.arguments["axes"] = [x.order.index(axis) for axis in self.arguments["axes"]]


def _permuted(step: StepLayout) -> Placed:
    x = step.given()
    return replace(x, order=tuple(map(step.arguments["order"].index, x.order)))


def _unsqueezed(step: StepLayout) -> Placed:
    x, rank = step.given(), step.step.outputs[0].rank
    old_axes = [axis for axis in range(rank) if axis not in step.arguments["axes"]]
    return Placed(x.held, tuple(old_axes[axis] for axis in x.order), rank)


def _as_it_is(step: StepLayout) -> Order:
    return step.use(step.given()).order


def _along(step: StepLayout) -> Order:
    x = step.use(step.given().whole(step.build))
    step.renumber_axes(x)
    return x.order


def _reducing(step: StepLayout) -> Order | None:
    axes, x = step.arguments["axes"], step.given()
    if len(axes) == x.rank > 1 and step.step.op in (Op.ARGMAX, Op.ARGMIN):
        return None  # The position counts through all axes, in the original's order.
    _along(step)
    whole = replace(x, order=x.whole_order)
    return whole.order if step.arguments["keepdims"] else whole.order_without(axes)


def _trailing(step: StepLayout) -> Order:
    x = step.given()
    last = range(x.rank - step.arguments.get("rank", 1), x.rank)
    return step.use(x.ending_in(step.build, last)).order


def _of_channels(step: StepLayout) -> Order | None:
    if not step.holding.target.channels_last:
        return None
    x, step.arguments["channels_last"] = step.given(), True
    return step.use(x.in_order(step.build, (0, *range(2, x.rank), 1))).order


def _broadcasting(step: StepLayout) -> Order:
    """All follow the oldest of the largest, so that a residual stream keeps its order."""
    tensors = {name: each for name, each in step.arguments.items() if is_tensor(each)}

    def precedence(name: str) -> tuple[float, ...]:
        x, held = tensors[name], step.given(name).held
        age = step.holding.ages.get(held, float("inf"))
        return -sum(size > 1 for size in x.shape), -x.rank, age

    return _aligned(
        step, {name: step.given(name) for name in tensors}, min(tensors, key=precedence)
    )


def _aligned(step: StepLayout, given: dict[str, Placed], leader: str) -> Order:
    rank = max(x.rank for x in given.values())
    operands = {name: x.broadcast_to(rank) for name, x in given.items()}
    present = {axis for x in operands.values() for axis in x.order}
    order = tuple(axis for axis in operands[leader].whole_order if axis in present)
    for name, x in operands.items():
        # Broadcasting adds the leading axes by itself.
        start = next((place for place, axis in enumerate(order) if axis in x.order), len(order))
        step.use(x.in_order(step.build, order[start:]), name)
    return order


def _broadcast_like(step: StepLayout) -> Order:
    return _aligned(step, {"x": step.given(), "like": step.given("like").whole(step.build)}, "like")


def _broadcast(step: StepLayout) -> None:
    """A size of -1 is counted from the last axis, so absent leading axes need not be made."""
    x, shape = step.given(), step.arguments["shape"]
    start = min(x.order, default=x.rank)
    ones = len(shape) - x.rank + start
    step.arguments["shape"] = [1 if i < ones and n == -1 else n for i, n in enumerate(shape)]
    step.use(x.in_order(step.build, range(start, x.rank)))


def _size(step: StepLayout) -> None:
    x = step.given()
    if step.arguments["axis"] not in x.order:
        x = x.whole(step.build)
    step.renumber_axes(step.use(x))


def _squeeze(step: StepLayout) -> Order:
    x, axes = step.use(step.given()), step.arguments["axes"]
    step.arguments["axes"] = [x.order.index(axis) for axis in axes if axis in x.order]
    return x.order_without(axes)


def _flatten(step: StepLayout) -> Order:
    x, axes = step.given(), tuple(step.arguments["axes"])
    order = x.whole_order
    are_side_by_side = order[order.index(axes[0]) :][: len(axes)] == axes
    x = step.use(x.whole(step.build) if are_side_by_side else x.plain(step.build))
    step.renumber_axes(x)
    return x.order_without(axes[1:])


def _concat(step: StepLayout) -> Order:
    parts = [step.places[each] for each in step.arguments["tensors"]]
    order = max(parts, key=lambda x: len(x.order)).whole_order
    step.set("tensors", [x.in_order(step.build, order).held for x in parts])
    step.arguments["axis"] = order.index(step.arguments["axis"])
    return order


def _pad(step: StepLayout) -> Order:
    order = _along(step)
    step.arguments["widths"] = [step.arguments["widths"][axis] for axis in order]
    return order


def _slice(step: StepLayout) -> Order:
    x, indices = step.given(), step.arguments["indices"]
    if any(index != ALL for axis, index in enumerate(indices) if axis not in x.order):
        x = x.whole(step.build)
    step.arguments["indices"] = [indices[axis] for axis in step.use(x).order]
    return x.order_without(a for a, index in enumerate(indices) if not isinstance(index, slice))


def _take(step: StepLayout) -> Order | None:
    """A list of positions leaves the axes as they are, and a tensor may bring more."""
    is_one_list = [type(each) for each in step.arguments["indices"]] == [list]
    return _along(step) if is_one_list else None


def _windows(step: StepLayout) -> Order:
    """Each window's own axis is made right after the one that it slides along."""
    rank, axis = step.given().rank, step.arguments["axis"]
    return (*range(axis + 1), rank, *range(axis + 1, rank))


def _top_k(step: StepLayout) -> Order:
    x, axis = step.given(), step.arguments["axis"]
    order = (*(each for each in range(x.rank) if each != axis), axis)
    step.renumber_axes(step.use(x.in_order(step.build, order)))
    return order


def _einsum(step: StepLayout) -> None:
    """A transposition goes into the equation."""
    given, arrow, result = step.arguments["equation"].partition("->")
    terms, operands = [], []
    for term, value in zip(given.split(","), step.arguments["operands"], strict=True):
        x = step.places[value]
        if arrow and "." not in term:
            x = x.whole(step.build)
            term = "".join(term[axis] for axis in x.order)
        else:
            x = x.plain(step.build)
        terms.append(term)
        operands.append(x.held)
    step.set("operands", operands)
    step.arguments["equation"] = ",".join(terms) + arrow + result


def _batch_first(step: StepLayout) -> Order:
    order = (0, 1, 2) if step.arguments["batch_first"] else (1, 0, 2)
    step.arguments["batch_first"] = True
    for name in step.arguments.keys() & {"x", "query", "key", "value"}:
        step.use(step.given(name).in_order(step.build, order), name)
    return order


def _stored(step: StepLayout) -> Order | None:
    """A stock layer of a channels-last target holds its kernel as (window..., in, out)."""
    stored = step.arguments["stored"]
    rank = len(stored.shape)
    is_a_kernel = stored.layer is not None and stored.role == "kernel"
    return (*range(2, rank), 1, 0) if is_a_kernel and step.holding.target.channels_last else None


_VIEWS: dict[Op, Callable[[StepLayout], Placed]] = {
    Op.PERMUTE: _permuted,
    Op.UNSQUEEZE: _unsqueezed,
}
_BY_FAMILY: dict[Family, Callable[[StepLayout], Order | None]] = {
    Family.POINTWISE: _as_it_is,
    Family.BROADCASTING: _broadcasting,
    Family.REDUCING: _reducing,
    Family.ALONG: _along,
    Family.TRAILING: _trailing,
    Family.OF_CHANNELS: _of_channels,
}
_BY_OPERATION: dict[Op, Callable[[StepLayout], Any]] = {
    Op.BROADCAST: _broadcast,
    Op.BROADCAST_LIKE: _broadcast_like,
    Op.CONCAT: _concat,
    Op.EINSUM: _einsum,
    Op.FLATTEN: _flatten,
    Op.ITEM: _as_it_is,
    Op.MULTI_HEAD_ATTENTION: _batch_first,
    Op.PAD: _pad,
    Op.RECURRENT: _batch_first,
    Op.SIZE: _size,
    Op.SLICE: _slice,
    Op.SQUEEZE: _squeeze,
    Op.STORED: _stored,
    Op.TAKE: _take,
    Op.TOP_K: _top_k,
    Op.WINDOWS: _windows,
}
