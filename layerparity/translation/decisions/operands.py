"""What an operand is in the merged program, given what it was on each path.

Mostly all paths read one merged value. Where they do not, the operand becomes a result of the
branch that made it, a state of the loop that did, or a choice by some earlier condition.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layerparity.translation.decisions.blocks import (
    Branch,
    Decision,
    Growing,
    Loop,
    Place,
    State,
    merged_value,
)
from layerparity.translation.decisions.conditions import Conditions
from layerparity.translation.decisions.walks import Path, is_lazy
from layerparity.translation.ir.program import (
    Scope,
    Step,
    Stored,
    Value,
    is_tensor,
    leaves_in,
    mapped,
    number_in,
)
from parity_core.vocabulary import Op

# For each path, what it has in one place of a step's arguments.
Uses = Sequence[tuple[Path, Any]]


class Unexplained(Exception):
    """The paths differ in this operand, and no decision tells them apart."""


@dataclass
class JoinedTooEarly(Exception):
    """What one side of this branch makes is needed later, where the other has no counterpart."""

    branch: Branch


class Operands:
    def __init__(self, growing: Growing, conditions: Conditions) -> None:
        self._growing, self._conditions = growing, conditions
        # From the traces to the merged program: values and scopes, and where each lazy step stood.
        self.values: dict[Value, Value] = {}
        self.scopes: dict[Scope, Scope] = {}
        self.places: dict[Step, Place] = {}
        # The round that has made a value, and the loop that a round belongs to.
        self.rounds: dict[Value, Path] = {}
        self.loops: dict[Path, Loop] = {}
        # Each traced value that has led a use, with what it came to stand for there.
        self.meanings: dict[tuple[Value, Value], None] = {}
        self._stored: dict[Stored, Stored] = {}
        self._made: dict[Any, list[Value]] = {}

    def of_all(self, uses: Uses, place: Place) -> Any:
        """For arguments of one structure."""
        paths = [path for path, _ in uses]
        columns = zip(*(leaves_in(given) for _, given in uses), strict=True)
        found = [self.of(list(zip(paths, each, strict=True)), place) for each in columns]
        leaves = iter(found)
        return mapped(lambda _: next(leaves), uses[0][1])

    def of(self, uses: Uses, place: Place) -> Any:
        merged, lead = self._of(uses, place), uses[0][1]
        if isinstance(lead, Value) and isinstance(merged, Value):
            self.meanings[lead, merged] = None
        return merged

    def _of(self, uses: Uses, place: Place) -> Any:
        lead = uses[0][1]
        if isinstance(lead, Stored):  # The passes change it, and the traces may be merged again.
            return self._stored.setdefault(lead, replace(lead))
        forms = {path: self._form_of(leaf) for path, leaf in uses}
        if (depth := _depth_of_a_state(uses)) is not None:
            rounds = [(path.lineage()[depth], leaf) for path, leaf in uses]
            if all(map(_reads_a_state, rounds)):
                return self._state(rounds)
            forms |= {u[0]: "state" for u, r in zip(uses, rounds, strict=True) if _reads_a_state(r)}
        elif len(set(forms.values())) == 1:
            if not isinstance(lead, Value):
                return lead
            if lead not in self.values:
                return self._lazy([(path, leaf.step) for path, leaf in uses], place)
            if self._growing.can_read(self.values[lead], place):
                return self.values[lead]
        return self._of_several(uses, place, forms)

    def _of_several(self, uses: Uses, place: Place, forms: Mapping[Path, Any]) -> Any:
        """For paths that differ here, or that read what lies in a block which is closed."""
        growing = self._growing
        steps = [form.step for form in forms.values() if isinstance(form, Value) and form.step]
        owners = filter(None, (growing.hiding(step.scope, place) for step in steps))
        owner = max(owners, key=self._time_of, default=None)
        if isinstance(owner, Branch):
            return self._result(owner, uses)
        if isinstance(owner, Loop):
            return self._last(owner, uses)
        if any(growing.times[step] > place.time for step in steps):
            raise self._too_early(growing.owners.get(place.block))
        number = self._counted(uses, place)
        return self._choice(uses, place, forms) if number is None else number

    def _form_of(self, leaf: Any) -> Any:
        """Leaves of one form need no choice between them."""
        if not isinstance(leaf, Value):
            return repr(leaf)
        if leaf in self.values or not (leaf.step and is_lazy(leaf.step)):
            return self.values.get(leaf)
        step = leaf.step
        settings = [each for each in leaves_in(step.arguments) if not _may_differ(each, step)]
        return step.op, self.scopes[step.scope], len(leaves_in(step.arguments)), *settings

    def _time_of(self, owner: Branch | Loop) -> int:
        return self._growing.times[owner.step] if owner.step else 0

    def _too_early(self, owner: Branch | Loop | None) -> Exception:
        return JoinedTooEarly(owner) if isinstance(owner, Branch) and owner.calls else Unexplained()

    def _lazy(self, steps: Sequence[tuple[Path, Step]], place: Place) -> Any:
        """It goes where the first path had it, if its operands can be read there."""
        growing, lead = self._growing, steps[0][1]
        if lead.op is Op.POSITION:
            return self._position(steps, place)
        arguments = self.of_all([(path, step.arguments) for path, step in steps], place)
        operands = leaves_in(arguments)
        if _is_plain_arithmetic(lead, operands):
            return lead.outputs[0].number
        known = self._made.setdefault((lead.op, lead.site, *map(_identity, operands)), [])
        home = self.scopes[lead.scope]
        for value in (each for each in known if each.step and each.step.scope.home is home):
            if growing.can_read(value, place):
                return value
        own = self.places.get(lead)
        if not own or growing.hiding(own.block, place) or own.time > place.time:
            own = Place(home, 0) if lead.op in (Op.STORED, Op.ATTRIBUTE) else place
        if owner := growing.hiding(own.block, place):
            raise self._too_early(owner)
        if not all(growing.can_read(each, own) for each in operands):
            own = place
        known.append(merged_value([step.outputs[0] for _, step in steps]))
        if lead.op is Op.SIZE and known[-1].free:
            known[-1].hint = _name_of_a_batch(steps)
        growing.add(own, lead.op, known[-1:], lead, **arguments).is_inline = lead.is_inline
        return known[-1]

    def _position(self, steps: Sequence[tuple[Path, Step]], place: Place) -> Any:
        """A loop's index counts its rounds, up or down. Outside them it is its first or last."""
        lead = steps[0][1]
        upward = [(path, step.arguments["index"]) for path, step in steps]
        if (found := self._counted(upward, place)) is not None:
            return found
        downward = [(p, number_in(s.arguments["count"]) - s.arguments["index"]) for p, s in steps]
        if (from_the_end := self._counted(downward, place)) is None:
            raise Unexplained
        count = self.of([(path, step.arguments["count"]) for path, step in steps], place)
        return self._growing.arithmetic(place, count, "-", from_the_end, lead, operator.sub)

    def _counted(self, uses: Uses, place: Place) -> Any:
        """A number that is the same on all paths, or grows by as much in each round of a loop."""
        if any(is_tensor(leaf) or getattr(leaf, "free", False) for _, leaf in uses):
            return None
        numbers = [(path, number_in(leaf)) for path, leaf in uses]
        if len({repr(number) for _, number in numbers}) == 1:
            return numbers[0][1]
        if not all(type(number) is int for _, number in numbers):
            return None
        for depth in range(1, len(uses[0][0].lineage())):
            rounds = [(path.lineage()[depth], number) for path, number in numbers]
            if line := _line_through([(path.round, number) for path, number in rounds]):
                index = self.loops[rounds[0][0]].parameters.outputs[0]
                return self._linear(place, index, *line)
        return None

    def _linear(self, place: Place, index: Value, start: int, stride: int) -> Value:
        if stride != 1:
            index = self._growing.arithmetic(place, index, "*", stride, None, operator.mul)
        if start:
            index = self._growing.arithmetic(place, index, "+", start, None, operator.add)
        return index

    def _result(self, branch: Branch, uses: Uses) -> Value:
        """Of a branch that is closed. If only one side asks, a result that it has will do."""
        step, sides = branch.step, {}
        assert step is not None
        for outcome, block in branch.blocks.items():
            if own := [use for use in uses if branch.condition.on(use[0]) is outcome]:
                sides[outcome] = self.of(own, self._growing.end_of(block))
        for index, output in enumerate(step.outputs):
            given = {outcome: branch.blocks[outcome].results[index] for outcome in sides}
            if all(_identity(given[each]) == _identity(sides[each]) for each in sides):
                return output
        if len(sides) < 2 or len({_kind_of(each) for each in sides.values()}) > 1:
            raise self._too_early(branch)
        for outcome, block in branch.blocks.items():
            block.results.append(sides[outcome])
        step.outputs.append(output := merged_value([leaf for _, leaf in uses]))
        output.step, output.array = step, None
        return output

    def _choice(self, uses: Uses, place: Place, forms: Mapping[Path, Any]) -> Value:
        """A branch with no steps of its own."""
        if (condition := self._conditions.separating(forms, place)) is None:
            raise Unexplained
        return self._result(self.branch(condition, place, None, lambda outcome, block: None), uses)

    def branch(
        self, condition: Decision, place: Place, calls: Any, fill: Callable[[bool, Scope], None]
    ) -> Branch:
        """`fill` adds the steps of each side."""
        growing = self._growing
        blocks = {outcome: place.block.new_block() for outcome in (True, False)}
        branch = Branch(condition, blocks, calls)
        for outcome, block in blocks.items():
            growing.owners[block] = branch
            fill(outcome, block)
        end = growing.now_in(place.block) if calls else place
        arguments = {"condition": condition.value, "then": blocks[True], "otherwise": blocks[False]}
        branch.step = growing.add(end, Op.BRANCH, [], None, **arguments)
        branch.step.line = condition.line
        return branch

    def _state(self, uses: Uses) -> Value:
        """Each round but the first reads what the one before has made."""
        loop = self.loops[uses[0][0]]
        later = [(path.previous, leaf) for path, leaf in uses if path.previous]
        firsts = [(path.outer, leaf) for path, leaf in uses if path.outer and not path.previous]
        first = self.of(firsts, loop.start) if firsts else None
        for state in loop.states:
            if state.sources[0][1] is later[0][1] and _identity(state.first) == _identity(first):
                return state.parameter
        return self._new_state(loop, first, later).parameter

    def _new_state(self, loop: Loop, first: Any, sources: Uses) -> State:
        parameter = merged_value([leaf for _, leaf in sources])
        parameter.step, parameter.array = loop.parameters, None
        if parameter.shape is None:
            parameter.free = frozenset([0])
        loop.parameters.outputs.append(parameter)
        loop.states.append(State(first, parameter, sources))
        return loop.states[-1]

    def close(self, loop: Loop) -> None:
        """Find the new value of each state that has none. That may bring more states."""
        while len(loop.body.results) < len(loop.states):
            state = loop.states[len(loop.body.results)]
            loop.body.results.append(self.of(state.sources, self._growing.end_of(loop.body)))

    def _last(self, loop: Loop, uses: Uses) -> Value:
        """What the last round of a loop that is closed has made."""
        sources = [(self.rounds.get(leaf), leaf) for _, leaf in uses]
        lasts = [(p, leaf) for p, leaf in sources if p and p.round == p.count - 1]
        if len(lasts) < len(uses):
            raise Unexplained
        result = self.of(lasts, self._growing.end_of(loop.body))
        states = (
            s for s, each in zip(loop.states, loop.body.results, strict=False) if each is result
        )
        state = next(states, None) or self._new_state(loop, None, lasts)
        self.close(loop)
        if state.last is None:
            state.last = replace(state.parameter, step=loop.step, names={})
        return state.last

    def joined(self, pieces: Uses, axis: int, is_stacked: bool, place: Place) -> Value:
        """`pieces` has one value of each round of a loop that is closed."""
        growing, loop = self._growing, self.loops[pieces[0][0]]
        if (owner := growing.hiding(loop.body, place)) is not loop:
            raise self._too_early(owner)
        end = growing.end_of(loop.body)
        piece = self.of(pieces, end)
        self.close(loop)
        if is_stacked:
            piece = self.with_new_axis(piece, axis, end)
        whole = replace(piece, step=loop.step, free=piece.free | {axis}, array=None, names={})
        loop.pieces.append((piece, axis, whole))
        return whole

    def with_new_axis(self, x: Value, axis: int, place: Place) -> Value:
        shape = list(x.shape or ())
        shape.insert(axis, 1)
        free = frozenset(each + (each >= axis) for each in x.free)
        wider = replace(x, shape=tuple(shape), free=free, array=None, names={})
        self._growing.add(place, Op.UNSQUEEZE, [wider], x.step, x=x, axes=[axis])
        return wider


