"""One run of a model, and what several runs show when their steps are laid side by side."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from layerparity.translation.ir.program import Problem, Program, Scope, Site, Step, Value, number_in
from parity_core.axes import Shape
from parity_core.vocabulary import Op

# A site, and how many steps it has made before in the same run.
Key = tuple[Site | None, int]
# The spelling of a guard that a framework's function has made, and not the model's own code.
HIDDEN = "hidden"
FROZEN = (
    "differs between sizes in a way that cannot be followed, as through NumPy, a `while` or a "
    "list's length; use tensor operations, `range` and `math`"
)
_OF_TRAINING = ("rate", "momentum")


@dataclass(eq=False)
class Trace:
    """`program` has no branch and no loop. `shape` has the size of each axis of the inputs."""

    program: Program
    shape: Shape
    training: bool = False
    # The values that the run has turned into plain numbers.
    escapes: dict[Value, Problem] = field(default_factory=dict)
    # The items that the output or a decision needs, but for the decisions that are needless.
    live: set[Step | Scope] = field(default_factory=set)
    # Whether it comes from a graph with unknown sizes, and so knows by itself which are free.
    is_symbolic: bool = False

    @cached_property
    def by_key(self) -> dict[Key, Step]:
        counts: Counter[Site | None] = Counter()
        found = {}
        for step in self.program.root.steps():
            found[step.site, counts[step.site]] = step
            counts[step.site] += 1
        return found

    @cached_property
    def keys(self) -> dict[Step, Key]:
        return {step: key for key, step in self.by_key.items()}

    def decisions(self) -> list[Step]:
        return [step for step in self.program.root.steps() if step.op in (Op.GUARD, Op.ROUNDS)]

    def tested_attributes(self) -> set[tuple[str, str]]:
        """Those that settle a decision once and for all, each by its class's key and its name."""
        needed, found = set[Value](), set()
        for step in reversed(list(self.program.root.steps())):
            is_static = step.op is Op.GUARD and not subject_of(step).free
            if (is_static and step.spelling != HIDDEN) or not needed.isdisjoint(step.outputs):
                if step.op is Op.ATTRIBUTE:
                    found.add((step.scope.module.class_key, step.arguments["name"]))
                needed.update(each for each in step.operands if each.shape is None)
        return found

    def frozen(self) -> list[Problem]:
        """The escapes of what follows a size or a draw."""
        return [each for value, each in self.escapes.items() if not _is_fixed(value)]

    def items_of(self, scope: Scope) -> list[Step | Scope]:
        return [item for item in scope.items if item in self.live]


def _is_fixed(value: Value) -> bool:
    """As `is_constant`, but weights count as fixed."""
    if value.free or value.is_random:
        return False
    return not value.step or value.step.op is Op.SIZE or all(map(_is_fixed, value.step.operands))


def mark_live(traces: Sequence[Trace], needless: Collection[Step]) -> None:
    """A call that does something in one run counts in all, so that the branch lies inside it."""
    steps = {trace: trace.program.live_steps(without=needless) for trace in traces}
    scopes = {step.scope for own in steps.values() for step in own}
    modules = {around.module for scope in scopes for around in scope.lineage()}
    for trace in traces:
        calls = (scope for scope in trace.program.root.scopes() if scope.module in modules)
        trace.live = {*steps[trace], *calls}


def subject_of(decision: Step) -> Value:
    """The condition of a guard, or the count of a loop."""
    return decision.operands[0]


def outcome_of(decision: Step) -> int:
    return number_in(subject_of(decision))


def mark_free_sizes(traces: Sequence[Trace]) -> None:
    """An axis is free if it has another size in some other run. What holds for one step of a site
    is taken for all of them, since they may be the rounds of one loop."""
    if any(trace.is_symbolic for trace in traces):
        return
    for alike in zip(*(trace.program.root.arguments for trace in traces), strict=True):
        for value in alike:
            value.free = differing_axes(alike)
    results: dict[tuple[Key, int, int], list[Value]] = defaultdict(list)
    for trace in traces:
        for key, step in trace.by_key.items():
            for index, value in enumerate(step.outputs):
                if value.shape and step.op is not Op.STORED:
                    results[key, index, value.rank].append(value)
    free: dict[tuple[Site | None, int], frozenset[int]] = defaultdict(frozenset)
    for ((site, _), _, rank), values in results.items():
        free[site, rank] |= differing_axes(values)
    for trace in traces:
        for step in trace.program.root.steps():
            for value in step.outputs:
                if value.shape is None:
                    value.free = frozenset([0] if _is_a_free_number(step) else [])
                else:
                    value.free = free[step.site, value.rank]


def differing_axes(alike: Sequence[Value]) -> frozenset[int]:
    sizes = zip(*(value.shape or () for value in alike), strict=False)
    return frozenset(axis for axis, found in enumerate(sizes) if len(set(found)) > 1)


def _is_a_free_number(step: Step) -> bool:
    if step.op is Op.SIZE:
        return step.arguments["axis"] in step.arguments["x"].free
    return step.spelling == "item" or any(each.free for each in step.operands)


def share_settings_of_training(traces: Sequence[Trace]) -> None:
    """A rate or a momentum acts only in training, so the runs in inference take them from there."""
    settings: dict[Any, Any] = {}
    for trace in sorted(traces, key=lambda trace: not trace.training):
        counts: Counter[Any] = Counter()
        for step in trace.program.root.steps():
            for name in step.arguments.keys() & _OF_TRAINING:
                counts[step.site, name] += 1
                own, key = (
                    number_in(step.arguments[name]),
                    (step.site, name, counts[step.site, name]),
                )
                if trace.training:
                    step.arguments[name] = settings[key] = settings[step.site, name] = own
                else:
                    step.arguments[name] = settings.get(key, settings.get((step.site, name), own))
