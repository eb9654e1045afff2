"""The NumPy reference as a side of a pair."""

from collections.abc import Mapping, Sequence

from conformer_spec import Spec, reference
from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.errors import Unsupported
from parity_core.layers import Layer, Weight
from parity_core.layers.weights import ARRAYS, STATISTICS
from parity_core.rounding import FLOAT64
from parity_core.side import PLAIN, Convention, Mode, Side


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
            Layer(None, n.rpartition(".")[0], weights=[Weight(n, self.values[n], ARRAYS)])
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
