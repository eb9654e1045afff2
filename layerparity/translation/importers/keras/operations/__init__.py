"""One reader for each kind of node in a TensorFlow graph. Importing a file adds its own.

A reader gets the `Call`, the node's inputs and its attributes. It adds steps, and gives the meaning
of each result. `keras.ops` and `tf` have hundreds of functions, which all end in a few nodes.
"""

from layerparity.translation.importers.keras.operations import (  # noqa: F401
    arithmetic,
    indexing,
    shapes,
    spectra,
    windows,
)
from layerparity.translation.importers.keras.operations.table import READERS

__all__ = ["READERS"]
