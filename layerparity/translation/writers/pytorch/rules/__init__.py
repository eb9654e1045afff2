"""One small rule for each operation that the Keras importer gives. Importing a file adds its own.

The vocabulary has torch's meanings, so most rules only spell the call.
"""

from layerparity.translation.writers.pytorch.rules import (  # noqa: F401
    arithmetic,
    making,
    networks,
    sequences,
    shapes,
    windows,
)
from layerparity.translation.writers.pytorch.steps import TABLE

__all__ = ["TABLE"]
