"""A table of rules, each of which prints one operation as a framework's code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from layerparity.translation.ir.program import Step
from parity_core.vocabulary import Op

# (context, the operation's arguments by name) -> the code of its result, or a list of those.
Rule = Callable[..., Any]
Function = TypeVar("Function", bound=Rule)


@dataclass(frozen=True)
class LayerRule:
    write: Rule
    # Given the step's arguments: whether the framework's layer does just that.
    applies: Callable[..., Any]


class Table:
    """An operation that a stock layer can make has a second rule, which builds that layer."""

    def __init__(self) -> None:
        self.rules: dict[Op, Rule] = {}
        self.layer_rules: dict[Op, LayerRule] = {}

    def writes(self, *ops: Op) -> Callable[[Function], Function]:
        def add(rule: Function) -> Function:
            self.rules.update(dict.fromkeys(ops, rule))
            return rule

        return add

    def writes_layer(
        self, *ops: Op, when: Callable[..., Any] = lambda **_: True
    ) -> Callable[[Function], Function]:
        """Where it does not apply, the operation's own rule is used, on plain weights."""

        def add(rule: Function) -> Function:
            self.layer_rules.update(dict.fromkeys(ops, LayerRule(rule, when)))
            return rule

        return add

    def has_layer(self, step: Step) -> bool:
        rule = self.layer_rules.get(step.op)
        return rule is not None and bool(rule.applies(**step.arguments))


def call(function: str, *given: Any, **settings: Any) -> str:
    """A setting of None is left to its default."""
    named = (f"{name}={each}" for name, each in settings.items() if each is not None)
    return f"{function}({', '.join([*(f'{each}' for each in given), *named])})"


def false_if_absent(weight: Any) -> bool | None:
    return False if weight is None else None


def affine(code: str, scale: Any, offset: Any) -> str:
    scaled = code if scale is None else f"{code} * {scale}"
    return scaled if offset is None else f"{scaled} + {offset}"
