"""Making a module part of its caller, in a trace."""

from collections.abc import Collection

from layerparity.translation.ir.program import (
    Module,
    Program,
    Scope,
    Step,
    StockLayer,
    Stored,
    leaves_in,
)
from parity_core.vocabulary import Op


def inline(program: Program, modules: Collection[Module]) -> None:
    """In place. Their layers and weights go to the caller, under longer names."""
    for scope in reversed(list(program.root.scopes())):
        if scope.module in modules and (parent := scope.parent):
            for item in scope.items:
                _move(item, scope, parent)
            place = parent.items.index(scope)
            parent.items[place : place + 1] = scope.items
            for step in scope.steps():
                _hand_over_weights(step, scope, parent)


def _move(item: Step | Scope, scope: Scope, parent: Scope) -> None:
    if item.site and scope.site:
        item.site = item.site._replace(calls=(*scope.site.calls, *item.site.calls))
    if isinstance(item, Scope):
        item.parent, item.path = parent, (*scope.path, *item.path)
        return
    item.scope = parent
    if item.layer:
        item.layer = StockLayer(item.layer.module, (*scope.path, *filter(None, item.layer.path)))
    if item.op is Op.ATTRIBUTE:  # It becomes a plain number.
        number = item.outputs[0].number
        item.op = Op.ARITHMETIC
        item.arguments = {"symbol": type(number).__name__, "numbers": [number]}
    for value in item.outputs:
        value.names.setdefault(parent, []).extend(value.names.pop(scope, ()))


def _hand_over_weights(step: Step, scope: Scope, parent: Scope) -> None:
    for stored in (leaf for leaf in leaves_in(step.arguments) if isinstance(leaf, Stored)):
        if stored.owner is scope.module:
            stored.owner = parent.module
            if stored.layer is None:
                stored.name = ".".join((*scope.path, stored.name))
