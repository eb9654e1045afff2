"""How a Keras port is built, filled and saved."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from layerparity.translation.folder import IN_KERAS
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.instances import Access
from layerparity.translation.writers.keras import source_of
from layerparity.translation.writers.keras.target import KERAS
from layerparity.translation.writers.port import Port
from parity_core.arrays import Array
from parity_core.backends.exported.keras_file import archive_of
from parity_core.backends.tensorflow_keras.building import built_in_one_trace
from parity_core.layers import Weight


class KerasPort(Port):
    dialect, framework = KERAS, "Keras"

    @staticmethod
    def save(model: Any, folder: Path) -> None:
        with zipfile.ZipFile(archive_of(model)) as archive:
            archive.extract(IN_KERAS.weights, folder)

    def _source(self, classes: list[Class], frozen: list[Access]) -> str:
        return source_of(classes, self.program, frozen, bool(self._writer.filling.by_path))

    def _make_weights(self, model: Any) -> None:
        with built_in_one_trace():
            model.build_from_config()

    def _assign(self, variable: Any, array: Array) -> None:
        variable.assign(np.asarray(array, variable.dtype))

    def _access_to(self, weight: Weight, layer: Any) -> Access:
        return "weights", [id(each) for each in layer.weights].index(weight.key)
