"""One small rule for each torch function and each stock layer. Importing a file adds its own."""

from layerparity.translation.writing.rules import (  # noqa: F401
    arithmetic,
    indexing,
    layers,
    making,
    networks,
    shapes,
    windows,
)
from layerparity.translation.writing.rules.table import LAYERS, OPERATIONS

__all__ = ["LAYERS", "OPERATIONS"]
