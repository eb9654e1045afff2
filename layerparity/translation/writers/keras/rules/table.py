"""The tables of rules, and what a rule is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from layerparity.translation.ir.program import Step, Value
from parity_core.vocabulary import Op


class Context(Protocol):
    """`results` are what the step gave in the traced run, and `dtype` is the first one's type."""

    op: Op
    results: list[Value]

    @property
    def dtype(self) -> str: ...
    def is_used(self, value: Value) -> bool: ...
    def layer(
        self, code: str, suffix: str = "", is_filled: bool = False, is_listed: bool = False
    ) -> str:
        """Build a layer in the constructor. It gives the code that refers to it. One that
        `is_filled` gets the module's weights, and one that `is_listed` goes in a list."""

    def size(self, setting: str, value: Any) -> str:
        """A stock layer's setting, to become an argument of the constructor."""

    def initializers(self, is_depthwise: bool = False) -> dict[str, str]:
        """The keywords that make a stock layer's weights start as the module's do."""

    def seed(self) -> str:
        """The code of the generator that this instance draws its random numbers from."""

    def variables(self, code: str, *names: str) -> list[str]:
        """Compute something once. It gives the code of each of its results."""


# (context, the operation's arguments by name) -> the code of its result, or a list of those.
Rule = Callable[..., Any]
Function = TypeVar("Function", bound=Rule)


@dataclass(frozen=True)
class LayerRule:
    write: Rule
    # Given the step's arguments: whether Keras's layer does just that.
    applies: Callable[..., Any]


RULES: dict[Op, Rule] = {}
LAYER_RULES: dict[Op, LayerRule] = {}


def writes(*ops: Op) -> Callable[[Function], Function]:
    def add(rule: Function) -> Function:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return add


def writes_layer(
    *ops: Op, when: Callable[..., Any] = lambda **_: True
) -> Callable[[Function], Function]:
    """Where it does not apply, the operation's own rule is used, on plain weights."""

    def add(rule: Function) -> Function:
        LAYER_RULES.update(dict.fromkeys(ops, LayerRule(rule, when)))
        return rule

    return add


def has_layer(step: Step) -> bool:
    return step.op in LAYER_RULES and bool(LAYER_RULES[step.op].applies(**step.arguments))


def call(function: str, *given: Any, **settings: Any) -> str:
    """A setting of None is left to Keras's default."""
    named = (f"{name}={each}" for name, each in settings.items() if each is not None)
    return f"{function}({', '.join([*(f'{each}' for each in given), *named])})"


def through(op: Context, x: Any, kind: str, *given: Any, **settings: Any) -> str:
    """The call of a stock layer that holds the module's weights."""
    if kind != "layers.RMSNormalization":  # It takes no initializer.
        settings |= op.initializers(is_depthwise=kind.startswith("layers.Depthwise"))
    return f"{op.layer(call(kind, *given, **settings), is_filled=True)}({x})"


def false_if_absent(weight: Any) -> bool | None:
    return False if weight is None else None


def affine(code: str, scale: Any, offset: Any) -> str:
    scaled = code if scale is None else f"{code} * {scale}"
    return scaled if offset is None else f"{scaled} + {offset}"
