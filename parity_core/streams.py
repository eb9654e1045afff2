"""A model that runs chunk by chunk: how a user describes one, and how its input is cut."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import chain, repeat
from numbers import Integral
from typing import Any

from parity_core import nesting
from parity_core.errors import Unsupported

# The sizes that a case wants for its first chunks. The last of them repeats. Each stream takes the
# nearest that it allows, and with none at all its largest.
Chunks = tuple[int, ...]
# All of the input at once, even if the stream allows no chunk of that size.
ONE_CHUNK: Chunks = (0,)


@dataclass(frozen=True, eq=False)
class Stream:
    """A side that runs chunk by chunk. `step(chunk, state)` returns `(output, state)`.

    `step` is a module, a layer, a function or an exported file. `state` is the first state, or a
    function of the batch size that makes it. `chunk` is a size, an inclusive range of sizes, or a
    `range` of them. docs/streaming.md explains the other options.

    >>> import numpy as np
    >>> from layerparity import Input, Stream, check
    >>> def step(chunk, total):
    ...     sums = total + chunk.cumsum(1)
    ...     return sums, sums[:, -1:]
    >>> frames = Input(batch=(1, 3), time=(1, 40))
    >>> check(lambda x: x.cumsum(1), Stream(step, state=0.0), frames).verdict
    'equal'
    >>> forgetful = Stream(lambda chunk, state: (chunk.cumsum(1), state))
    >>> check(lambda x: x.cumsum(1), forgetful, frames).chunks
    [1, 1]
    """

    step: Any
    state: Any = None
    chunk: int | tuple[int, int] | range = (1, 16)
    _: KW_ONLY
    # The axis that is cut, by name or by position, and the position along which outputs are joined.
    axis: str | int = "time"
    output_axis: int | None = None
    # How many frames after a chunk come with it. They come again in the next one.
    lookahead: int = 0
    # After the input: a number of silent frames to feed, or a function of the last state that gives
    # the output still held back.
    flush: int | Callable[[Any], Any] = 0
    # How many frames the output starts with that belong to no input. They are dropped.
    delay: int = 0
    # Whether the last chunk may be shorter than `chunk` allows.
    short_last: bool = True

    def __post_init__(self) -> None:
        counts = {"lookahead": self.lookahead, "delay": self.delay, "flush": self.silent_frames}
        for name, count in counts.items():
            if not _is_whole(count) or count < 0:
                raise ValueError(f"{name} must be a number of frames, from 0; got {count!r}")
        if not (isinstance(self.axis, str) or _is_whole(self.axis)):
            raise ValueError(f"axis must be the name or position of an axis; got {self.axis!r}")
        if not (self.output_axis is None or _is_whole(self.output_axis)):
            raise ValueError(f"output_axis must be a position, such as 2; got {self.output_axis!r}")
        if not self.sizes or self.sizes[0] < 1 or self.sizes.step < 1:
            raise ValueError(
                "chunk must be an int of at least 1, (low, high) with 1 <= low <= high, or a "
                f"range of such sizes; got {self.chunk!r}"
            )

    @cached_property
    def sizes(self) -> range:
        """Those that a chunk may have."""
        if isinstance(self.chunk, range):
            return self.chunk
        ends: Any = self.chunk if isinstance(self.chunk, tuple | list) else (self.chunk,) * 2
        is_a_pair = len(ends) == 2 and all(map(_is_whole, ends))
        return range(ends[0], ends[1] + 1) if is_a_pair else range(0)

    @property
    def silent_frames(self) -> int:
        return 0 if callable(self.flush) else self.flush


@dataclass
class Chunking:
    """How one side's stream is cut. `axes` are the names of each input's axes, where known."""

    stream: Stream
    axes: Sequence[tuple[str, ...]]
    # For the runs to come.
    wanted: Chunks = ()
    # For each output of the last run, how many frames each chunk gave.
    frames: dict[nesting.Path, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.allows_short_last = self.stream.short_last
        name, known = self.stream.axis, dict.fromkeys(chain(*self.axes))
        if isinstance(name, str) and name not in known:
            remedy = f"choose one of {', '.join(known)}" if known else "give its position"
            raise ValueError(
                f"a Stream cuts the axis {name!r}, and no Input has one of that name; {remedy}, "
                "as in Stream(..., axis=1)"
            )

    @property
    def axis_name(self) -> str | None:
        """None if it is known only by its position."""
        if isinstance(self.stream.axis, str):
            return self.stream.axis
        first = self.axes[0] if self.axes else ()
        return first[self.stream.axis] if -len(first) <= self.stream.axis < len(first) else None

    def cut_axes(self, shapes: Sequence[Sequence[int]]) -> dict[int, int]:
        """For each input that is cut, by position: along which of its axes."""
        if name := self.axis_name:
            return {i: axes.index(name) for i, axes in enumerate(self.axes) if name in axes}
        position, first = int(self.stream.axis), shapes[0]
        if not -len(first) <= position < len(first):
            raise ValueError(
                f"a Stream cuts axis {position}, and its first input has the shape {tuple(first)}"
            )
        axis = position % len(first)
        # With no names to go by, an input is cut if it is as long there as the first.
        return {i: axis for i, x in enumerate(shapes) if len(x) > axis and x[axis] == first[axis]}

    def length(self, shapes: Sequence[Sequence[int]]) -> int:
        position, axis = next(iter(self.cut_axes(shapes).items()))
        return shapes[position][axis]

    def joined_axis(self, shapes: Sequence[Sequence[int]]) -> int:
        if self.stream.output_axis is not None:
            return self.stream.output_axis
        return next(iter(self.cut_axes(shapes).values()))

    def batch_size(self, shapes: Sequence[Sequence[int]]) -> int:
        """That of the axis named batch, or else of the axis that leads the first input cut."""
        for axes, shape in zip(self.axes, shapes, strict=False):
            if "batch" in axes:
                return shape[axes.index("batch")]
        position, axis = next(iter(self.cut_axes(shapes).items()))
        return next((size for each, size in enumerate(shapes[position]) if each != axis), 1)

    def sizes(self, length: int, wanted: Chunks) -> list[int]:
        """Of the chunks of an input, without their look-ahead."""
        left = self._frames_to_cut(length)
        if wanted == ONE_CHUNK or left <= 0:
            return [max(left, 0)]
        found = []
        wanted = wanted or (self.stream.sizes[-1],)
        for size in chain(wanted, repeat(wanted[-1])):
            found.append(min(self._nearest_allowed(size), left))
            if (left := left - found[-1]) == 0:
                break
        return found

    def sizes_now(self, length: int) -> list[int]:
        if self.excess(length, self.wanted):
            raise Unsupported("its last chunk would be short")
        return self.sizes(length, self.wanted)

    def excess(self, length: int, wanted: Chunks) -> int:
        """The frames of a last chunk that is too short to be given."""
        last = self.sizes(length, wanted)[-1]
        is_allowed = self.allows_short_last or last in self.stream.sizes or wanted == ONE_CHUNK
        return 0 if is_allowed else last

    def length_for(self, frames: int) -> int:
        """Of an input whose chunks have so many frames in all."""
        return frames - self._frames_to_cut(0)

    def _frames_to_cut(self, length: int) -> int:
        """The last frames of an input only look ahead, and start no chunk."""
        return length + self.stream.silent_frames - self.stream.lookahead

    def _nearest_allowed(self, size: int) -> int:
        allowed = self.stream.sizes
        index = round((size - allowed.start) / allowed.step)
        return allowed[min(max(index, 0), len(allowed) - 1)]


def _is_whole(number: Any) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)
