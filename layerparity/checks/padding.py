"""Padded batches: which frames are real, and each side held against itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import Gap
from parity_core.inputs import Lengths
from parity_core.judge import Runner
from parity_core.pair import Pair
from parity_core.side import Side
from parity_core.space import Space

Shapes = dict[str, tuple[int, ...]]
Positions = dict[str, Array]


class Framing:
    """Learns from runs of the reference where each output keeps its items and its frames."""

    def __init__(self, pair: Pair, space: Space, arrays: Arrays) -> None:
        self.pair, self.space = pair, space
        self.batch_axes: dict[str, int] = {}
        self._shapes: dict[tuple[int, ...], Shapes | None] = {}
        self._is_masked = any(item.mask for item in space.lengths)
        ends = [
            {item.time: np.arange(space.shortest(item)) for item in space.lengths},
            space.real_positions(arrays, 0),
            {item.time: np.arange(space.ranges[item.time][1]) for item in space.lengths},
        ]
        probes = [(at, ys) for at in ends if (ys := self._run(space.alone(arrays, [0], at)))]
        two = self._run(space.alone(arrays, [0, 0], probes[0][0])) if probes else None
        for name, y in probes[0][1].items() if probes else ():
            # With no batch of two to tell, an output's first axis of size 1 is its batch.
            axes = (
                _axes_apart(y, two[name]) if two else [i for i, n in enumerate(y.shape) if n == 1]
            )
            self.batch_axes |= {name: axes[0]} if axes else {}
        # For each output, the axes that grow with a length, each with the length that it equals.
        self.frame_axes = {
            name: {axis: _length_that_is(probes, name, axis) for axis in axes}
            for name, y in (probes[0][1].items() if probes else ())
            if (axes := _axes_apart(y, probes[-1][1][name]))
        }
        self.runs_alone = len({tuple(map(len, at.values())) for at, _ in probes}) > 1
        # A count of frames grows with time. A predicted class follows the values.
        integers = [
            n
            for n, y in (probes[0][1] if self.frame_axes else {}).items()
            if y.shape == (1,) and y.dtype.kind in "iu"
        ]
        other = (
            self._run(space.redrawn(space.alone(arrays, [0], probes[-1][0]))) if integers else None
        )
        self.counts = [
            n for n in integers if other and probes[0][1][n] < other[n] == probes[-1][1][n]
        ]

    def real(self, arrays: Arrays, expected: Outputs, strictly: bool = False) -> dict[str, Array]:
        """For each output that has padding which does not count: True where it is real."""
        items = [self.space.real_positions(arrays, i) for i in range(self.space.batch_size(arrays))]
        found = {}
        for name, y in expected.items():
            real = np.zeros(y.shape, bool)
            for item, positions in enumerate(items):
                real[self._block(arrays, name, y.shape, item, positions)] = True
            # Lengths come with a promise where the reference zeroes its padding. A mask does not.
            if not real.all() and (strictly or self._is_masked or y[~real].any()):
                found[name] = real
        return found

    def real_only(self, arrays: Arrays, expected: Outputs) -> Callable[[Outputs], Outputs]:
        real = self.real(arrays, expected)
        is_lone = self.space.batch_size(arrays) == 1

        def of(name: str, y: Array) -> Array:
            shape = expected[name].shape if name in expected else y.shape
            if y.shape == shape:
                return np.where(real[name], y, 0).astype(y.dtype) if name in real else y
            # A lone item may be cut to its length on one side only, as a packed sequence is.
            alone = self._shapes_alone(arrays, 0) if is_lone else None
            if not alone or y.ndim != len(shape) or alone.get(name) not in (y.shape, shape):
                return y
            laid, block = np.zeros(shape, y.dtype), tuple(map(slice, alone[name]))
            if y[block].shape != alone[name]:
                return y
            laid[block] = y[block]
            return laid

        return lambda outputs: {name: of(name, y) for name, y in outputs.items()}

    def count_gaps(self, side: Side, arrays: Arrays, outputs: Outputs) -> list[Gap]:
        """Each returned length against the frames that its item really has."""
        gaps = []
        for name in self.counts:
            for item, count in enumerate(outputs[name].tolist()):
                shapes = self._shapes_alone(arrays, item) or {}
                real = [
                    shapes[n][a] for n, axes in self.frame_axes.items() for a in axes if n in shapes
                ]
                if real and count not in real:
                    length = len(next(iter(self.space.real_positions(arrays, item).values())))
                    problem = (
                        f"the {self.pair.role_of(side)} returns {count} for an item of length "
                        f"{length}, which has {real[0]} real frames"
                    )
                    gaps.append(Gap(name, problem=problem, is_float=False))
        return gaps

    def shortest_item(self, arrays: Arrays) -> tuple[int, Positions] | None:
        """The item with the most padding, if it can run alone."""
        items = [self.space.real_positions(arrays, i) for i in range(self.space.batch_size(arrays))]
        item = min(range(len(items)), key=lambda i: sum(map(len, items[i].values())))
        return (item, items[item]) if self.batch_axes and self._shapes_alone(arrays, item) else None

    def leak_gaps(self, side: Side, arrays: Arrays) -> list[Gap]:
        """An item in the batch against itself alone."""
        if (found := self.shortest_item(arrays)) is None:
            return []
        item, positions = found
        role = self.pair.role_of(side)
        labels = {n: f"{n} of the {role}, alone against batched" for n in self.batch_axes}
        judge = self.pair.judge()
        run: Runner = judge.reference if side is self.pair.reference else judge.port

        def alone(given: Arrays, rounding: object) -> Outputs:
            ys = run(self.space.alone(given, [item], positions), rounding)  # type: ignore[arg-type]
            return {label: ys[name] for name, label in labels.items()}

        def batched(given: Arrays, rounding: object) -> Outputs:
            ys = run(given, rounding)  # type: ignore[arg-type]
            return {
                label: ys[name][self._block(arrays, name, ys[name].shape, item, positions)]
                for name, label in labels.items()
            }

        with suppress(ModelError, Unsupported):
            gaps = replace(judge, reference=alone, port=batched, traits=(side, side))(arrays)
            return [replace(gap, informative=False, drowned=False) for gap in gaps]
        return []

    def _block(
        self, arrays: Arrays, name: str, shape: tuple[int, ...], item: int, positions: Positions
    ) -> tuple[Array, ...]:
        """Where one item's real values lie in an output."""
        block = [np.arange(size) for size in shape]
        axes = self.frame_axes.get(name, {})
        if not self.runs_alone and self._is_masked:  # Only the output's shape can tell.
            pairs = zip(self.space.inputs, arrays, strict=True)
            masks = (i for i, a in pairs if isinstance(i, Lengths) and a.shape == shape[:2])
            axes = dict(enumerate([mask.time for mask in masks][-1:], 1))
        batch_axis = self.batch_axes.get(name, 0 if axes else None)
        if batch_axis is not None and shape[batch_axis] == self.space.batch_size(arrays):
            block[batch_axis] = np.array([item])
            for axis, time in axes.items():
                if time and positions[time].max(initial=0) < shape[axis]:
                    block[axis] = positions[time]
                elif alone := self._shapes_alone(arrays, item):
                    block[axis] = block[axis][: alone[name][axis]]
        return np.ix_(*block)

    def _shapes_alone(self, arrays: Arrays, item: int) -> Shapes | None:
        alone = self.space.alone(arrays, [item], self.space.real_positions(arrays, item))
        key = tuple(size for array in alone for size in array.shape)
        if key not in self._shapes:
            outputs = self._run(alone)
            self._shapes[key] = outputs and {name: y.shape for name, y in outputs.items()}  # type: ignore[assignment]
        return self._shapes[key]

    def _run(self, arrays: Arrays) -> Outputs | None:
        """A model may need a longer input, or a fixed batch. A recording has only its cases."""
        for side in self.pair.sides:
            with suppress(Unsupported):
                try:
                    return side.run(arrays, self.pair.mode())
                except ModelError:
                    return None
        return None


def _axes_apart(a: Array, b: Array) -> list[int]:
    return [axis for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n]


def _length_that_is(probes: list[tuple[Positions, Outputs]], name: str, axis: int) -> str | None:
    times = [
        t for t in probes[0][0] if all(len(at[t]) == ys[name].shape[axis] for at, ys in probes)
    ]
    return times[0] if len(times) == 1 else None
