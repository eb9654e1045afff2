"""The tables of rules, and what a rule is given."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from layerparity.translation.program import Value


class Context(Protocol):
    """`results` are what the step gave in the traced run, and `dtype` is the first one's type."""

    results: list[Value]

    @property
    def dtype(self) -> str: ...
    def is_used(self, value: Value) -> bool: ...
    def layer(
        self, code: str, suffix: str = "", is_filled: bool = False, is_listed: bool = False
    ) -> str:
        """Build a layer in the constructor. It gives the code that refers to it. One that
        `is_filled` gets the module's weights, and one that `is_listed` goes in a list."""

    def size(self, argument: str, value: Any) -> str:
        """A stock layer's setting, to become an argument of the constructor."""

    def variables(self, code: str, *names: str) -> list[str]:
        """Compute something once. It gives the code of each of its results."""


# (context, torch's arguments) -> code in torch's axis order, a `Laid`, or a list of those.
Rule = Callable[..., Any]
Function = TypeVar("Function", bound=Rule)
OPERATIONS: dict[str, Rule] = {}
# By the name of torch's class: (context, module, its arguments) -> the same, and when it applies.
LAYERS: dict[str, tuple[Rule, Callable[..., Any]]] = {}


def operation(names: str) -> Callable[[Function], Function]:
    def add(rule: Function) -> Function:
        OPERATIONS.update(dict.fromkeys(names.split(), rule))
        return rule

    return add


def layer(
    names: str, when: Callable[..., Any] = lambda *_, **__: True
) -> Callable[[Function], Function]:
    """Where it does not apply, the module is translated from the functions that it calls."""

    def add(rule: Function) -> Function:
        LAYERS.update(dict.fromkeys(names.split(), (rule, when)))
        return rule

    return add
