"""The cases of a check: on purpose first, then at random.

A roomy case leads, since the pair settles on it how it is compared. Then come the smallest sizes of
each axis one by one, inputs of other kinds at modest sizes, the sizes that code treats specially,
and the largest. So cheap cases come before costly ones. No shape is planned twice for one purpose.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from parity_core.axes import Shape
from parity_core.backends.loaded import is_tensor
from parity_core.space import Case, Space

DEFAULT_EXAMPLES = 12
SEEDS = 2**31
# Small inputs show a wrong epsilon, large ones a missing clip.
SCALES = (1.0, 0.01, 10.0, 100.0)
# Enough consecutive sizes for every remainder of any stride up to this.
RUN = 16
# Code treats multiples of these specially: blocks, and the usual hops and windows of audio.
BLOCKS = (*(2**power for power in range(4, 17)), 100, 160, 200, 320, 400, 480, 1000, 1500, 3000)
# Above this scale the costly checks are left out, since gradients and statistics saturate there.
LARGEST_THOROUGH_SCALE = 10.0
# Of the random cases, one in this many gets the costly checks.
THOROUGH_EVERY = 8
# State may show only on the second call after the first.
EARLIER_CALLS = 2
# The other scales at which a fault is looked for.
DIAGNOSED_SCALES = (0.01, 10.0)
# An axis no longer than this is taken for a batch, whose parity does not matter.
LONGEST_BATCH = 3
# A time budget goes mostly to sizes, for as long as there are any left.
SIZES_FOR_EACH_RANDOM_CASE = 7


def cases_for(space: Space, samples: Any, examples: int, seed: int) -> list[Case]:
    own = [samples] if is_tensor(samples) else list(samples)
    if space.inputs and not space.drawn:  # Fixed arrays alone are one sample.
        own.append(space.nested(space.inputs))
    cases = list(planned_cases(space, examples, seed)) if space.drawn else []
    cases += [space.sample_case(index, sample) for index, sample in enumerate(own)]
    if not cases:
        raise ValueError("there is nothing to run; pass an Input, an array or samples=[...]")
    return cases


def planned_cases(space: Space, examples: int, seed: int) -> Iterator[Case]:
    low = {name: size for name, (size, _) in space.ranges.items()}
    high = {name: size for name, (_, size) in space.ranges.items()}
    middle = {name: (low[name] + high[name] + 1) // 2 for name in low}
    modest, roomy = one_longer(low, high), space.roomy_shape()
    seen: set[tuple[int, ...]] = set()

    def distinct(shapes: Iterable[Shape], is_thorough: bool = False) -> Iterator[Case]:
        for shape in shapes:
            if tuple(shape.values()) not in seen:
                seen.add(tuple(shape.values()))
                yield Case(shape, 1.0, seed, is_thorough=is_thorough)

    yield from distinct([roomy, low], is_thorough=True)
    for name in sorted(low, key=lambda name: high[name] - low[name], reverse=True):
        lowest_sizes = range(low[name], high[name] + 1)[:RUN]
        yield from distinct(modest | {name: size} for size in lowest_sizes)
    yield Case(one_longer(roomy, high), 1.0, seed + 1, is_thorough=True)
    if space.is_scaled:
        for scale in SCALES[1:]:
            yield Case(roomy, scale, seed, is_thorough=scale <= LARGEST_THOROUGH_SCALE)
    for name in low:
        yield Case(middle, 1.0, seed, silent=name)
    for shape in (roomy, modest):
        yield Case(shape, 1.0, seed, earlier=EARLIER_CALLS)
    for name in low:
        yield from distinct(modest | {name: n} for n in _special_sizes(low[name], high[name]))
        yield from distinct([low | {name: high[name]}])
    yield from distinct([middle, high])
    yield from random_cases(space, examples, seed)


def further_cases(space: Space, tried: Sequence[Shape], seed: int) -> Iterator[Case]:
    """Without end: each size of each axis that has not been tried, from the smallest, and between
    those, random cases, which reach large sizes and mix the axes."""
    low = {name: size for name, (size, _) in space.ranges.items()}
    high = {name: size for name, (_, size) in space.ranges.items()}
    modest = one_longer(low, high)

    def untried(name: str) -> Iterator[Case]:
        known = {shape.get(name) for shape in tried}
        sizes = (size for size in range(low[name], high[name] + 1) if size not in known)
        return (Case(modest | {name: size}, 1.0, seed) for size in sizes)

    in_turns = (case for row in zip_longest(*map(untried, low)) for case in row if case)
    for at_random in random_cases(space, sys.maxsize, seed + 1):
        yield from islice(in_turns, SIZES_FOR_EACH_RANDOM_CASE)
        yield at_random


def small_cases(space: Space, seed: int) -> Iterator[Case]:
    """Those in which a fault is looked for. It may show at one parity of a length, in padding or
    at one scale alone."""
    roomy = Case(space.roomy_shape(), 1.0, seed, is_padded=False)
    yield roomy
    longer = {
        name: size + 1 if LONGEST_BATCH < size < space.ranges[name][1] else size
        for name, size in roomy.shape.items()
    }
    if longer != roomy.shape:
        yield replace(roomy, shape=longer)
    if space.lengths:
        yield replace(roomy, is_padded=True)
    if space.is_scaled:
        yield from (replace(roomy, scale=scale) for scale in DIAGNOSED_SCALES)


def one_longer(shape: Shape, high: Shape) -> Shape:
    return {name: min(size + 1, high[name]) for name, size in shape.items()}


def random_cases(space: Space, count: int, seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    for index in range(count):
        shape = {
            name: int(rng.integers(low, high, endpoint=True))
            for name, (low, high) in space.ranges.items()
        }
        scale = SCALES[index % len(SCALES)] if space.is_scaled else 1.0
        yield Case(shape, scale, int(rng.integers(SEEDS)), is_thorough=index % THOROUGH_EVERY == 0)


def _special_sizes(low: int, high: int) -> list[int]:
    """The first multiple of each block in the range, and its two neighbours."""
    multiples = {math.ceil(low / block) * block for block in BLOCKS}
    return sorted({n for size in multiples for n in (size - 1, size, size + 1) if low <= n <= high})
