"""The cases on which a translation is checked. A large model gets fewer, chosen by their sizes.

A translation is made by rules that are tested themselves, and its branches on sizes are known and
have samples of their own. So it needs less searching than a port by hand does.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from layerparity.search.planning import (
    DEFAULT_EXAMPLES,
    EARLIER_CALLS,
    LARGEST_THOROUGH_SCALE,
    RUN,
    SCALES,
    cases_for,
    one_longer,
    random_cases,
)
from parity_core.arrays import Arrays
from parity_core.axes import Shape
from parity_core.backends.inventory import Inventory
from parity_core.space import Case, Space

# From this many weights on, or this many weights times input values, the whole plan takes minutes.
MANY_WEIGHTS, MUCH_WORK = 5_000_000, 5e11
# Beyond the cases that it always gets, a large model gets as many as cost this many of its largest.
BUDGET = 4
# However small a case is, it reads every weight, and so costs this share of the largest.
LEAST_COST = 1 / 3


def count_of_weights(model: Any) -> int:
    weights = {each.key: each for layer in Inventory(model).layers() for each in layer.weights}
    return sum(each.size for each in weights.values() if each.is_parameter)


def is_large(space: Space, module: Any) -> bool:
    weights = count_of_weights(module)
    values = sum(math.prod(space.axes.ends[name][1] for name in item.axes) for item in space.drawn)
    return weights >= MANY_WEIGHTS or weights * values >= MUCH_WORK


def in_inference(
    space: Space, samples: Sequence[Any], examples: int | None, seed: int, is_lean: bool
) -> list[Case]:
    count = (0 if is_lean else DEFAULT_EXAMPLES) if examples is None else examples
    cases = cases_for(space, samples, count, seed)
    if not (is_lean and space.drawn):
        return cases
    low, high = _ends(space)
    # The first case is run many times over, so a cheap one leads.
    always = [Case(_cheap_shape(space), 1.0, seed, is_thorough=True)]
    always += [Case(shape, 1.0, seed) for shape in (space.roomy_shape(), low, high)]
    known = {case.key for case in always}
    chosen, left = [], float(BUDGET)
    for case in _most_telling_first(space, seed):
        cost = (1 + case.earlier) * max(case.size / Case(high).size, LEAST_COST)
        if case.key not in known and cost <= left:
            chosen.append(case)
            left -= cost
        known.add(case.key)
    own = [replace(case, is_thorough=False) for case in cases if case.sample is not None]
    return _distinct([*always, *chosen, *own, *random_cases(space, count, seed)])


def in_training(space: Space, extra: Sequence[Arrays], seed: int, is_lean: bool) -> list[Case]:
    """Sizes have been searched in inference. What training adds shows at any of them."""
    if not space.drawn:
        return cases_for(space, (), 0, seed)
    own = [space.sample_case(index, space.nested(arrays)) for index, arrays in enumerate(extra)]
    branches = [case for case in own if is_within(space, case)]
    roomy, (low, high) = space.roomy_shape(), _ends(space)
    if is_lean:
        cheap = Case(_cheap_shape(space), 1.0, seed, is_thorough=True)
        return _distinct([cheap, Case(roomy, 1.0, seed), *branches])
    scale = LARGEST_THOROUGH_SCALE if space.is_scaled else 1.0
    planned = [
        Case(roomy, 1.0, seed, is_thorough=True),
        Case(low, 1.0, seed, is_thorough=True),
        Case(one_longer(roomy, high), scale, seed + 1, is_thorough=True),
        *[Case(roomy, min(SCALES), seed)] * space.is_scaled,
        Case(roomy, 1.0, seed, earlier=EARLIER_CALLS),
        Case(high, 1.0, seed),
    ]
    beyond = [replace(case, is_thorough=False) for case in own if not is_within(space, case)]
    return _distinct([*planned, *branches, *beyond])


def larger_case(space: Space, extra: Sequence[Arrays], seed: int) -> Case | None:
    """With each size as large as any of these inputs has it, if that is beyond the ranges."""
    shapes = [space.sample_case(0, space.nested(arrays)).shape for arrays in extra if space.drawn]
    largest = {
        n: max([high, *(x.get(n, high) for x in shapes)]) for n, (_, high) in space.ranges.items()
    }
    if is_within(space, Case(largest)):
        return None
    return space.sample_case(0, space.nested(space.arrays(Case(largest, seed=seed))))


def is_within(space: Space, case: Case) -> bool:
    return all(low <= case.shape.get(n, low) <= high for n, (low, high) in space.ranges.items())


def _most_telling_first(space: Space, seed: int) -> Iterator[Case]:
    """The other parity of each size, other kinds of values, state, and then more remainders."""
    (low, high), cheap = _ends(space), _cheap_shape(space)
    yield Case(one_longer(space.roomy_shape(), high), 1.0, seed)
    if space.is_scaled:
        yield from (Case(cheap, scale, seed) for scale in SCALES[1:])
    yield Case(cheap, 1.0, seed, silent=next(reversed(low), None))
    yield Case(low, 1.0, seed, earlier=EARLIER_CALLS)
    modest = one_longer(low, high)
    runs = [[modest | {n: size} for size in range(low[n], high[n] + 1)[:RUN]] for n in low]
    yield from (Case(shape, 1.0, seed) for row in zip_longest(*runs) for shape in row if shape)


def _cheap_shape(space: Space) -> Shape:
    """The roomy one, with its first axes cut until it is at most half of the largest."""
    (low, high), shape = _ends(space), space.roomy_shape()
    for name in low:
        if Case(shape).size > Case(high).size / 2:
            shape = shape | {name: low[name]}
    return shape


def _ends(space: Space) -> tuple[Shape, Shape]:
    ranges = space.ranges.items()
    return {name: low for name, (low, _) in ranges}, {name: high for name, (_, high) in ranges}


def _distinct(cases: Sequence[Case]) -> list[Case]:
    found: dict[str, Case] = {}
    for case in cases:
        found.setdefault(case.key, case)
    return list(found.values())
