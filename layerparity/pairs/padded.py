"""Padded batches: which frames are real, and each side held against itself."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from layerparity.pairs.arranged import ArrangedSide
from layerparity.pairs.space import Space
from weight_transfer.running.frameworks import Array
from weight_transfer.running.noise_rule import Gap, Judge
from weight_transfer.running.side import Arrays, Outputs


class Framing:
    """Learns from runs of the reference where each output keeps its items and its frames."""

    def __init__(self, space: Space, reference: ArrangedSide, arrays: Arrays) -> None:
        self.space, self.reference = space, reference
        self.batch_axes: dict[str, int] = {}
        self._shapes: dict[tuple[object, ...], dict[str, tuple[int, ...]] | None] = {}
        ends = [
            {item.time: space.shortest(item) for item in space.lengths},
            space.lengths_of(arrays, 0),
            {item.time: space.ranges[item.time][1] for item in space.lengths},
        ]
        runs: list[Outputs] = []
        for lengths in ends:
            with suppress(Exception):  # A model may need a longer input, or a fixed batch.
                one, two = (reference(space.alone(arrays, [0] * n, lengths)) for n in (1, 2))
                runs.append(one)
                probe = space.alone(arrays, [0], lengths)
                self.batch_axes = {n: a[0] for n in one if (a := _axes_apart(one[n], two[n]))}
        self.frame_axes = {
            name: axes[0]
            for name, y in (runs[0].items() if runs else ())
            if (axes := _axes_apart(y, runs[-1][name]))
        }
        # A count of frames grows with time. A predicted class follows the values.
        other_values = reference(space.redrawn(probe)) if runs else {}
        self.counts = [
            name
            for name, y in other_values.items()
            if self.frame_axes and y.shape == (1,) and y.dtype.kind in "iu"
            if runs[0][name] < y == runs[-1][name]
        ]

    def real_only(self, arrays: Arrays, outputs: Outputs, expected: Outputs) -> Outputs:
        """Zero the frames past each end, except where the reference promises zeros there."""
        kept = dict(outputs)
        for name in self.frame_axes.keys() & self.batch_axes.keys() & outputs.keys():
            if outputs[name].shape == expected[name].shape:
                real = np.zeros(expected[name].shape, bool)
                for item in range(real.shape[self.batch_axes[name]]):
                    shapes = self._shapes_alone(arrays, item)
                    real[self._block(name, item, shapes[name] if shapes else real.shape)] = True
                if expected[name][~real].any():
                    kept[name] = np.where(real, outputs[name], 0).astype(outputs[name].dtype)
        return kept

    def count_gaps(self, side: ArrangedSide, arrays: Arrays, outputs: Outputs) -> list[Gap]:
        gaps = []
        for name in self.counts:
            for item, count in enumerate(outputs[name].tolist()):
                shapes = self._shapes_alone(arrays, item) or {}
                real = [shapes[n][axis] for n, axis in self.frame_axes.items() if n in shapes]
                if real and count not in real:
                    length = next(iter(self.space.lengths_of(arrays, item).values()))
                    problem = (
                        f"the {side.role} returns {count} for an item of length {length}, "
                        f"which has {real[0]} real frames"
                    )
                    gaps.append(Gap(name, problem=problem, is_float=False))
        return gaps

    def shortest_item(self, arrays: Arrays) -> tuple[int, dict[str, int]] | None:
        """The item with the most padding, if there are several items and it can run alone."""
        lengths = next(
            a for g, a in zip(self.space.inputs, arrays, strict=True) if g is self.space.lengths[0]
        )
        item = int(lengths.argmin())
        runs = len(lengths) > 1 and self.batch_axes and self._shapes_alone(arrays, item)
        return (item, self.space.lengths_of(arrays, item)) if runs else None

    def leak_gaps(
        self, side: ArrangedSide, judge: Judge, arrays: Arrays, outputs: Outputs
    ) -> list[Gap]:
        """An item in the batch against itself alone."""
        if (found := self.shortest_item(arrays)) is None:
            return []
        item, lengths = found
        labels = {n: f"{n} of the {side.role}, alone against batched" for n in self.batch_axes}

        def alone(given: Arrays) -> Outputs:
            ys = side(self.space.alone(given, [item], lengths))
            return {label: ys[name] for name, label in labels.items()}

        def cut(ys: Outputs) -> Outputs:
            return {
                label: ys[name][self._block(name, item, expected[label].shape)]
                for name, label in labels.items()
            }

        def noise(given: Arrays) -> dict[str, float] | None:
            measured = judge.noise(self.space.alone(given, [item], lengths))
            return None if measured is None else {labels[n]: measured.get(n, 0) for n in labels}

        expected = alone(arrays)
        itself = replace(judge, reference=alone, port=lambda given: cut(side(given)), noise=noise)
        return [replace(gap, telling=False) for gap in itself.weigh(arrays, expected, cut(outputs))]

    def _block(self, name: str, item: int, shape: tuple[int, ...]) -> tuple[slice, ...]:
        block = [slice(size) for size in shape]
        block[self.batch_axes[name]] = slice(item, item + 1)
        return tuple(block)

    def _shapes_alone(self, arrays: Arrays, item: int) -> dict[str, tuple[int, ...]] | None:
        alone = self.space.alone(arrays, [item], self.space.lengths_of(arrays, item))
        key = tuple(array.shape for array in alone)
        if key not in self._shapes:
            self._shapes[key] = None
            with suppress(Exception):
                self._shapes[key] = {name: y.shape for name, y in self.reference(alone).items()}
        return self._shapes[key]


def _axes_apart(a: Array, b: Array) -> list[int]:
    return [axis for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n]
