""".keras files. They load as models, with all that a live one can do."""

import io
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras.src.saving.saving_lib import load_model, save_model  # The public ones take only paths.

from parity_core.backends.exported.damage import require_whole_archive
from parity_core.backends.live import LiveSide
from parity_core.backends.tensorflow_keras.inputs import is_built_by_a_call
from parity_core.side import Convention
from parity_core.specs import TensorSpec, matched, misfit_in

REMEDY = "import the module that registers its layers, or load it yourself and pass the model"


class KerasFileSide(LiveSide):
    def __init__(self, path: Path, convention: Convention, training: bool | None) -> None:
        with path.open("rb") as file:
            model = load_model(file, compile=False, safe_mode=True)
        super().__init__(model, convention, training)
        self._file = path.name

    def expect(self, given: Sequence[TensorSpec]) -> None:
        if self.convention.chunking:  # It gets chunks and a state, and says itself what is wrong.
            return
        if is_built_by_a_call(self.model):
            return
        own = self.declared_inputs()
        for index, place in matched(given, own, is_ordered=True)[0].items():
            if misfit := misfit_in(given[index], own[place]):
                raise ValueError(f"{self._file}({', '.join(map(str, own))}) {misfit}")


opened = KerasFileSide
require_whole = require_whole_archive


def archive_of(layer: Any) -> io.BytesIO:
    """In memory, because HDF5 crashes the process when a write to disk fails."""
    save_model(layer, archive := io.BytesIO())
    return archive


def load_weights(layer: Any, path: Path) -> None:
    """Keras takes only a name that ends in lower case, so a copy gets one."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        layer.load_weights(shutil.copy(path, Path(folder, "model.weights.h5")))
