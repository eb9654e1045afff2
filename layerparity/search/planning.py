"""The cases of a check: on purpose first, then at random."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from parity_core.backends.loaded import is_tensor
from parity_core.space import Case, Shape, Space

DEFAULT_EXAMPLES = 12
# Small inputs show a wrong epsilon, large ones a missing clip.
SCALES = (1.0, 0.01, 10.0, 100.0)
# Enough consecutive sizes for every remainder of any stride up to this.
RUN = 16
# Code treats multiples of these specially: blocks, and the usual hops and windows of audio.
BLOCKS = (*(2**power for power in range(4, 17)), 100, 160, 200, 320, 400, 480, 1000, 1500, 3000)


def cases_for(space: Space, samples: Any, examples: int, seed: int) -> list[Case]:
    own = [samples] if is_tensor(samples) else list(samples)
    own += [tuple(space.inputs)] if space.inputs and not space.drawn else []
    cases = list(planned_cases(space, examples, seed)) if space.drawn else []
    cases += [space.sample_case(index, sample) for index, sample in enumerate(own)]
    if not cases:
        raise ValueError("there is nothing to run; pass an Input, an array or samples=[...]")
    return cases


def planned_cases(space: Space, examples: int, seed: int) -> Iterator[Case]:
    """A roomy case leads, since the pair settles on it. Small ones come before large ones."""
    low, high = ({name: ends[i] for name, ends in space.ranges.items()} for i in (0, 1))
    middle = {name: (low[name] + high[name] + 1) // 2 for name in low}
    modest = {name: min(low[name] + 1, high[name]) for name in low}
    roomy = space.roomy_shape()
    seen: set[tuple[int, ...]] = set()

    def distinct(shapes: list[Shape], is_thorough: bool = False) -> Iterator[Case]:
        for shape in shapes:
            if tuple(shape.values()) not in seen:
                seen.add(tuple(shape.values()))
                yield Case(shape, 1.0, seed, is_thorough=is_thorough)

    longer = {name: min(size + 1, high[name]) for name, size in roomy.items()}
    yield from distinct([roomy, low], is_thorough=True)
    for name in sorted(low, key=lambda name: low[name] - high[name]):
        yield from distinct([modest | {name: n} for n in range(low[name], high[name] + 1)[:RUN]])
    yield Case(longer, 1.0, seed + 1, is_thorough=True)
    for scale in SCALES[1:] if space.is_scaled else ():
        yield Case(roomy, scale, seed, is_thorough=scale <= 10)
    yield from (Case(middle, 1.0, seed, silent=name) for name in low)
    yield from (Case(shape, 1.0, seed, earlier=2) for shape in (roomy, modest))
    for name in low:
        sizes = _special_sizes(low[name], high[name])
        yield from distinct([modest | {name: size} for size in sizes] + [low | {name: high[name]}])
    yield from distinct([middle, high])
    rng = np.random.default_rng(seed)
    for index in range(examples):
        shape = {name: int(rng.integers(low[name], high[name], endpoint=True)) for name in low}
        scale = SCALES[index % len(SCALES)] if space.is_scaled else 1.0
        yield Case(shape, scale, int(rng.integers(2**31)), is_thorough=index % 8 == 0)


def small_cases(space: Space, seed: int) -> Iterator[Case]:
    """Those in which a fault is looked for. It may show at one parity of a length, in padding or
    at one scale alone."""
    yield (roomy := Case(space.roomy_shape(), 1.0, seed, is_padded=False))
    longer = {n: s + (3 < s < space.ranges[n][1]) for n, s in roomy.shape.items()}
    yield from [replace(roomy, shape=longer)] * (longer != roomy.shape)
    yield from [replace(roomy, is_padded=True)] * bool(space.lengths)
    yield from (replace(roomy, scale=scale) for scale in (0.01, 10.0) if space.is_scaled)


def _special_sizes(low: int, high: int) -> list[int]:
    """The first multiple of each block in the range, and its two neighbours."""
    multiples = {-(-low // block) * block for block in BLOCKS}
    return sorted({n for size in multiples for n in (size - 1, size, size + 1) if low <= n <= high})
