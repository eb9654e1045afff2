""".keras files. They load as models, with all that a live one can do."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras.src.saving.saving_lib import save_model  # The public one takes only paths.

from parity_core.backends.live import LiveSide
from parity_core.side import Convention
from parity_core.specs import TensorSpec, matched, misfit_in

REMEDY = "import the module that registers its layers, or load it yourself and pass the model"


class KerasFileSide(LiveSide):
    def __init__(self, path: Path, convention: Convention, training: bool | None) -> None:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
        super().__init__(model, convention, training)
        self._file = path.name

    def expect(self, given: Sequence[TensorSpec]) -> None:
        inputs = getattr(self.model, "inputs", None) or ()
        # A Sequential that was built by a call keeps that call's sizes, but takes others.
        if isinstance(self.model, keras.Sequential) and not self.model.input_spec:
            return
        own = [TensorSpec.declared(x.name, x.dtype, x.shape) for x in inputs]
        for index, place in matched(given, own, is_ordered=True)[0].items():
            if misfit := misfit_in(given[index], own[place]):
                raise ValueError(f"{self._file}({', '.join(map(str, own))}) {misfit}")


opened = KerasFileSide


def archive_of(layer: Any) -> io.BytesIO:
    """In memory, because HDF5 crashes the process when a write to disk fails."""
    save_model(layer, archive := io.BytesIO())
    return archive
