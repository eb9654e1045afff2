"""A modest range for each free axis, which the model is run on to show that it accepts it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol

from layerparity.own_inputs.merging import Ends
from layerparity.own_inputs.naming import BATCH, Axes

Ranges = dict[str, Ends]


class Accepts(Protocol):
    def __call__(self, sizes: Ranges, is_lowest: bool = False) -> bool:
        """Whether the model runs at these sizes, each given as a range of one."""


BATCHES = ((1, 3), (1, 1))
# The lower ends that are tried. A waveform needs some hundred samples for one frame.
STARTS = tuple(2**power for power in range(13))
# An image network halves its input five times, and its cost grows with the square.
STARTS_OF_IMAGES = (32, 64, 128, 256)
# A range reaches this far, which covers the usual block sizes, or else to a multiple of its start.
LEAST_END, TIMES_THE_START, TIMES_FOR_IMAGES = 64, 8, 2


def modest(name: str, declared: Ends) -> Ends:
    """For an axis of which nothing else is known."""
    return _within(declared, BATCHES[0] if name == BATCH else (1, LEAST_END))


def accepted_ranges(inputs: Sequence[Axes], accepts: Accepts) -> Ranges | None:
    axes = _free_axes(inputs)
    for batch in BATCHES:
        for start in _starts(inputs):
            if not _accepts_all_at(axes, batch, accepts, start):
                continue
            for end in _ends(start, inputs):
                ranges = _ranges(axes, batch, (start, end))
                if all(map(accepts, _probes(ranges))):
                    if _most_free_axes(inputs) == 1:
                        start = _least_start(start, partial(_accepts_all_at, axes, batch, accepts))
                    return _ranges(axes, batch, (start, end))
    return None


def _accepts_all_at(axes: Axes, batch: Ends, accepts: Accepts, size: int) -> bool:
    lowest = _ranges(axes, (batch[0], batch[0]), (size, size))
    return accepts(lowest, is_lowest=True)


def _least_start(start: int, is_accepted: Callable[[int], bool]) -> int:
    """Half of it was refused. The shortest input is worth finding, since faults gather there."""
    between = range(start // 2 + 1, start)
    return between.start + bisect_left(between, True, key=is_accepted)


def accepted_size(inputs: Sequence[Axes], accepts: Accepts, usual: int | None) -> Ranges | None:
    """For a model that takes only some sizes, such as its own or the multiples of a stride."""
    axes = _free_axes(inputs)
    for batch in BATCHES:
        for size in filter(None, (usual, *STARTS_OF_IMAGES)):
            ranges = _ranges(axes, batch, (size, size))
            if accepts(_at(ranges, lambda ends, index: ends[1]), is_lowest=size != usual):
                return ranges
    return None


def _free_axes(inputs: Sequence[Axes]) -> Axes:
    return {name: ends for each in inputs for name, ends in each.items() if ends[0] < ends[1]}


def _most_free_axes(inputs: Sequence[Axes]) -> int:
    """Of any one input, beside its batch."""
    return max((len(_free_axes([each]).keys() - {BATCH}) for each in inputs), default=0)


def _starts(inputs: Sequence[Axes]) -> Sequence[int]:
    count = _most_free_axes(inputs)
    return STARTS_OF_IMAGES if count > 1 else STARTS if count else STARTS[:1]


def _ends(start: int, inputs: Sequence[Axes]) -> Iterator[int]:
    """The widest first. A table of positions may end sooner."""
    count = _most_free_axes(inputs)
    end = TIMES_FOR_IMAGES * start if count > 1 else max(LEAST_END, TIMES_THE_START * start)
    yield end
    while count and (end := end // 2) >= max(2 * start, start + 3):
        yield end


def _ranges(axes: Mapping[str, Ends], batch: Ends, others: Ends) -> Ranges:
    return {name: _within(ends, batch if name == BATCH else others) for name, ends in axes.items()}


def _within(declared: Ends, wanted: Ends) -> Ends:
    low, high = (min(max(size, declared[0], 1), declared[1]) for size in wanted)
    return low, high


def _probes(ranges: Ranges) -> Iterator[Ranges]:
    """Small sizes that differ from axis to axis, an odd one, and the largest."""
    yield _at(ranges, lambda ends, index: ends[0] + 1 + index)
    yield _at(ranges, lambda ends, index: ends[0] + 2 + index)
    yield _at(ranges, lambda ends, index: sum(ends) // 2 | 1)
    yield _at(ranges, lambda ends, index: ends[1])


def _at(ranges: Ranges, size_of: Callable[[Ends, int], int]) -> Ranges:
    """One size of each range. `size_of` also gets the axis's position."""
    sizes = (min(size_of(ends, index), ends[1]) for index, ends in enumerate(ranges.values()))
    return {name: (size, size) for name, size in zip(ranges, sizes, strict=True)}
