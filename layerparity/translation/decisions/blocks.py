"""The merged program while it grows: its branches and loops, and what can be read where."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from layerparity.translation.decisions.traces import differing_axes
from layerparity.translation.decisions.walks import Path
from layerparity.translation.ir.building import Builder, new_number
from layerparity.translation.ir.program import Scope, Step, Value, number_in
from parity_core.vocabulary import Op


@dataclass(frozen=True)
class Place:
    """A point in the merged program. What is made later than `time` cannot be read there."""

    block: Scope
    time: int


@dataclass(frozen=True)
class Decision:
    """A condition or a count, with how it came out on each path that has met it."""

    value: Value
    outcomes: Mapping[Path, Any]
    line: str

    def on(self, path: Path) -> Any:
        return next((self.outcomes[each] for each in path.lineage() if each in self.outcomes), None)


@dataclass(eq=False)
class Branch:
    """`calls` are those of the site where the paths part. It is closed once it has a `step`."""

    condition: Decision
    blocks: dict[bool, Scope]
    calls: Any
    step: Step | None = None


@dataclass(eq=False)
class State:
    """What one round of a loop hands to the next. `sources` are its values at the rounds' ends."""

    first: Any
    parameter: Value
    sources: Sequence[tuple[Path, Any]]
    last: Value | None = None


@dataclass(eq=False)
class Loop:
    """`parameters` is the step that gives the round's number, and then each state."""

    count: Value
    body: Scope
    parameters: Step
    start: Place
    states: list[State] = field(default_factory=list)
    # Each with its axis, and with what the loop gives when they are joined.
    pieces: list[tuple[Value, int, Value]] = field(default_factory=list)
    step: Step | None = None

    def finish(self) -> None:
        """Only at the end is it known which of its results are needed."""
        step = self.step
        assert step is not None
        step.arguments["states"] = [state.first for state in self.states]
        step.arguments["axes"] = [axis for _, axis, _ in self.pieces]
        self.body.results += [piece for piece, _, _ in self.pieces]
        lasts = (each.last or replace(each.parameter, step=step, names={}) for each in self.states)
        step.outputs = [*lasts, *(whole for _, _, whole in self.pieces)]


class Growing:
    """Steps may be put in at any place, so a block's items are sorted only at the end."""

    def __init__(self) -> None:
        self.times: dict[Step | Scope, int] = {}
        self.owners: dict[Scope, Branch | Loop] = {}
        self._clock = count(1)

    def now_in(self, block: Scope) -> Place:
        return Place(block, next(self._clock))

    def add(
        self, place: Place, op: Op, outputs: Iterable[Value], like: Any, /, **given: Any
    ) -> Step:
        """It has the line and the spelling of the step `like`, if there is one."""
        step = Builder(place.block, like).step(op, outputs, **given)
        step.site, self.times[step] = None, place.time
        return step

    def comparison(self, place: Place, left: Any, symbol: str, right: Any, like: Any) -> Value:
        """Its number is that of no run, and is never read."""
        return self.arithmetic(place, left, symbol, right, like, lambda a, b: True)

    def arithmetic(
        self,
        place: Place,
        left: Any,
        symbol: str,
        right: Any,
        like: Any,
        result: Callable[..., Any],
    ) -> Value:
        value = new_number(result(number_in(left), number_in(right)), is_free=True)
        self.add(place, Op.ARITHMETIC, [value], like, symbol=symbol, numbers=[left, right])
        return value

    def time_of(self, leaf: Any) -> int:
        return self.times[leaf.step] if isinstance(leaf, Value) and leaf.step else 0

    def hiding(self, scope: Scope, place: Place) -> Branch | Loop | None:
        """The outermost branch or loop that `scope` lies in, and that `place` does not."""
        around = place.block.lineage()
        blocks = (each for each in scope.lineage() if each.is_block and each not in around)
        return next((self.owners[block] for block in blocks), None)

    def can_read(self, leaf: Any, place: Place) -> bool:
        if not isinstance(leaf, Value) or leaf.step is None:
            return True
        return self.time_of(leaf) <= place.time and not self.hiding(leaf.step.scope, place)

    def end_of(self, block: Scope) -> Place:
        """Of one whose branch or loop is closed."""
        step = self.owners[block].step
        assert step is not None
        return Place(block, self.times[step])

    def finish(self, root: Scope) -> None:
        for owner in self.owners.values():
            if isinstance(owner, Loop):
                owner.finish()
        for scope in list(root.scopes()):
            scope.items.sort(key=self.times.__getitem__)


def merged_value(alike: Sequence[Any]) -> Value:
    """A new value that stands for one of each path. It has the sizes of the first."""
    values = [each for each in alike if isinstance(each, Value)]
    if not values or values[0].shape is None:
        numbers = list(map(number_in, alike))
        is_free = any(each.free for each in values) or len(set(numbers)) > 1
        made = new_number(numbers[0], is_free)
    else:
        free = differing_axes(values).union(*(each.free for each in values))
        made = replace(values[0], free=free, step=None, names={})
    for flag in ("follows_inputs", "has_gradient", "is_random"):
        setattr(made, flag, any(getattr(each, flag) for each in values))
    return made
