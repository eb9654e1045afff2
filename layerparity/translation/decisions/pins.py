"""Guards on what has followed a size, and yet was the same in every run.

`time // 256` may be 0 in all of them, and a wide stride may always leave one window. Nothing that
follows from those looks free, so the program holds only while they stay as they were.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from layerparity.translation.decisions.traces import Trace, mark_free_sizes
from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Site, Step, Value
from parity_core.vocabulary import Op, groups, op_of

# The spellings of the two kinds of guard. A pin is on arithmetic, and goes again if a run shows
# that the program holds without it. A bound is on a number of windows, and cannot be predicted.
PIN, BOUND = "pin", "bound"


class Pins:
    def __init__(self) -> None:
        self._numbers: dict[Site | None, float] = {}
        self._axes: dict[Site | None, set[int]] = defaultdict(set)

    def find(self, traces: Sequence[Trace]) -> None:
        """It also puts them into these traces."""
        if any(trace.is_symbolic for trace in traces):  # Nothing in those only looks fixed.
            return
        mark_free_sizes(traces)
        seen: dict[Site | None, set[float]] = defaultdict(set)
        for step in (each for trace in traces for each in trace.by_key.values()):
            if step.op is Op.ARITHMETIC and type(step.outputs[0].number) is not bool:
                seen[step.site].add(step.outputs[0].number)
            elif axes := _steady_axes_of_windows(step):
                self._axes[step.site] |= axes
        for trace in traces:
            decided = _read_only_by_decisions(trace)
            for step in (x for x in trace.by_key.values() if len(seen.get(x.site, ())) == 1):
                value = step.outputs[0]
                follows_values = value.follows_inputs or value.is_random or value.has_gradient
                if value.free and value not in decided and not follows_values:
                    self._numbers[step.site] = value.number
        for trace in traces:
            self.put_into(trace)

    def put_into(self, trace: Trace) -> None:
        for scope in trace.program.root.scopes() if self._numbers or self._axes else ():
            items, scope.items = scope.items, []
            for item in items:
                scope.items.append(item)
                if isinstance(item, Step) and item.site:
                    build = Builder(scope, item)
                    for spelling, number, usual in self._guarded(item, build):
                        same = build.arithmetic(number, "==", usual)
                        guard = build.step(Op.GUARD, [], condition=same, holds=same.number)
                        guard.spelling, guard.site = spelling, item.site._replace(name=spelling)

    def _guarded(self, step: Step, build: Builder) -> Iterator[tuple[str, Value, Any]]:
        if step.site in self._numbers:
            yield PIN, step.outputs[0], self._numbers[step.site]
        for axis in sorted(self._axes.get(step.site, ())):
            size = build.size(step.outputs[0], axis)
            yield BOUND, size, size.number


def _steady_axes_of_windows(step: Step) -> frozenset[int]:
    """A window that follows a size, as one over the whole input does, is meant to give one."""
    op = op_of(step.spelling) if step.op is Op.FOREIGN else step.op
    if op not in groups.SLIDING_A_WINDOW or not step.outputs:
        return frozenset()
    x, *others = step.operands
    return frozenset() if any(each.free for each in others) else x.free - step.outputs[0].free


def _read_only_by_decisions(trace: Trace) -> set[Value]:
    """Those guard them already."""
    read: set[Value] = set()
    decided: set[Value] = set()
    for step in reversed(trace.by_key.values()):
        is_deciding = step.op in (Op.GUARD, Op.ROUNDS, Op.POSITION) or (
            step.op is Op.ARITHMETIC and step.outputs[0] in decided - read
        )
        (decided if is_deciding else read).update(step.operands)
    return decided - read
