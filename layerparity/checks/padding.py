"""Padded batches: which frames are real, and each side held against itself.

Two sound ports may leave different values in their padding, so only real frames are compared. But
nothing declares where an output keeps its items and its frames, or how many frames an item of some
length gives. That is learned from *probes*, which are runs of one item alone, with no padding:

- The batch axis is the one that changes when the item is run twice over.
- A frame axis is one that changes with the item's length. If it always equals that length, its real
  frames are where the input's are. Otherwise they are as many as the item gives alone.
- A returned count is an integer that grows with the length, and does not follow the values.

With that, padding is masked out of a comparison, returned counts are checked, and an item in a
batch is compared with itself alone, which shows whether padding leaks into real frames.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parity_core.arrays import Array, Arrays, Outputs
from parity_core.errors import ModelError, Unsupported
from parity_core.gaps import Gap
from parity_core.inputs import Lengths
from parity_core.pair import Pair
from parity_core.rounding import Rounding
from parity_core.side import Side
from parity_core.space import Space

log = logging.getLogger(__name__)

Shapes = dict[str, tuple[int, ...]]
# By the name of a padded size: where along it one item's real frames lie.
Positions = dict[str, Array]
# An output's frame axes, each with the name of the size that it equals, if it equals one.
FrameAxes = dict[int, str | None]


class _Probe(NamedTuple):
    """A run of the first item alone, cut to some positions."""

    positions: Positions
    outputs: Outputs

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(map(len, self.positions.values()))


class Framing:
    """Where each output keeps its items and its frames."""

    def __init__(self, pair: Pair, space: Space, arrays: Arrays) -> None:
        self.pair, self.space = pair, space
        self._takes_a_mask = any(item.mask for item in space.lengths)
        # The shapes of an item's outputs, by those of its inputs. None if it cannot run alone.
        self._known_shapes: dict[tuple[int, ...], Shapes | None] = {}
        # Both by the name of an output.
        self.batch_axes: dict[str, int] = {}
        self.frame_axes: dict[str, FrameAxes] = {}
        # The outputs that say how many frames each item has.
        self.counts: list[str] = []

        probes = self._probes(arrays)
        # Whether an item can run alone, at more than one length.
        self.runs_alone = len({probe.lengths for probe in probes}) > 1
        if probes:
            self.batch_axes = self._find_batch_axes(arrays, probes[0])
            self.frame_axes = _find_frame_axes(probes)
        if self.frame_axes:
            self.counts = self._find_counts(arrays, probes[0], probes[-1])
        log.info(
            "By output, the batch axes are taken to be %s, the frame axes %s, and the counts %s.",
            self.batch_axes,
            self.frame_axes,
            self.counts,
        )

    def real(self, arrays: Arrays, expected: Outputs, strictly: bool = False) -> dict[str, Array]:
        """For each output that has padding which does not count: True where it is real.

        A reference that takes lengths and zeroes its padding makes a promise, so there the padding
        does count, unless `strictly` only the real frames are wanted. A mask promises nothing.
        """
        items = self._real_positions(arrays)
        found = {}
        for name, y in expected.items():
            real = np.zeros(y.shape, bool)
            for item, positions in enumerate(items):
                real[self._real_block(arrays, name, y.shape, item, positions)] = True
            if not real.all() and (strictly or self._takes_a_mask or y[~real].any()):
                found[name] = real
        return found

    def real_only(self, arrays: Arrays, expected: Outputs) -> Callable[[Outputs], Outputs]:
        """A function that zeroes, in either side's outputs, the padding that does not count."""
        real = self.real(arrays, expected)

        def cleared(name: str, y: Array) -> Array:
            if name in expected and y.shape != expected[name].shape:
                return self._in_shape(arrays, name, y, expected[name].shape)
            return np.where(real[name], y, 0).astype(y.dtype) if name in real else y

        return lambda outputs: {name: cleared(name, y) for name, y in outputs.items()}

    def count_gaps(self, side: Side, arrays: Arrays, outputs: Outputs) -> list[Gap]:
        """Each returned length against the frames that its item really has."""
        gaps = []
        for name in self.counts:
            for item, count in enumerate(outputs[name].tolist()):
                frames = self._frames_alone(arrays, item)
                if frames and count not in frames:
                    length = len(next(iter(self.space.real_positions(arrays, item).values())))
                    problem = (
                        f"the {self.pair.role_of(side)} returns {count} for an item of length "
                        f"{length}, which has {frames[0]} real frames"
                    )
                    gaps.append(Gap(name, problem=problem, is_float=False))
        return gaps

    def shortest_item(self, arrays: Arrays) -> tuple[int, Positions] | None:
        """The item with the most padding, if it can run alone."""
        items = self._real_positions(arrays)
        lengths = [sum(map(len, positions.values())) for positions in items]
        item = lengths.index(min(lengths))
        if self.batch_axes and self._shapes_alone(arrays, item):
            return item, items[item]
        return None

    def leak_gaps(self, side: Side, arrays: Arrays) -> list[Gap]:
        """An item in the batch against itself alone."""
        if (shortest := self.shortest_item(arrays)) is None:
            return []
        item, positions = shortest
        role = self.pair.role_of(side)
        labels = {name: f"{name} of the {role}, alone against batched" for name in self.batch_axes}
        judge = self.pair.judge()
        run = judge.reference if side is self.pair.reference else judge.port

        def alone(given: Arrays, rounding: Rounding | None) -> Outputs:
            outputs = run(self.space.alone(given, [item], positions), rounding)
            return {label: outputs[name] for name, label in labels.items()}

        def batched(given: Arrays, rounding: Rounding | None) -> Outputs:
            outputs = run(given, rounding)
            return {label: real_part(name, outputs[name]) for name, label in labels.items()}

        def real_part(name: str, y: Array) -> Array:
            return y[self._real_block(arrays, name, y.shape, item, positions)]

        with suppress(ModelError, Unsupported):
            gaps = replace(judge, reference=alone, port=batched, traits=(side, side))(arrays)
            # One side against itself says nothing of how well the pair was covered.
            return [replace(gap, informative=False, is_below_noise=False) for gap in gaps]
        return []

    def _probes(self, arrays: Arrays) -> list[_Probe]:
        """Those that can run, of the shortest length, the first item's own, and the longest."""
        space = self.space
        shortest = {item.time: np.arange(space.shortest(item)) for item in space.lengths}
        longest = {item.time: np.arange(space.axes.ends[item.time][1]) for item in space.lengths}
        probes = []
        for positions in (shortest, space.real_positions(arrays, 0), longest):
            if outputs := self._run(space.alone(arrays, [0], positions)):
                probes.append(_Probe(positions, outputs))
        return probes

    def _find_batch_axes(self, arrays: Arrays, probe: _Probe) -> dict[str, int]:
        doubled = self._run(self.space.alone(arrays, [0, 0], probe.positions))
        found = {}
        for name, y in probe.outputs.items():
            if doubled:
                axes = _axes_that_differ(y, doubled[name])
            else:  # With no batch of two to tell, an output's first axis of size 1 is its batch.
                axes = [axis for axis, size in enumerate(y.shape) if size == 1]
            if axes:
                found[name] = axes[0]
        return found

    def _find_counts(self, arrays: Arrays, short: _Probe, long: _Probe) -> list[str]:
        """A count of frames grows with time. A predicted class follows the values."""
        integers = [n for n, y in short.outputs.items() if y.shape == (1,) and y.dtype.kind in "iu"]
        if not integers:
            return []
        redrawn = self._run(self.space.redrawn(self.space.alone(arrays, [0], long.positions)))
        if not redrawn:
            return []
        return [n for n in integers if short.outputs[n] < redrawn[n] == long.outputs[n]]

    def _real_positions(self, arrays: Arrays) -> list[Positions]:
        """Of each item in the batch."""
        items = range(self.space.batch_size(arrays))
        return [self.space.real_positions(arrays, item) for item in items]

    def _real_block(
        self, arrays: Arrays, name: str, shape: tuple[int, ...], item: int, positions: Positions
    ) -> tuple[Array, ...]:
        """An index of one item's real values in an output. Where that is not known, of them all."""
        block = [np.arange(size) for size in shape]
        frame_axes = self._frame_axes_of(arrays, name, shape)
        batch_axis = self.batch_axes.get(name, 0 if frame_axes else None)
        if batch_axis is not None and shape[batch_axis] == self.space.batch_size(arrays):
            block[batch_axis] = np.array([item])
            for axis, time in frame_axes.items():
                if time and positions[time].max(initial=0) < shape[axis]:
                    block[axis] = positions[time]
                elif alone := self._shapes_alone(arrays, item):
                    frames = alone[name][axis]
                    start = round((shape[axis] - frames) * self._share_in_front(arrays, item))
                    block[axis] = block[axis][max(start, 0) :][:frames]
        return np.ix_(*block)

    def _share_in_front(self, arrays: Arrays, item: int) -> float:
        """Of an item's padding. A subsampled output is taken to have as much of its own there."""
        real = next(iter(self.space.real_positions(arrays, item).values()))
        padding = self.space.padded_size(arrays) - len(real)
        return real[0] / padding if padding and len(real) else 0.0

    def _frame_axes_of(self, arrays: Arrays, name: str, shape: tuple[int, ...]) -> FrameAxes:
        if self.runs_alone or not self._takes_a_mask:
            return self.frame_axes.get(name, {})
        # No probe could tell, so an output that begins with a mask's shape has that mask's frames.
        times = [
            declared.time
            for declared, array in zip(self.space.inputs, arrays, strict=True)
            if isinstance(declared, Lengths) and array.shape == shape[:2]
        ]
        return {1: times[-1]} if times else {}

    def _in_shape(self, arrays: Arrays, name: str, y: Array, shape: tuple[int, ...]) -> Array:
        """A lone item may be cut to its length on one side only, as a packed sequence is. Its real
        frames are then put in the other side's shape. Any other `y` is left as it is."""
        if self.space.batch_size(arrays) != 1:
            return y
        real_shape = (self._shapes_alone(arrays, 0) or {}).get(name)
        if real_shape is None or y.ndim != len(shape) or real_shape not in (y.shape, shape):
            return y
        block = tuple(slice(size) for size in real_shape)
        if self._share_in_front(arrays, 0):
            return y
        if y[block].shape != real_shape:
            return y
        resized = np.zeros(shape, y.dtype)
        resized[block] = y[block]
        return resized

    def _frames_alone(self, arrays: Arrays, item: int) -> list[int]:
        """The size of each frame axis of each output, when the item runs alone."""
        shapes = self._shapes_alone(arrays, item) or {}
        return [
            shapes[name][axis]
            for name, axes in self.frame_axes.items()
            if name in shapes
            for axis in axes
        ]

    def _shapes_alone(self, arrays: Arrays, item: int) -> Shapes | None:
        alone = self.space.alone(arrays, [item], self.space.real_positions(arrays, item))
        key = tuple(size for array in alone for size in array.shape)
        if key not in self._known_shapes:
            outputs = self._run(alone)
            self._known_shapes[key] = {n: y.shape for n, y in outputs.items()} if outputs else None
        return self._known_shapes[key]

    def _run(self, arrays: Arrays) -> Outputs | None:
        """The reference's outputs, or None if it refuses, as for too short an input."""
        if any(self.space.axes.is_tied(item.time) for item in self.space.lengths):
            return None  # An item that is cut along one axis no longer fits the others.
        for side in self.pair.sides:
            try:
                return side.run(arrays, self.pair.mode())
            except Unsupported:  # A recording has only its own cases, so the port must tell.
                continue
            except ModelError:
                return None
        return None


def _find_frame_axes(probes: list[_Probe]) -> dict[str, FrameAxes]:
    shortest, longest = probes[0], probes[-1]
    found = {}
    for name, y in shortest.outputs.items():
        if axes := _axes_that_differ(y, longest.outputs[name]):
            found[name] = {axis: _size_that_it_equals(probes, name, axis) for axis in axes}
    return found


def _axes_that_differ(a: Array, b: Array) -> list[int]:
    return [axis for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n]


def _size_that_it_equals(probes: list[_Probe], name: str, axis: int) -> str | None:
    """The one padded size that an output's axis equals in every probe."""
    equal = [
        time
        for time in probes[0].positions
        if all(len(probe.positions[time]) == probe.outputs[name].shape[axis] for probe in probes)
    ]
    return equal[0] if len(equal) == 1 else None
