"""How a PyTorch port is filled and saved."""

from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from layerparity.translation.folder import IN_PYTORCH
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.instances import Access
from layerparity.translation.writers.port import Port
from layerparity.translation.writers.pytorch import source_of
from layerparity.translation.writers.pytorch.target import PYTORCH
from parity_core.arrays import Array
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.layers import Weight


class TorchPort(Port):
    dialect, framework = PYTORCH, "PyTorch"

    @staticmethod
    def save(model: Any, folder: Path) -> None:
        save_file(model.state_dict(), folder / IN_PYTORCH.weights)

    def _source(self, classes: list[Class], frozen: list[Access]) -> str:
        return source_of(classes, self.program, frozen, self._writer.initializers)

    def _make_weights(self, model: Any) -> None:
        model.eval()  # Its constructor has made them.

    def _assign(self, variable: Any, array: Array) -> None:
        FRAMEWORK.assign(variable, array)

    def _access_to(self, weight: Weight, layer: Any) -> Access:
        return (weight.own_name,)
