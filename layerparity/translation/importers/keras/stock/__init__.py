"""Keras's stock layers as single steps. Importing a file adds its readers.

A layer that has no reader, or whose reader declines, is traced through its own code.
"""

from layerparity.translation.importers.keras.stock import (  # noqa: F401
    convolutions,
    dense,
    recurrent,
)
from layerparity.translation.importers.keras.stock.table import (
    Stock,
    free_axes,
    hooked_classes,
    reader_for,
)

__all__ = ["Stock", "free_axes", "hooked_classes", "reader_for"]
