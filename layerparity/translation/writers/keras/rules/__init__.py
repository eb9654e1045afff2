"""One small rule for each operation, which prints it as Keras code. Importing a file adds its own.

The passes have chosen every tensor's axis order before, so no rule moves an axis for layout's sake.
"""

from layerparity.translation.writers.keras.rules import (  # noqa: F401
    arithmetic,
    indexing,
    making,
    networks,
    sequences,
    shapes,
    windows,
)
from layerparity.translation.writers.keras.steps import TABLE

__all__ = ["TABLE"]
