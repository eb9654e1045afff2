"""From the traces of many runs to one program.

All traces are walked side by side. While they have the same item next, it is written once. Where
they part, each side is merged by itself up to where they meet again, and becomes a block of a
branch. Where they repeat some items a varying number of times, the rounds are merged with each
other, and become the body of a loop.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from layerparity.translation.decisions.blocks import Decision, Growing, Loop, Place, merged_value
from layerparity.translation.decisions.conditions import Conditions, formula_of
from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.operands import JoinedTooEarly, Operands, Unexplained
from layerparity.translation.decisions.outlines import (
    Pieces,
    arguments_of,
    outline_of,
    structure_of,
)
from layerparity.translation.decisions.rounds import repeating_sites, taken_rounds
from layerparity.translation.decisions.traces import FROZEN, Trace, outcome_of, subject_of
from layerparity.translation.decisions.walks import (
    Path,
    Unmergeable,
    Walk,
    distances_to_join,
    is_lazy,
    line_of,
    site_of,
)
from layerparity.translation.ir.building import new_number
from layerparity.translation.ir.program import Problem, Program, Scope, Step, Value
from parity_core.vocabulary import Op

log = logging.getLogger(__name__)

# A `while` on a size decides at one site again and again, each time inside the branch before.
MOST_NESTED_ALIKE = 3
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", ">=": "<", ">": "<=", "!=": "=="}
# By the calls that lead to a branch: the calls of the items that it must reach past.
Covered = dict[Any, set[Any]]


def merged(traces: Sequence[Trace]) -> Program:
    """Its values have the sizes of the first trace. It raises `Unmergeable`."""
    covered: Covered = defaultdict(set)
    while True:
        merger = _Merger(covered)
        try:
            return merger.program(traces)
        except Unexplained:
            raise merger.failure() from None
        except JoinedTooEarly as early:
            branch, home = early.branch, early.branch.blocks[True].home
            if home not in merger.current:
                log.info("%s has a branch that its caller continues", home.module.class_name)
                for trace in traces:
                    inline(trace.program, [home.module])
            elif (calls := merger.current[home].site.calls) not in covered[branch.calls]:
                covered[branch.calls].add(calls)
            else:
                raise merger.failure() from None


class _Merger:
    def __init__(self, covered: Covered) -> None:
        self._covered, self._growing = covered, Growing()
        self._conditions = Conditions(self._growing)
        self._operands = Operands(self._growing, self._conditions)
        # For each module's call that is open, the traced item that is being merged.
        self.current: dict[Scope, Any] = {}
        # The counts that vary, those of them that no loop has used, and the branches that are open.
        self._counts: list[Decision] = []
        self._unused: list[Decision] = []
        self._open: list[tuple[Any, Any, bool]] = []

    def program(self, traces: Sequence[Trace]) -> Program:
        paths, roots = [Path(each) for each in traces], [each.program.root for each in traces]
        root = Scope(roots[0].module)
        for alike in zip(*(each.arguments for each in roots), strict=True):
            root.arguments[value := merged_value(alike)] = roots[0].arguments[alike[0]]
            self._operands.values.update(dict.fromkeys(alike, value))
        self._operands.scopes.update(dict.fromkeys(roots, root))
        self.current[root] = roots[0]
        self._items(_walks_through(paths, roots), root)
        outputs = [(path, path.trace.program.output) for path in paths]
        if len({repr(structure_of(output)) for _, output in outputs}) > 1:
            raise self.failure("returns other things at other sizes or in training")
        program = Program(root, self._operands.of_all(outputs, self._growing.now_in(root)))
        self._growing.finish(root)
        self._name_values(root)
        return program

    def failure(self, what: str = FROZEN) -> Unmergeable:
        home, item = list(self.current.items())[-1]
        return Unmergeable(Problem(line_of(item), what), home.module)

    def _items(self, walks: Sequence[Walk], block: Scope) -> None:
        while True:
            for walk in walks:
                while isinstance(walk.next, Step) and is_lazy(walk.next):
                    self._operands.places[walk.next] = self._growing.now_in(block)
                    walk.position += 1
            items = [walk.next for walk in walks]
            if not any(items):
                return
            self.current[block.home] = next(filter(None, items))
            arguments = arguments_of(items, self._operands.rounds)
            outlines = list(map(outline_of, items, arguments))
            place = self._growing.now_in(block)
            if count := self._count_of_a_loop(walks, place):
                self._loop(walks, count, place)
            elif len(set(outlines)) > 1:
                self._part(walks, outlines, place)
            else:
                for walk in walks:
                    walk.position += 1
                self._item(walks, items, arguments, place)

    def _item(self, walks: Sequence[Walk], items: list[Any], given: list[Any], at: Place) -> None:
        paths = [walk.path for walk in walks]
        if isinstance(items[0], Scope):
            self._scope(paths, items, at.block)
        elif items[0].op in (Op.GUARD, Op.ROUNDS):
            self._decision(walks, items, at)
        else:
            self._step(items, list(zip(paths, given, strict=True)), at)

    def _scope(self, paths: list[Path], scopes: list[Scope], block: Scope) -> None:
        scope = Scope(scopes[0].module, block, scopes[0].path)
        self._operands.scopes.update(dict.fromkeys(scopes, scope))
        self._items(_walks_through(paths, scopes), scope)
        self.current.pop(scope, None)
        block.items.append(scope)
        self._growing.times[scope] = self._growing.now_in(block).time

    def _step(self, steps: list[Step], given: list[tuple[Path, Any]], place: Place) -> None:
        lead, op, arguments = steps[0], steps[0].op, dict[str, Any]()
        for name in lead.arguments:
            uses = [(path, own[name]) for path, own in given]
            if name == "tensors" and any(isinstance(each, Pieces) for each in uses[0][1]):
                op, arguments[name] = Op.CONCAT, self._joined(lead, uses, place)
            else:
                arguments[name] = self._operands.of_all(uses, place)
        alike = list(zip(*(step.outputs for step in steps), strict=True))
        # One symbolic trace stands for all sizes, so its own say nothing of the others.
        keeps_shape = op is Op.RESHAPE and not given[0][0].trace.is_symbolic
        if keeps_shape and all(s.arguments["x"].shape == s.outputs[0].shape for s in steps):
            op, arguments = Op.CAST, {"x": arguments["x"]}
        made = self._growing.add(place, op, map(merged_value, alike), lead, **arguments)
        made.layer, made.is_inline = lead.layer, lead.is_inline
        for values, output in zip(alike, made.outputs, strict=True):
            self._operands.values.update(dict.fromkeys(values, output))
            if op in (Op.INDEX, Op.UNBIND):  # A part of an input may go by the input's name.
                output.hint = place.block.lineage()[0].arguments.get(arguments["x"], "")

    def _joined(self, lead: Step, uses: list[tuple[Path, Any]], place: Place) -> list[Value]:
        """The operands of a concatenation that stands for `lead`, which may stack them."""
        operands, axis, is_stacked = self._operands, lead.arguments["axis"], lead.op is Op.STACK
        found = []
        for index, first in enumerate(uses[0][1]):
            column = [(path, tensors[index]) for path, tensors in uses]
            if isinstance(first, Pieces):
                pieces = [use for _, each in column for use in each.uses]
                whole = operands.joined(pieces, axis, is_stacked, place)
                is_reversed = any(each.is_reversed for _, each in column)
                found.append(self._reversed(whole, lead, place) if is_reversed else whole)
            else:
                x = operands.of(column, place)
                found.append(operands.with_new_axis(x, axis, place) if is_stacked else x)
        return found

    def _reversed(self, whole: Value, lead: Step, place: Place) -> Value:
        """Only stacked pieces can be turned round after they are joined."""
        if lead.op is not Op.STACK:
            raise Unexplained
        steps = (-1 if axis == lead.arguments["axis"] else None for axis in range(whole.rank))
        indices = [slice(None, None, step) for step in steps]
        turned = replace(whole, names={})
        self._growing.add(place, Op.INDEX, [turned], lead, x=whole, indices=indices)
        return turned

    def _decision(self, walks: Sequence[Walk], steps: list[Step], place: Place) -> None:
        lead, pairs = steps[0], list(zip((walk.path for walk in walks), steps, strict=True))
        value = self._operands.of([(path, subject_of(step)) for path, step in pairs], place)
        outcomes = {path: outcome_of(step) for path, step in pairs}
        decision = Decision(value, outcomes, lead.line)
        if len(set(outcomes.values())) == 1:
            self._guard(value, outcome_of(lead), lead, place)
        elif lead.op is Op.ROUNDS:
            self._counts.append(decision)
            self._unused.append(decision)
        else:
            self._conditions.met.append(decision)
            self._branch(walks, decision, lead, place)

    def _guard(self, number: Any, outcome: int, like: Step | None, place: Place) -> None:
        """The condition is turned so that it must hold."""
        is_known = any(each[1:] == (formula_of(number), outcome) for each in self._open)
        if is_known or not isinstance(number, Value):
            return
        symbol = number.step.arguments.get("symbol") if number.step else None
        if number.step and outcome is False and symbol in _OPPOSITES:
            left, right = number.step.arguments["numbers"]
            if all(self._growing.can_read(each, place) for each in (left, right)):
                number = self._growing.comparison(place, left, _OPPOSITES[symbol], right, like)
                outcome = True
        if outcome is not True:
            number = self._growing.comparison(place, number, "==", outcome, like)
        self._growing.add(place, Op.GUARD, [], like, condition=number, holds=True)

    def _part(self, walks: Sequence[Walk], outlines: list[Any], place: Place) -> None:
        forms = {walk.path: outline for walk, outline in zip(walks, outlines, strict=True)}
        if (condition := self._conditions.separating(forms, place)) is None:
            raise Unexplained
        self._branch(walks, condition, None, place)

    def _branch(
        self, walks: Sequence[Walk], condition: Decision, guard: Step | None, place: Place
    ) -> None:
        """With no `guard`, the walks part at their next items."""
        fork: Any = guard or self.current[place.block.home]
        if sum(each[0] == fork.site for each in self._open) >= MOST_NESTED_ALIKE:
            raise Unexplained
        calls, site = (fork.site.calls, guard is None), site_of(guard) if guard else None
        covered = self._covered[calls]
        if len({walk.next and site_of(walk.next) for walk in walks}) == 1 and not guard:
            covered = covered | {fork.site.calls}  # They make one call in two ways.
        distances = distances_to_join(walks, site, covered)
        inner = [walk.taken(distance) for walk, distance in zip(walks, distances, strict=True)]

        def fill(outcome: bool, block: Scope) -> None:
            side = [walk for walk in inner if condition.on(walk.path) is outcome]
            self._open.append((fork.site, formula_of(condition.value), outcome))
            if not condition.value.is_random and any(walk.items for walk in side):
                self._guard_steady_counts(side, self._growing.now_in(block))
            self._items(side, block)
            self._open.pop()

        self._operands.branch(condition, place, calls, fill)

    def _guard_steady_counts(self, walks: Sequence[Walk], place: Place) -> None:
        """If a count does not vary on this side, its loop would be written out round by round."""
        for count in self._unused:
            outcomes = {count.on(walk.path) for walk in walks}
            if len(outcomes) == 1 and self._growing.can_read(count.value, place):
                self._guard(count.value, outcomes.pop(), count.value.step, place)

    def _count_of_a_loop(self, walks: Sequence[Walk], place: Place) -> Decision | None:
        """That of the loop which starts at the next items, if one does."""
        sites = {walk.next and site_of(walk.next) for walk in walks}
        for count in reversed(self._counts) if len(sites) == 1 else ():
            counts = [count.on(walk.path) for walk in walks]
            is_usable = len(set(counts)) > 1 and self._growing.can_read(count.value, place)
            if is_usable and sites <= repeating_sites(walks, counts).keys():
                return count
        return None

    def _loop(self, walks: Sequence[Walk], count: Decision, start: Place) -> None:
        growing, operands = self._growing, self._operands
        first = self.current[start.block.home]
        self._unused = [each for each in self._unused if each is not count]
        each_walks = taken_rounds(walks, [count.on(walk.path) for walk in walks])
        rounds = [each for own in each_walks for each in own]
        body, index = start.block.new_block(), new_number(0, is_free=True)
        parameters = growing.add(growing.now_in(body), Op.PARAMETERS, [index], None)
        growing.owners[body] = loop = Loop(count.value, body, parameters, start)
        operands.loops.update((each.path, loop) for each in rounds)
        is_first = growing.comparison(growing.now_in(body), index, "==", 0, None)
        outcomes = {each.path: not each.path.round for each in rounds}
        self._conditions.met.append(Decision(is_first, outcomes, count.line))
        self._items(rounds, body)
        arguments = {"count": count.value, "states": [], "axes": [], "body": body}
        loop.step = growing.add(growing.now_in(start.block), Op.LOOP, [], None, **arguments)
        loop.step.line = line_of(first)
        operands.close(loop)
        for own in each_walks:
            operands.rounds.update(own[0].path.makers)

    def _name_values(self, root: Scope) -> None:
        """Each gets the names of what it stands for, and its place in each call's signature."""
        scopes, meanings = self._operands.scopes, defaultdict(list)
        for traced, value in self._operands.meanings:
            meanings[traced].append(value)
            for scope in traced.names.keys() & scopes.keys():
                known = value.names.setdefault(scopes[scope], [])
                known += [name for name in traced.names[scope] if name not in known]
        for traced_scope, scope in scopes.items():
            for traced, name in traced_scope.arguments.items() if scope is not root else ():
                scope.arguments |= {v: name for v in meanings[traced] if v not in scope.arguments}
            scope.results += [v for each in traced_scope.results for v in meanings[each]]


def _walks_through(paths: Sequence[Path], scopes: Sequence[Scope]) -> list[Walk]:
    return [Walk(path, path.trace.items_of(each)) for path, each in zip(paths, scopes, strict=True)]
