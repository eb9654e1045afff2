"""A layer in neutral terms: its kind, its settings and its weights."""

from parity_core.layers.description import Layer, Settings
from parity_core.layers.kinds import Kind
from parity_core.layers.weights import Slot, Unit, Weight

__all__ = ["Kind", "Layer", "Settings", "Slot", "Unit", "Weight"]
