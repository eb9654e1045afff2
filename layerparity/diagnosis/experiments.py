"""Changing one thing in a region, until the other side's value appears."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from layerparity.diagnosis.findings import REFERENCE, Branch
from layerparity.diagnosis.knobs import Knob, knobs_of
from layerparity.diagnosis.operators import INVERTED, LEFT_OUT, other_operators
from parity_core.arrays import Array
from parity_core.graph.likeness import numbers
from parity_core.graph.nodes import Node

# A larger region is tried at both of its ends only.
MOST_NODES = 60
FIT_STEPS = 12


@dataclass(frozen=True)
class Cure:
    """With `what` of `node` as `new` in place of `old`, the region gives the other side's value."""

    node: Node
    what: str
    old: Any
    new: Any
    knob: Knob | None = None


def find_cure(branch: Branch, likely: Sequence[float]) -> Cure | None:
    """`likely` are numbers to try before any is fitted: those that the other side uses."""
    region = branch.region
    # The steps of a recurrent layer are many, and its settings are compared as such.
    layers = ((node, branch.layer(node.call)) for node in region.nodes if node.replay)
    nodes = [node for node, layer in layers if not (layer and layer.kind.is_recurrent)]
    nodes = (
        nodes if len(nodes) <= MOST_NODES else nodes[: MOST_NODES // 2] + nodes[-MOST_NODES // 2 :]
    )
    knobs = [knob for node in nodes for knob in knobs_of(node, region.operands(node))]

    def turned(knob: Knob, value: Any) -> Array | None:
        return region.run({knob.node: knob.set_to(value)})

    if not region.can_run:
        return None
    for knob in knobs:
        for value in knob.choices:
            if branch.agrees(turned(knob, value)):
                return Cure(knob.node, knob.name, knob.value, value, knob)
    # An epsilon first, since a faint fault in it can pass for a factor.
    for knob in sorted((k for k in knobs if k.is_number), key=lambda k: not k.is_epsilon):
        if (value := _fitted(branch, knob.value, partial(turned, knob), likely)) is not None:
            return Cure(knob.node, knob.name, knob.value, value, knob)
    for value in region.entering():
        mask = region.arrays[value]
        if (
            mask is not None
            and mask.dtype == bool
            and branch.agrees(region.run(given={value: ~mask}))
        ):
            return Cure(
                next(n for n in region.nodes if value in n.inputs), "the mask", None, INVERTED
            )
    others = [(node, *other) for node in nodes for other in other_operators(node)]
    if (
        branch.side == REFERENCE
    ):  # That the port lacks a mask says more than how to make it all true.
        others.sort(key=lambda other: not (other[1] == LEFT_OUT and other[0].outputs[0].is_signal))
    for node, new, change in others:
        if branch.agrees(region.run({node: change})):
            return Cure(node, "the operation", node.name, new)
    return next(_exchanges(branch), None)


def partial_results(branch: Branch) -> Iterator[tuple[Node | None, Array]]:
    """The region's result as it is, and with each of its paddings changed."""
    region = branch.region
    yield None, region.array
    for node in region.nodes[:MOST_NODES]:
        for knob in knobs_of(node, region.operands(node)) if node.replay else ():
            for value in knob.choices if knob.is_padding else ():
                if (result := region.run({node: knob.set_to(value)})) is not None:
                    yield node, result


def _exchanges(branch: Branch) -> Iterator[Cure]:
    region = branch.region
    entering = [
        (v, a) for v in region.entering() if (a := region.arrays[v]) is not None and a.size > 1
    ]
    for (first, a), (second, b) in islice(combinations(entering, 2), 60):
        if (
            a.shape == b.shape
            and a.dtype == b.dtype
            and branch.agrees(region.run(given={first: b, second: a}))
        ):
            user = next(
                node for node in region.nodes if first in node.inputs or second in node.inputs
            )
            yield Cure(user, "two operands", first, second)


def _fitted(
    branch: Branch,
    start: float,
    result_with: Callable[[float], Array | None],
    likely: Sequence[float],
) -> float | None:
    for value in dict.fromkeys(likely):
        if value != start and branch.agrees(result_with(value)):
            return value
    if branch.wanted is None:
        return None
    wanted = numbers(branch.wanted).astype(np.float64)
    usable = np.abs(wanted) < 1e30

    def residual(value: float) -> Array | None:
        result = result_with(value)
        if result is None or result.shape != wanted.shape:
            return None
        return np.where(usable, numbers(result) - wanted, 0).ravel()

    points = [(start, np.where(usable, numbers(branch.region.array) - wanted, 0).ravel())]
    first = np.linalg.norm(points[0][1])
    for step in (abs(start) / 10, 1e-6, 1e-4, 1e-2, 1.0):
        moved = residual(start + step) if step >= abs(start) / 10 and step else None
        if moved is not None and np.linalg.norm(moved - points[0][1]) > first / 50:
            points.append((start + step, moved))
            break
    for count in range(FIT_STEPS if len(points) > 1 else 0):
        points = sorted(points, key=lambda point: float(np.linalg.norm(point[1])))[:2]
        (best, left), (other, theirs) = points
        slope = (theirs - left) / (other - best)
        size = float(np.linalg.norm(left))
        if not slope.any() or size < first * 1e-7 or (count > 2 and size > first * 0.7):
            break
        value = best - float(slope @ left / (slope @ slope))
        value = best / 8 if value * start < 0 and (count < 2 or abs(start) < 1e-2) else value
        if not np.isfinite(value) or value in (best, other) or (found := residual(value)) is None:
            break
        points.append((value, found))
    best, left = min(points, key=lambda point: float(np.linalg.norm(point[1])))
    if np.linalg.norm(left) > first / 4:
        return None
    roundest = (0.0, *(float(f"{best:.{digits}g}") for digits in (1, 2, 3, 4, 7)))
    return next((value for value in roundest if branch.agrees(result_with(value))), None)
