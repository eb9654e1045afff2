"""How the cases of a check are cut into chunks, if a side is a stream.

Every planned case gets uneven chunks of its own. Two cheap ones then run again in the ways that
streams really fail: a long case in the most steps and in the fewest, as a prompt and then single
tokens, and the reverse; and a short case in chunks of each size.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from layerparity.search.planning import RUN
from parity_core.side import Side
from parity_core.space import Case, Space
from parity_core.streams import Chunking, Chunks

# A fault in what is carried may take a step to be made, and another to show.
TELLING_STEPS = 3


class Chunkings:
    """The streams among some sides. With none, it leaves all cases as they are."""

    def __init__(self, sides: Sequence[Side], space: Space) -> None:
        self.space = space
        self._sides = [side for side in sides if side.convention.chunking]

    def __bool__(self) -> bool:
        return bool(self._sides)

    def __iter__(self) -> Iterator[tuple[Side, Chunking]]:
        return ((side, each) for side in self._sides if (each := side.convention.chunking))

    @property
    def smallest(self) -> int:
        return min(chunking.stream.sizes[0] for _, chunking in self)

    @property
    def largest(self) -> int:
        return max(chunking.stream.sizes[-1] for _, chunking in self)

    def use(self, case: Case) -> None:
        """In all runs from now on."""
        for _, chunking in self:
            chunking.wanted = case.chunks

    def planned(self, cases: Sequence[Case], seed: int) -> list[Case]:
        if not self:
            return list(cases)
        # Every run of a stream starts from a fresh state, so no earlier call can matter.
        first, *others = cases = [case for case in cases if not case.earlier]
        leading = replace(first, chunks=(self.smallest,))
        planned = self._fitted([leading, *self._on_purpose(cases), *self._uneven(others, seed)])
        distinct = {(case.key, *map(tuple, self._all_sizes(case))): case for case in planned[::-1]}
        if not distinct:
            raise ValueError(
                "no input ends with a whole chunk, and the Stream takes no short last one; give "
                "inputs of such lengths"
            )
        return [case for case in planned if any(case is each for each in distinct.values())]

    def more(self, cases: Iterable[Case]) -> Iterator[Case]:
        """For cases that are planned late, each in as few steps as can be."""
        fresh = (case for case in cases if not (self and case.earlier))
        return (fitted for case in fresh for fitted in self._fitted([case]))

    def sizes(self, side: Side, case: Case) -> list[int]:
        """Of the chunks that one of the streams gets."""
        assert side.convention.chunking is not None
        return side.convention.chunking.sizes(self.length(side, case), case.chunks)

    def steps(self, case: Case) -> int:
        return max(map(len, self._all_sizes(case)))

    def length(self, side: Side, case: Case) -> int:
        chunking = side.convention.chunking
        assert chunking is not None
        if case.sample is None and (name := chunking.axis_name):
            return self.space.axes.sizes(case.shape)[name]
        return chunking.length([x.shape for x in side.convention.inputs(self.space.arrays(case))])

    def with_length(self, case: Case, chunking: Chunking, length: int) -> Case | None:
        """None if the input cannot have that length."""
        name = chunking.axis_name
        if case.sample is not None or name not in self.space.ranges or self.space.is_recorded:
            return None
        return replace(case, shape=case.shape | {name: length})

    def _all_sizes(self, case: Case) -> list[list[int]]:
        return [self.sizes(side, case) for side in self._sides]

    def _length(self, case: Case) -> int:
        return self.length(self._sides[0], case)

    def _on_purpose(self, cases: Sequence[Case]) -> Iterator[Case]:
        plain = [case for case in cases if case.is_usual and not case.silent] or cases
        plain = [replace(case, is_thorough=False) for case in plain]
        smallest, largest = self.smallest, self.largest
        longest = min(plain, key=lambda case: (-self._length(case), case.size))
        ways: list[Chunks] = [
            (smallest,),
            (largest, smallest),
            (smallest, largest),
            (largest,),
            ((smallest + largest) // 2, smallest),
        ]
        for case in (plain[0], longest, *(each for each in plain if each.sample is not None)):
            yield from (replace(case, chunks=chunks) for chunks in ways)
        for size in range(smallest, largest + 1)[:RUN]:
            enough = [case for case in plain if self._length(case) > TELLING_STEPS * size]
            yield replace(min(enough, key=self._length, default=longest), chunks=(size,))

    def _uneven(self, cases: Sequence[Case], seed: int) -> Iterator[Case]:
        rng = np.random.default_rng(seed)
        for case in cases:
            length = self._length(case)
            # Low enough for several steps.
            largest = min(self.largest, max(length // 2, self.smallest))
            sizes = rng.integers(self.smallest, largest, length // self.smallest + 1, endpoint=True)
            count = np.searchsorted(sizes.cumsum(), length) + 1
            yield replace(case, chunks=tuple(sizes[:count].tolist()))

    def _fitted(self, cases: Iterable[Case]) -> list[Case]:
        """Each without a last chunk that its stream does not take. One that needs it is dropped."""
        fitted = (self._without_excess(case) for case in cases)
        return [case for case in fitted if case and not any(self._excesses(case))]

    def _without_excess(self, case: Case) -> Case | None:
        for (side, chunking), excess in zip(self, self._excesses(case), strict=True):
            if excess:
                length = self.length(side, case) - excess
                low, _ = self.space.ranges.get(chunking.axis_name or "", (length, length))
                return self.with_length(case, chunking, length) if length >= max(low, 1) else None
        return case

    def _excesses(self, case: Case) -> list[int]:
        return [each.excess(self.length(side, case), case.chunks) for side, each in self]
