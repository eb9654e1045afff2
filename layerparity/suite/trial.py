"""One case, ready to run on either twin or on the reference."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf
import torch

import impl_tf  # noqa: F401  Refuses another Keras backend now, which is no fault of a twin.
from conformer_spec import Spec, reference
from layerparity.suite.cases import Case, drawn_weights
from layerparity.twins import Framework, new_twin
from weight_transfer import get_weights, set_weights
from weight_transfer.running.frameworks import Array, to_numpy, to_torch
from weight_transfer.running.noise_rule import Gap, Judge, Runner, noise_between, nudged
from weight_transfer.running.side import Arrays, Outputs

LABELS = {"torch": "PyTorch", "tf": "TensorFlow", "reference": "the reference"}
ALL_THREE = (("torch", "tf"), ("reference", "torch"), ("reference", "tf"))

# (who, dtype) -> what that side gives for an input
View = Callable[[Any, str], Runner]


@dataclass
class Bench:
    """A twin, and the weights that it is known to hold."""

    twin: Any
    weights: Mapping[str, Array] | None = None


class Workshop:
    """Keeps recent twins, since building and filling one costs more than running it."""

    def __init__(self) -> None:
        self.bench = lru_cache(maxsize=256)(lambda *which: Bench(new_twin(*which)))
        self.weights = lru_cache(maxsize=256)(drawn_weights)
        # The latest (runtime, spec), and its deployments without and with lengths.
        self.deployed: tuple[tuple[str, Spec] | None, list[Any]] = (None, [])


class Trial:
    """`weights` replaces those that the case would draw."""

    def __init__(
        self, case: Case, shop: Workshop, weights: Mapping[str, Array] | None = None
    ) -> None:
        self.case, self.spec, self.shop = case, case.spec, shop
        self.weights = weights or shop.weights(case.spec, case.seed)

    def twin(self, framework: Framework, dtype: str = "float32", will_change: bool = False) -> Any:
        """A twin that holds this case's weights."""
        bench = self.shop.bench(self.spec, framework, dtype)
        if bench.weights is not self.weights:
            set_weights(bench.twin, {name: w.astype(dtype) for name, w in self.weights.items()})
        bench.weights = None if will_change else self.weights
        return bench.twin

    def forward(self, who: Any, dtype: str = "float32", training: bool = False) -> Runner:
        """Frames and lengths, and in training the statistics that the step leaves."""
        has_statistics = training and bool(statistics_in(self.weights))

        def run(arrays: Arrays) -> Outputs:
            x, lengths = arrays[0], arrays[1] if len(arrays) > 1 else None
            if who == "reference":
                frames, counts, weights = reference.forward_with_statistics(
                    self.spec, self.weights, x, lengths, training
                )
            else:
                twin = self.twin(who, dtype, will_change=has_statistics)
                with torch.no_grad():
                    outputs = call(twin, tensor_for(twin, x.astype(dtype)), lengths, training)
                frames, counts = map(to_numpy, outputs)
                weights = get_weights(twin) if has_statistics else {}
            return {"frames": frames, "lengths": counts, **statistics_in(weights)}

        return run

    def judge(self, view: View, dtype: str, pairs: tuple[tuple[str, str], ...]) -> Judge:
        """A judge of all `pairs` at once, which runs each side once for an input."""
        latest: dict[str, tuple[Arrays, Outputs]] = {}

        def result(who: str, arrays: Arrays) -> Outputs:
            if latest.get(who, (None,))[0] is not arrays:
                latest[who] = arrays, view(who, dtype)(arrays)
            return latest[who][1]

        def labelled(values_of: Callable[[tuple[str, str]], Mapping[str, Any]]) -> dict[str, Any]:
            return {
                f"{name} of {LABELS.get(b, b)} against {LABELS[a]} in {dtype}": value
                for a, b in pairs
                for name, value in values_of((a, b)).items()
            }

        def noise(arrays: Arrays) -> Mapping[str, float] | None:
            # From PyTorch against itself. Against the reference, a fault would pass for noise.
            # Float64 has nothing finer to be measured against, so float32's noise is scaled down.
            wide = dtype == "float64"
            rounded = view("torch", "float32")(arrays) if wide else result("torch", arrays)
            precise = result("torch", arrays) if wide else view("torch", "float64")(arrays)
            scale = 2.0**-29 if wide else 1.0
            # Both frameworks' GELU is 1 + erf, which far below 0 is good only to an absolute eps.
            # Where all outputs lie there, every precision gives 0 and the noise looks like none.
            has_gelu = any(stage.activation == "gelu" for stage in self.spec.stages)
            least = has_gelu * float(np.finfo(np.float32).eps)
            found = noise_between(rounded, precise)
            measured = {name: scale * max(n, least) for name, n in found.items()}
            return labelled(lambda pair: measured)

        return Judge(
            lambda arrays: labelled(lambda pair: result(pair[0], arrays)),
            lambda arrays: labelled(lambda pair: result(pair[1], arrays)),
            noise,
            (np.dtype(dtype),),
            jolt=lambda rng: self._jolted(rng, dtype),
        )

    def agreement(self, view: View, arrays: Arrays, dtypes: tuple[str, ...]) -> list[Gap]:
        """Both twins against each other and against the reference."""
        return [
            gap
            for dtype in dtypes
            for gap in self.judge(view, dtype, ALL_THREE)(in_dtype(arrays, dtype))
        ]

    @contextmanager
    def _jolted(self, rng: np.random.Generator, dtype: str) -> Iterator[None]:
        before = self.weights
        self.weights = {name: nudged(w.astype(dtype), rng) for name, w in before.items()}
        try:
            yield
        finally:
            self.weights = before


def statistics_in(weights: Mapping[str, Array]) -> Outputs:
    return {name: w for name, w in weights.items() if name.endswith(("mean", "variance"))}


def in_dtype(arrays: Arrays, dtype: str) -> Arrays:
    return [arrays[0].astype(dtype), *arrays[1:]]


def tensor_for(twin: Any, array: Array) -> Any:
    return to_torch(array) if isinstance(twin, torch.nn.Module) else tf.constant(array)


def call(twin: Any, x: Any, lengths: Array | None = None, training: bool = False) -> Any:
    given = None if lengths is None else tensor_for(twin, lengths)
    if isinstance(twin, torch.nn.Module):
        return twin.train(training)(x, given)
    return twin(x, lengths=given, training=training)


def claim(name: str, holds: bool, otherwise: str) -> Gap:
    """A property that is exactly true or false, as a gap."""
    return Gap(name, problem=None if holds else otherwise, is_float=False, telling=True)
