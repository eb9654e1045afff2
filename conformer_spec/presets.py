"""The upstream front ends, each as a function from its options to a spec."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from conformer_spec.spec import Layout, Norm, Spec, Stage, require_choice

PerStage = int | Sequence[int]


def _sizes(channels: PerStage, kernel: PerStage, count: int | None = None) -> list[tuple[int, int]]:
    """(channels, kernel) for each stage. One number serves every stage; two is the default."""
    listed = [len(value) for value in (channels, kernel) if isinstance(value, Sequence)]
    count = count or max(listed, default=2)
    if set(listed) - {count}:
        raise ValueError(f"expected {count} stages, got channels={channels} and kernel={kernel}")
    each = [v if isinstance(v, Sequence) else [v] * count for v in (channels, kernel)]
    return list(zip(each[0], each[1], strict=True))


def _sooftware(features: int, channels: PerStage = 256, kernel: PerStage = 3) -> Spec:
    return Spec(features, tuple(Stage(c, k) for c, k in _sizes(channels, kernel)))


def _thanhtvt(
    features: int,
    channels: PerStage = 144,
    kernel: PerStage = 3,
    stride: int = 2,
    dropout: float = 0.0,
    layout: Layout = "image",
) -> Spec:
    require_choice("layout", layout, ("image", "row"))
    # Upstream drops out before its ReLU. The two commute.
    stages = (Stage(c, k, stride, "same", dropout=dropout) for c, k in _sizes(channels, kernel))
    return Spec(features, tuple(stages), layout, "feature", l2=1e-6)


def _tf1_batchnorm(features: int, channels: PerStage = 512, kernel: PerStage = 3) -> Spec:
    norm = Norm("batch", epsilon=1e-3, momentum=0.99)
    stages = (Stage(c, k, 2, "same", norm=norm) for c, k in _sizes(channels, kernel))
    return Spec(features, tuple(stages), "row", init="orthogonal")


# Each factor's (kernels, strides).
ESPNET_FACTORS = {4: ((3, 3), (2, 2)), 6: ((3, 5), (2, 3)), 8: ((3, 3, 3), (2, 2, 2))}


def _espnet(
    features: int,
    channels: PerStage = 256,
    kernel: PerStage | None = None,
    factor: int = 4,
    projection: int | None = None,
) -> Spec:
    require_choice("factor", factor, tuple(ESPNET_FACTORS))
    kernels, strides = ESPNET_FACTORS[factor]
    sizes = _sizes(channels, kernel or kernels, len(strides))
    stages = tuple(Stage(c, k, s) for (c, k), s in zip(sizes, strides, strict=True))
    return Spec(features, stages, projection=projection or stages[-1].channels)


def _nemo(
    features: int,
    channels: PerStage = 256,
    kernel: PerStage = 3,
    factor: int = 4,
    projection: int | None = None,
    subsampling: str = "striding",
    causal: bool = False,
) -> Spec:
    require_choice("subsampling", subsampling, ("striding", "dw_striding"))
    require_choice("factor", factor, (2, 4, 8, 16, 32, 64))
    stages: list[Stage] = []
    for c, k in _sizes(channels, kernel, factor.bit_length() - 1):
        padding = (k - 1, 1) if causal else ((k - 1) // 2, (k - 1) // 2)
        if stages and subsampling == "dw_striding":
            kept = stages[-1].channels
            stages += [Stage(kept, k, 2, padding, depthwise=True, activation="none")]
            stages += [Stage(c, kernel=1, stride=1)]
        else:
            stages += [Stage(c, k, 2, padding)]
    return Spec(features, tuple(stages), projection=projection or stages[-1].channels)


def _parakeet(
    features: int,
    channels: PerStage = 256,
    kernel: PerStage = 3,
    factor: int = 8,
    projection: int = 1024,
) -> Spec:
    return _nemo(features, channels, kernel, factor, projection, "dw_striding")


def _whisper(features: int, channels: PerStage = 384, kernel: PerStage = 3) -> Spec:
    stages = (
        Stage(c, k, stride, (k // 2, k // 2), activation="gelu")
        for (c, k), stride in zip(_sizes(channels, kernel, 2), (1, 2), strict=True)
    )
    return Spec(features, tuple(stages), "sequence")


def _speech2text(features: int, channels: PerStage = (512, 256), kernel: PerStage = 5) -> Spec:
    # Here `channels` counts what a stage passes on, so that any number is valid.
    stages = (
        Stage(2 * c, k, 2, (k // 2, k // 2), activation="glu") for c, k in _sizes(channels, kernel)
    )
    return Spec(features, tuple(stages), "sequence")


def _speechbrain(
    features: int, channels: PerStage = (64, 32), kernel: PerStage = 3, dropout: float = 0.0
) -> Spec:
    norm = Norm("frame", epsilon=1e-5)
    stages = (
        Stage(c, k, 2, (k // 2, k // 2), "reflect", False, norm, "leaky_relu", dropout)
        for c, k in _sizes(channels, kernel)
    )
    return Spec(features, tuple(stages), flatten="feature")


def _tensorflowasr(
    features: int, channels: PerStage = 144, kernel: PerStage = 3, norm: str = "batch"
) -> Spec:
    require_choice("norm", norm, ("batch", "layer"))
    chosen = Norm("batch", 1e-3, unbiased=False) if norm == "batch" else Norm("channel", 1e-3)
    stages = (
        Stage(c, k, 2, (k - 1, 0), norm=chosen, activation="swish")
        for c, k in _sizes(channels, kernel)
    )
    return Spec(features, tuple(stages), flatten="feature")


_BUILDERS: dict[str, Callable[..., Spec]] = {
    "sooftware": _sooftware,
    "thanhtvt": _thanhtvt,
    "tf1-batchnorm": _tf1_batchnorm,
    "espnet": _espnet,
    "wenet": _espnet,
    "nemo": _nemo,
    "parakeet": _parakeet,
    "whisper": _whisper,
    "speech2text": _speech2text,
    "speechbrain": _speechbrain,
    "tensorflowasr": _tensorflowasr,
}
PRESETS = tuple(_BUILDERS)

_ESPNET_VARIANTS = [{"factor": 4}, {"factor": 6}, {"factor": 8}]
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "thanhtvt": [{}, {"layout": "row"}, {"stride": 1}, {"layout": "row", "kernel": 4, "stride": 3}],
    "espnet": _ESPNET_VARIANTS,
    "wenet": _ESPNET_VARIANTS,
    "nemo": [
        {},
        {"causal": True},
        {"subsampling": "dw_striding", "factor": 8},
        {"subsampling": "dw_striding", "factor": 8, "causal": True},
    ],
    "parakeet": [{}, {"factor": 4}],
    "tensorflowasr": [{}, {"norm": "layer"}],
}


def variants(name: str) -> list[dict[str, Any]]:
    """Options that change a preset's structure, its default first. The suite tries each."""
    return _VARIANTS.get(name, [{}])


def option_names(name: str) -> tuple[str, ...]:
    require_choice("preset", name, PRESETS)
    return tuple(inspect.signature(_BUILDERS[name]).parameters)


def preset(name: str, features: int = 80, **options: Any) -> Spec:
    """The spec of an upstream front end. docs/presets.md lists each one's options."""
    known = option_names(name)
    for option in options:
        if option not in known:
            raise ValueError(f"{name} has no option {option!r}; it takes {', '.join(known)}")
    return replace(_BUILDERS[name](features, **options), name=name)
