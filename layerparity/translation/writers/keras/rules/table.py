"""Keras's table of rules, and what a rule is given."""

from typing import Any

from layerparity.translation.writers.keras.steps import TABLE, KerasStep
from layerparity.translation.writers.table import call

Context = KerasStep
writes, writes_layer = TABLE.writes, TABLE.writes_layer


def through(op: Context, x: Any, kind: str, *given: Any, **settings: Any) -> str:
    """The call of a stock layer that holds the module's weights."""
    if kind != "layers.RMSNormalization":  # It takes no initializer.
        settings |= op.initializers(is_depthwise=kind.startswith("layers.Depthwise"))
    return f"{op.layer(call(kind, *given, **settings), is_filled=True)}({x})"
