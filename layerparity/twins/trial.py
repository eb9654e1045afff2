"""One case, ready to run on either twin or on the reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import impl_tf  # noqa: F401  Refuses another Keras backend now, which is no fault of a twin.
from conformer_spec import Spec
from layerparity.checks.outputs import output_gaps
from layerparity.checks.statistics import StatisticsCheck
from layerparity.twins.building import Framework, new_twin
from layerparity.twins.cases import Case, drawn_weights
from layerparity.twins.sides import ReferenceSide
from parity_core.arrays import Array, Arrays, numpy_dtype
from parity_core.backends import side_for
from parity_core.gaps import Gap
from parity_core.pair import Pair
from parity_core.rounding import PRECISIONS
from parity_core.side import Side
from weight_transfer import set_weights

LABELS = {"torch": "PyTorch", "tf": "TensorFlow", "reference": "the reference"}
# Far from 0, the frameworks compute these or their gradients as 1 plus something near -1, which is
# good only to an absolute epsilon. Where all outputs lie there, no rounding shows any noise.
_CANCELLING = ("gelu", "gelu_tanh", "mish", "hard_swish", "tanh")


@dataclass
class CachedTwin:
    """A twin, and the weights that it is known to hold."""

    twin: Any
    weights: Mapping[str, Array] | None = None


class TwinCache:
    """Keeps recent twins, since building and filling one costs more than running it."""

    def __init__(self) -> None:
        self.twin = lru_cache(maxsize=256)(lambda *which: CachedTwin(new_twin(*which)))
        self.weights = lru_cache(maxsize=256)(drawn_weights)
        # The latest (runtime, spec), and its deployments without and with lengths.
        self.deployed: tuple[tuple[str, Spec] | None, list[Any]] = (None, [])


class Trial:
    """`weights` replaces those that the case would draw."""

    def __init__(
        self, case: Case, cache: TwinCache, weights: Mapping[str, Array] | None = None
    ) -> None:
        self.case, self.spec, self.cache = case, case.spec, cache
        self.weights = weights or cache.weights(case.spec, case.seed)

    def twin(self, framework: Framework, dtype: str = "float32", will_change: bool = False) -> Any:
        """A twin that holds this case's weights."""
        cached = self.cache.twin(self.spec, framework, dtype)
        if cached.weights is not self.weights:
            set_weights(cached.twin, {name: w.astype(dtype) for name, w in self.weights.items()})
        cached.weights = None if will_change else self.weights
        return cached.twin

    def side(self, who: Any, dtype: str = "float32", training: bool = False) -> Side:
        if who == "reference":
            return ReferenceSide(self.spec, self.weights, training)
        return side_for(self.twin(who, dtype), training=training)

    def pair(self, reference: Side, port: Side) -> Pair:
        cancels = any(stage.activation in _CANCELLING for stage in self.spec.stages)
        return Pair(
            reference, port, least_noise=cancels * PRECISIONS[reference.dtype.name].floor / 4
        )

    def agreement(
        self, arrays: Arrays, dtypes: tuple[str, ...], training: bool = False
    ) -> list[Gap]:
        """The twins against each other and against the reference."""
        return [
            gap
            for dtype in dtypes
            for sides in [{who: self.side(who, dtype, training) for who in ("tf", "reference")}]
            for gap in self.against_torch(sides, arrays, dtype, training)
        ]

    def against_torch(
        self, sides: Mapping[str, Side], arrays: Arrays, dtype: str, training: bool = False
    ) -> list[Gap]:
        """The torch twin shows the noise. The float64 reference has none, so it is a port."""
        twin, arrays = self.side("torch", dtype, training), in_dtype(arrays, dtype)
        expected, gaps = twin.run(arrays), []
        for who, side in sides.items():
            pair = self.pair(twin, side)
            actual = side.run(arrays)
            if actual.keys() != expected.keys() and side.name_outputs(actual, expected):
                actual = side.run(arrays)
            found = output_gaps(pair, arrays, [expected, actual])
            found += StatisticsCheck(pair, arrays).gaps(arrays) if training else []
            gaps += labelled(found, f"{LABELS.get(who, who)} against PyTorch in {dtype}")
        return gaps


def labelled(gaps: Iterable[Gap], label: str) -> list[Gap]:
    names = {"output[0]": "frames", "output[1]": "lengths"}
    return [replace(gap, output=f"{names.get(gap.output, gap.output)} of {label}") for gap in gaps]


def in_dtype(arrays: Arrays, dtype: str) -> Arrays:
    return [arrays[0].astype(numpy_dtype(dtype)), *arrays[1:]]
