"""Walking several traces side by side: where each stands, and where parted ones meet again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from layerparity.translation.decisions.traces import Trace
from layerparity.translation.ir.program import Module, Problem, Scope, Step, Value
from parity_core.vocabulary import Op, spellings_of

Item = Step | Scope
_SPLITS = spellings_of([Op.SPLIT, Op.UNBIND])


class Unmergeable(Exception):
    """The traces differ in a way that no decision explains. `module` is where they do."""

    def __init__(self, problem: Problem, module: Module) -> None:
        super().__init__(problem.what)
        self.problem, self.module = problem, module


@dataclass(eq=False)
class Path:
    """One trace, or within a loop one of its `count` rounds."""

    trace: Trace
    outer: "Path | None" = None
    round: int = 0
    count: int = 1
    # The round before, and for each value that the loop makes, the round that makes it.
    previous: "Path | None" = None
    makers: dict[Value, "Path"] = field(default_factory=dict)

    def lineage(self) -> list["Path"]:
        return [*(self.outer.lineage() if self.outer else ()), self]


@dataclass
class Walk:
    """What a path has still to go through, in one scope."""

    path: Path
    items: Sequence[Item]
    position: int = 0

    @property
    def next(self) -> Item | None:
        return self.items[self.position] if self.position < len(self.items) else None

    @property
    def rest(self) -> Sequence[Item]:
        return self.items[self.position :]

    def taken(self, count: int) -> "Walk":
        """A walk of the next items, which this one then lies behind."""
        self.position += count
        return Walk(self.path, self.items[self.position - count : self.position])


def is_lazy(item: Item) -> bool:
    """Whether it is merged where it is used, and not where it stands. Numbers and weights are: a
    run reads each once, at its first use, and that may lie on either side of a branch."""
    if isinstance(item, Scope):
        return False
    if item.op is Op.INDEX and item.spelling in _SPLITS:  # All pieces are made before their loop.
        return True
    return item.op in (Op.STORED, Op.ATTRIBUTE, Op.SIZE, Op.ARITHMETIC, Op.POSITION)


def site_of(item: Item) -> Any:
    """It tells a call from the steps that describe it, which have the same site."""
    return item.site, item.op if isinstance(item, Step) else None


def line_of(item: Item) -> str:
    return item.line if isinstance(item, Step) else next((s.line for s in item.steps()), "")


def distances_to_join(walks: Sequence[Walk], fork: Any, covered: Collection[Any]) -> list[int]:
    """For each walk, how many items come before the nearest site that all of them reach.

    The join lies beyond all `covered` calls. Otherwise it is no later than the next time that the
    site `fork` decides, so that one round of a loop over layers is not taken for another.
    """
    reachable = [_first_places(walk.rest, fork, covered) for walk in walks]
    common = [site for site in reachable[0] if all(site in each for each in reachable)]
    if not common:
        return [len(walk.rest) for walk in walks]
    join = min(common, key=lambda site: sum(each[site] for each in reachable))
    return [each[join] for each in reachable]


def _first_places(items: Sequence[Item], fork: Any, covered: Collection[Any]) -> dict[Any, int]:
    calls = [item.site.calls if item.site else None for item in items]
    start = max((place + 1 for place, each in enumerate(calls) if each in covered), default=0)
    places: dict[Any, int] = {}
    for place in range(start, len(items)):
        if not is_lazy(items[place]):
            places.setdefault(site := site_of(items[place]), place)
            if site == fork:
                break
    return places
