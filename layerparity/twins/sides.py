"""The NumPy reference and a deployed twin, as sides of a pair."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conformer_spec import Spec, reference
from layerparity.twins.runtimes import Deployed
from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.errors import Unsupported, model_error
from parity_core.layers import Layer, Weight
from parity_core.layers.weights import STATISTICS
from parity_core.rounding import FLOAT64, PRECISIONS
from parity_core.side import PLAIN, Convention, Mode, Side


class _Arrays:
    """The reference's weights are plain arrays, and only its statistics change."""

    writes_in_place = True

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array:
        return tensor

    def dtype_name(self, tensor: Any) -> str:
        return tensor.dtype.name

    def assign(self, variable: Any, array: Array) -> None:
        variable[...] = array

    def is_trainable(self, variable: Any) -> bool:
        return False

    is_parameter = is_trainable


class ReferenceSide(Side):
    precision = FLOAT64

    def __init__(self, spec: Spec, weights: Mapping[str, Array], training: bool) -> None:
        super().__init__(Convention())
        self.spec, self.values, self.training = spec, weights, training

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        return dict(nesting.leaves(self._forward(arrays, mode)[:2]))

    def usage(self) -> str:
        return "forward(x, lengths)"

    def layers(self) -> list[Layer]:
        kept = (name for name in self.values if name.endswith(STATISTICS))
        return [
            Layer(None, n.rpartition(".")[0], weights=[Weight(n, self.values[n], _Arrays())])
            for n in kept
        ]

    def state_after(self, arrays: Arrays, weights: Sequence[Weight], mode: Mode) -> list[Array]:
        updated = self._forward(arrays, mode)[2]
        return [updated[weight.name] for weight in weights]

    def _forward(self, arrays: Arrays, mode: Mode) -> tuple[Array, Array, dict[str, Array]]:
        if mode.rounding:
            raise Unsupported("it computes in float64 already")
        lengths = arrays[1] if len(arrays) > 1 else None
        return reference.forward_with_statistics(
            self.spec, self.values, arrays[0], lengths, self.training
        )


class DeployedSide(Side):
    def __init__(self, run: Deployed, dtype: str) -> None:
        super().__init__(Convention())
        self._run, self.dtype, self.precision = run, np.dtype(dtype), PRECISIONS[dtype]

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        if mode.rounding:
            raise Unsupported("it shows nothing of its inside")
        try:
            return dict(nesting.leaves(self._run(arrays[0].astype(self.dtype), *arrays[1:])))
        except Exception as error:  # Each runtime has its own kinds.
            raise model_error(error) from error

    def usage(self) -> str:
        return "run(x, lengths)"
