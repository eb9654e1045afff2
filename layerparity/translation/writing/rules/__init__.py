"""One small rule for each torch function and each stock layer. Importing a file adds its own."""

from layerparity.translation.writing.rules import arithmetic, layers, networks, shapes
from layerparity.translation.writing.rules.table import LAYERS, OPERATIONS

__all__ = ["LAYERS", "OPERATIONS", "arithmetic", "layers", "networks", "shapes"]
