"""Which values cross the edge of each scope, and so become its parameters and its results."""

from collections import defaultdict

from layerparity.translation.ir.program import Program, Scope, Value, values_in


class Routes:
    """Each list starts with those that the original's own call had, in its order."""

    def __init__(self, program: Program) -> None:
        self._root = program.root
        self._taken: dict[Scope, dict[Value, None]] = defaultdict(dict)
        self._given: dict[Scope, dict[Value, None]] = defaultdict(dict)
        for value in values_in(program.output):
            self._route(value, program.root)
        for step in program.live_steps():
            for value in step.operands:
                self._route(value, step.scope)

    def taken_by(self, scope: Scope) -> list[Value]:
        return _in_order(self._taken[scope], list(scope.arguments))

    def given_by(self, scope: Scope) -> list[Value]:
        return _in_order(self._given[scope], scope.results)

    def _route(self, value: Value, user: Scope) -> None:
        if value.shape is None and not value.free:  # In another scope, it is a plain number.
            return
        around_maker = (value.step.scope if value.step else self._root).lineage()
        around_user = user.lineage()
        for scope in around_maker:
            if scope not in around_user:
                self._given[scope][value] = None
        for scope in around_user:
            if scope not in around_maker:
                self._taken[scope][value] = None


def _in_order(values: dict[Value, None], declared: list[Value]) -> list[Value]:
    return list(dict.fromkeys([*(value for value in declared if value in values), *values]))
