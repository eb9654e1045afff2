"""One backend for each kind of side. All framework dispatch and every private API lies here."""

from typing import Any

from parity_core.backends.exported import exported_side
from parity_core.backends.live import LiveSide
from parity_core.side import Convention, Side
from parity_core.streams import Chunking, Stream


def side_for(
    model: Any, convention: Convention | None = None, training: bool | None = None
) -> Side:
    """`training=None` runs a model in the mode that it is in."""
    convention = convention or Convention()
    if isinstance(model, Stream):
        model, convention.chunking = model.step, Chunking(model, convention.axes)
    if exported := exported_side(model, convention, training):
        return exported
    if not callable(model):
        raise TypeError(f"expected a model, layer, function or path, got {type(model).__name__}")
    return LiveSide(model, convention, training)
