"""What inference cannot show: gradients, and the statistics that a training step leaves.

The two sides may lay a weight out in any order, so its elements are matched by their values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerparity.gradients import gradients, random_cotangent
from layerparity.pairs.arranged import ArrangedSide
from weight_transfer.layers import units_in_run_order
from weight_transfer.layers.unit import CUSTOM, Unit
from weight_transfer.running.frameworks import Array, framework_of, is_float, is_state, to_numpy
from weight_transfer.running.intercept import intercept
from weight_transfer.running.noise_rule import Gap, Runner
from weight_transfer.running.side import Arrays, Outputs

GRADIENT, STATISTICS, BIASED = "gradient of ", "statistics of ", ", with biased variance"


@dataclass(frozen=True, eq=False)
class Weight:
    unit: Unit
    role: str
    values: Array


@dataclass(frozen=True)
class Group:
    """Weights that hold the same values on the two sides. Either side may have none."""

    layer: str
    of_side: dict[str, list[Weight]]


class Learning:
    def __init__(self, reference: ArrangedSide, port: ArrangedSide, arrays: Arrays) -> None:
        ours, theirs = (
            [
                Weight(unit, role, values.ravel())
                for part in units_in_run_order(side, arrays)
                for unit in part
                for role, values in unit.read().items()
            ]
            for side in (reference, port)
        )
        self.groups = _grouped(ours, theirs, reference.inventory.name)

    def gradients(self, counted: Outputs, side: Any) -> Runner:
        """`counted` is 1 for each output value that enters the loss, and 0 for padding."""

        def cotangent(name: str, shape: tuple[int, ...]) -> Array:
            order = side.output_order(name, len(shape))
            drawn = random_cotangent(name, tuple(shape[axis] for axis in order))
            return (drawn * counted[name]).transpose(np.argsort(order))

        def run(arrays: Arrays) -> Outputs:
            floats = [index for index, array in enumerate(arrays) if is_float(array)]
            weights = [
                slot.variable
                for group in self.groups
                for weight in group.of_side[side.role]
                for slot in weight.unit.slots_for(weight.role)
            ]
            with side.prepared():
                tensors = side.tensors(arrays)
                inputs = [tensors[index] for index in floats]
                found = gradients(lambda: side.forward(tensors), inputs, weights, cotangent)
            of = dict(zip(map(id, weights), found[len(floats) :], strict=True))

            def gradient_of(weight: Weight) -> Array:
                # Both of torch's LSTM biases get the gradient of their sum, so one will do.
                slot = weight.unit.slots_for(weight.role)[0]
                return slot.arrange(of[id(slot.variable)])

            of_inputs = {
                f"{GRADIENT}input {index}": side.input_back(index, gradient)
                for index, gradient in zip(floats, found, strict=False)
            }
            return _by_layer(GRADIENT, self.groups, side, gradient_of) | of_inputs

        return run

    def statistics(self, side: Any) -> Runner:
        groups = [
            group
            for group in self.groups
            if all(group.of_side.values())
            and any(_is_statistic(w) for weights in group.of_side.values() for w in weights)
        ]

        def run(arrays: Arrays) -> Outputs:
            seen: dict[int, int] = {}

            def count(layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
                seen[id(layer)] = int(np.prod(tuple(getattr(args[0], "shape", ())))) if args else 0
                return proceed(*args, **kwargs)

            def updated(weight: Weight) -> Array:
                return to_numpy(weight.unit.read()[weight.role])

            def biased(weight: Weight) -> Array:
                layer, new = weight.unit.layer, updated(weight).ravel()
                in_torch, momentum = (
                    framework_of(layer) == "torch",
                    getattr(layer, "momentum", None),
                )
                corrects = in_torch or getattr(layer, "fused", False)
                if weight.role != "variance" or momentum is None or not corrects:
                    return new
                added = new - (1 - momentum if in_torch else momentum) * weight.values
                return new - added / max(seen.get(id(layer), 0) // new.size, 1)

            with side.prepared(), intercept(count):
                side.forward(side.tensors(arrays))
                other = _by_layer(STATISTICS, groups, side, biased)
                plain = _by_layer(STATISTICS, groups, side, updated)
            return plain | {name + BIASED: values for name, values in other.items()}

        return run


def in_either_convention(gaps: list[Gap]) -> list[Gap]:
    """torch stores an unbiased variance and Keras 3 a biased one, and neither has a switch."""
    by_name = {gap.output: gap for gap in gaps}
    return [
        by_name[name + BIASED] if not gap.ok and by_name[name + BIASED].ok else gap
        for name, gap in by_name.items()
        if not name.endswith(BIASED)
    ]


def _is_statistic(weight: Weight) -> bool:
    is_stored = is_state(weight.unit.slots_for(weight.role)[0].variable)
    return weight.role in ("mean", "variance") or (is_stored and weight.unit.kind == CUSTOM)


def _by_layer(
    label: str, groups: list[Group], side: ArrangedSide, value_of: Callable[[Weight], Array]
) -> Outputs:
    """One vector a layer, so that a bias whose true gradient is 0 is measured on a fair scale."""
    layers: dict[str, list[Array]] = {}
    for group in groups:
        if weights := group.of_side[side.role]:
            values = np.concatenate([value_of(weight).ravel() for weight in weights])
            values = values[np.lexsort((values, _joined(weights)))]
        else:
            values = np.zeros(max(_joined(w).size for w in group.of_side.values()), side.dtype)
        layers.setdefault(label + repr(group.layer), []).append(values)
    return {name: np.concatenate(parts) for name, parts in layers.items()}


def _joined(weights: list[Weight]) -> Array:
    return np.concatenate([weight.values.astype(np.float64) for weight in weights] or [np.zeros(0)])


def _same_values(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(np.sort(a), np.sort(b), rtol=1e-6, atol=0)


def _grouped(ours: list[Weight], theirs: list[Weight], name: Callable[[Any], str]) -> list[Group]:
    def group(layer: Any, reference: list[Weight], port: list[Weight]) -> Group:
        return Group(name(layer), {"reference": reference, "port": port})

    groups, left = [], []
    partners: dict[int, Unit] = {}
    for weight in ours:
        alike = [other for other in theirs if _same_values(_joined([weight]), _joined([other]))]
        # Fresh biases are all zero, so a tie goes to the layer whose kernel matched.
        alike.sort(
            key=lambda o: (o.role != weight.role, partners.get(id(o.unit)) is not weight.unit)
        )
        if alike:
            theirs.remove(alike[0])
            partners[id(alike[0].unit)] = weight.unit
            groups.append(group(weight.unit.layer, [weight], alike[:1]))
        else:
            left.append(weight)
    if left and _same_values(_joined(left), _joined(theirs)):  # Fused here, split there.
        return [*groups, group(left[0].unit.layer, left, theirs)]
    groups += [group(weight.unit.layer, [weight], []) for weight in left]
    return groups + [group(partners.get(id(w.unit), w.unit).layer, [], [w]) for w in theirs]
