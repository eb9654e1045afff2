"""Finding a loop in traces, which hold its rounds one after another.

A site is in a loop if the number of its steps is the same multiple of the loop's count in every
trace. Each round then becomes a path of its own, and the rounds are merged as traces are.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from layerparity.translation.decisions.walks import Item, Path, Walk, is_lazy, site_of
from layerparity.translation.ir.program import Scope, Step, Value
from parity_core.vocabulary import Op


def repeating_sites(walks: Sequence[Walk], counts: Sequence[int]) -> dict[Any, int]:
    """Each with the number of its items in one round."""
    totals = [Counter(site_of(item) for item in walk.rest if not is_lazy(item)) for walk in walks]
    each_round = {site: total // counts[0] for site, total in totals[0].items()}
    return {
        site: number
        for site, number in each_round.items()
        if number and all(own[site] == number * n for own, n in zip(totals, counts, strict=True))
    }


def taken_rounds(walks: Sequence[Walk], counts: Sequence[int]) -> list[list[Walk]]:
    """For each walk, one for each round of the loop that starts here. The walks move past it."""
    repeating = repeating_sites(walks, counts)
    longest = max(zip(walks, counts, strict=True), key=lambda pair: pair[1])
    members = _sites_of_the_loop(*longest, repeating)
    return [
        _in_rounds(walk.taken(_end_of(walk.rest, members)), count, repeating)
        for walk, count in zip(walks, counts, strict=True)
    ]


def _end_of(items: Sequence[Item], sites: set[Any]) -> int:
    return max(place + 1 for place, item in enumerate(items) if site_of(item) in sites)


def _sites_of_the_loop(walk: Walk, count: int, repeating: dict[Any, int]) -> set[Any]:
    """A loop that follows at once is part of it if it takes this one's results one by one, as a
    second comprehension takes those of the first."""
    items = walk.rest
    members = {site_of(items[0])}
    while True:
        end = _end_of(items, members)
        found = {site_of(item) for item in items[:end] if not is_lazy(item)}
        following = next((item for item in items[end:] if not is_lazy(item)), None)
        if found == members and following and site_of(following) in repeating:
            first_round = _in_rounds(Walk(walk.path, items[:end]), count, repeating)[0]
            made = {value for step in _steps_in(first_round.items) for value in step.outputs}
            if any(not made.isdisjoint(step.operands) for step in _steps_in([following])):
                found.add(site_of(following))
        if found == members:
            return members
        members = found


def _in_rounds(walk: Walk, count: int, repeating: dict[Any, int]) -> list[Walk]:
    """An item that is not made in every round belongs to the round of the one before it, unless it
    already uses the next position."""
    items: list[list[Item]] = [[] for _ in range(count)]
    seen: Counter[Any] = Counter()
    current = 0
    for item in walk.items:
        if not is_lazy(item) and (site := site_of(item)) in repeating:
            current = seen[site] // repeating[site]
            seen[site] += 1
        elif not is_lazy(item) and current + 1 < count and current + 1 in _positions_in(item):
            current += 1
        items[current].append(item)
    makers: dict[Value, Path] = {}
    paths: list[Path] = []
    for index in range(count):
        previous = paths[-1] if paths else None
        paths.append(Path(walk.path.trace, walk.path, index, count, previous, makers))
    _note_makers(paths, items, makers)
    return [Walk(path, own) for path, own in zip(paths, items, strict=True)]


def _positions_in(item: Item) -> Iterator[int]:
    for step in _steps_in([item]):
        if step.op is Op.POSITION:
            yield step.arguments["index"]
        for source in (value.step for value in step.operands):
            yield from _positions_in(source) if source and is_lazy(source) else ()


def _note_makers(paths: list[Path], items: list[list[Item]], makers: dict[Value, Path]) -> None:
    """A number between two rounds may belong to either, so it goes by its latest operand."""
    for path, own in zip(paths, items, strict=True):
        for step in _steps_in(own):
            if not is_lazy(step):
                makers.update(dict.fromkeys(step.outputs, path))
            elif known := [makers[each] for each in step.operands if each in makers]:
                makers.update(dict.fromkeys(step.outputs, max(known, key=lambda p: p.round)))


def _steps_in(items: Sequence[Item]) -> Iterator[Step]:
    for item in items:
        yield from item.steps() if isinstance(item, Scope) else [item]
