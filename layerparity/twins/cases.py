"""The cases that the suite tries: drawn by Hypothesis, or fixed at the edges."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from conformer_spec import Spec, preset
from conformer_spec.presets import option_names, variants
from parity_core.arrays import Array, Arrays

# Large inputs hide a wrong epsilon or GELU form, so 1 comes first and cases shrink toward it.
SCALES = (1.0, 1e-3, 0.1, 10.0, 100.0, 1e4)
MAX_BATCH, MAX_CHANNELS, EXTRA_FEATURES, EXTRA_TIME = 4, 8, 24, 48

# A preset's name, whose sizes are drawn too, or one fixed spec.
Subject = str | Spec


@dataclass(frozen=True)
class Case:
    """`seed` stands for every weight, the input's values and the items' lengths."""

    spec: Spec
    batch: int
    time: int
    scale: float = 1.0
    seed: int = 0

    @property
    def shape(self) -> dict[str, Any]:
        channels = [stage.channels for stage in self.spec.stages]
        sizes = {"batch": self.batch, "time": self.time, "features": self.spec.features}
        return {**sizes, "channels": channels}

    def x(self) -> Array:
        shape = (self.batch, self.time, self.spec.features)
        return np.random.default_rng([self.seed, 1]).normal(0, self.scale, shape).astype(np.float32)

    def padded(self) -> tuple[Array, Array]:
        """The input with NaN and infinity for padding, and its lengths."""
        rng = np.random.default_rng([self.seed, 2])
        lengths = rng.integers(self.spec.min_length, self.time, self.batch, endpoint=True)
        x = self.x()
        for item, length in enumerate(lengths):
            x[item, length:] = np.inf if item == 2 else np.nan
        return x, lengths

    def either_input(self) -> Arrays:
        """Padded in about every other case."""
        return self.padded() if (self.seed + self.time) % 2 else [self.x()]


def drawn_weights(spec: Spec, seed: int, dtype: str = "float32") -> dict[str, Array]:
    """All of them random: the frameworks' zeros and ones would hide a lost tensor."""
    rng = np.random.default_rng([seed, 0])
    weights = {}
    for name, shape in spec.weight_shapes().items():
        if name.endswith("kernel"):
            weights[name] = rng.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape)
        elif name.endswith(("scale", "variance")):
            weights[name] = rng.uniform(0.2, 2, shape)
        else:
            weights[name] = rng.normal(0.1, 0.5, shape)
    return {name: array.astype(dtype) for name, array in weights.items()}


def _sized(name: str, options: dict[str, Any], extra: int, channels: list[int]) -> Spec:
    default = preset(name, **options)
    count = sum(not stage.depthwise for stage in default.stages)
    if "projection" in option_names(name):
        options = {**options, "projection": channels[-1]}
    least = default.min_features if default.layout == "image" else 2
    return preset(name, least + extra, channels=channels[:count], **options)


def specs(subject: Subject) -> st.SearchStrategy[Spec]:
    if isinstance(subject, Spec):
        return st.just(subject.without_dropout())
    return st.builds(
        _sized,
        st.just(subject),
        st.sampled_from(variants(subject)),
        st.integers(0, EXTRA_FEATURES),
        st.lists(st.integers(1, MAX_CHANNELS), min_size=4, max_size=4),
    )


@st.composite
def cases(draw: st.DrawFn, among: st.SearchStrategy[Spec]) -> Case:
    spec = draw(among)
    return Case(
        spec,
        batch=draw(st.integers(1, MAX_BATCH)),
        time=spec.min_length + draw(st.integers(0, EXTRA_TIME)),
        scale=draw(st.sampled_from(SCALES)),
        seed=draw(st.integers(0, 2**16)),
    )


def small_specs(subject: Subject) -> list[Spec]:
    """One for each variant."""
    if isinstance(subject, Spec):
        return [subject.without_dropout()]
    return [_sized(subject, options, 9, [5, 6, 4, 7]) for options in variants(subject)]


def edge_cases(spec: Spec, seed: int) -> list[Case]:
    """The minimum length, and from there every remainder modulo the factor and modulo 4."""
    return [Case(spec, 3, spec.min_length + n, seed=seed) for n in range(max(spec.factor, 4))]