def _depth_of_a_state(uses: Uses) -> int | None:
    """That of the outermost loop in which some round reads what another has made."""
    for path, leaf in uses if uses[0][0].outer else ():
        for depth, each in enumerate(path.lineage()):
            if isinstance(leaf, Value) and each.makers.get(leaf, each) is not each:
                return depth
    return None


def _reads_a_state(use: tuple[Path, Any]) -> bool:
    """The first round reads it from before the loop, and each other from the round before."""
    path, leaf = use
    return (path.makers.get(leaf) if isinstance(leaf, Value) else None) is path.previous


def _name_of_a_batch(sizes: Sequence[tuple[Path, Step]]) -> str:
    """That of the inputs' first axis, if this size is that one's in every run."""
    name = next(iter(sizes[0][0].trace.shape), "")
    is_it = all(step.outputs[0].number == path.trace.shape.get(name) for path, step in sizes)
    return name if is_it else ""


def _may_differ(leaf: Any, step: Step) -> bool:
    return isinstance(leaf, Value) or (isinstance(leaf, int | float) and step.op is not Op.SIZE)


def _is_plain_arithmetic(step: Step, operands: list[Any]) -> bool:
    """`math.log(10000.0)` says more than its value does, so functions stay as they are."""
    if step.op is not Op.ARITHMETIC or any(isinstance(each, Value) for each in operands):
        return False
    return not step.arguments["symbol"].isalpha() or step.arguments["symbol"] in ("int", "float")


def _identity(leaf: Any) -> Any:
    return leaf if isinstance(leaf, Value | Stored) else repr(leaf)


def _kind_of(leaf: Any) -> Any:
    """Both sides of a branch must give the same kind."""
    return (leaf.dtype, leaf.rank) if is_tensor(leaf) else isinstance(number_in(leaf), float)


def _line_through(points: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """The start and the stride that give each round its number."""
    (first, low), (last, high) = min(points), max(points)
    stride = (high - low) // max(last - first, 1)
    start = low - stride * first
    is_exact = all(number == start + stride * index for index, number in points)
    return (start, stride) if is_exact else None
