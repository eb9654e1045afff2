"""The upstream front ends, each as a function from its options to a spec."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from conformer_spec.spec import (
    LEAKY_SLOPE,
    Activation,
    Layout,
    Norm,
    Padding,
    Spec,
    Stage,
    require_choice,
)

T = TypeVar("T")
PerStage = int | Sequence[int]
Words = str | Sequence[str]
Activations = Activation | Sequence[Activation]


def _per_stage(count: int | None = None, **options: Any) -> list[tuple[Any, ...]]:
    """The options' values for each stage. One value serves every stage; two is the default."""
    listed = {
        name: value
        for name, value in options.items()
        if isinstance(value, Sequence) and not isinstance(value, str)
    }
    count = count or max(map(len, listed.values()), default=2)
    for name, value in listed.items():
        if len(value) != count:
            raise ValueError(f"expected {count} stages, got {name}={value}")
    return list(zip(*(listed.get(n, [v] * count) for n, v in options.items()), strict=True))


def _chosen(name: str, word: str, meanings: dict[str, T]) -> T:
    require_choice(name, word, tuple(meanings))
    return meanings[word]


def _sooftware(features: int, channels: PerStage = 256, kernel: PerStage = 3) -> Spec:
    return Spec(
        features, tuple(Stage(c, k) for c, k in _per_stage(channels=channels, kernel=kernel))
    )


def _thanhtvt(
    features: int,
    channels: PerStage = 144,
    kernel: PerStage = 3,
    stride: int = 2,
    dropout: float = 0.0,
    layout: Layout = "image",
    feature_stride: int | None = None,
) -> Spec:
    require_choice("layout", layout, ("image", "row"))
    # Upstream drops out before its ReLU. The two commute.
    stages = (
        Stage(c, k, stride, "same", dropout=dropout, feature_stride=feature_stride)
        for c, k in _per_stage(channels=channels, kernel=kernel)
    )
    return Spec(features, tuple(stages), layout, "feature", l2=1e-6)


def _tf1_batchnorm(features: int, channels: PerStage = 512, kernel: PerStage = 3) -> Spec:
    norm = Norm("batch", epsilon=1e-3, momentum=0.99)
    stages = (
        Stage(c, k, 2, "same", norm=norm) for c, k in _per_stage(channels=channels, kernel=kernel)
    )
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
    sizes = _per_stage(len(strides), channels=channels, kernel=kernel or kernels)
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
    stride: int = 2,
    activation: Activation = "relu",
    slope: float = LEAKY_SLOPE,
) -> Spec:
    """`factor` counts the stages, as 2 to that power, whatever `stride` is."""
    require_choice("subsampling", subsampling, ("striding", "dw_striding"))
    require_choice("factor", factor, (2, 4, 8, 16, 32, 64))
    stages: list[Stage] = []
    for c, k in _per_stage(factor.bit_length() - 1, channels=channels, kernel=kernel):
        padding = (k - 1, stride - 1) if causal else ((k - 1) // 2, (k - 1) // 2)
        if stages and subsampling == "dw_striding":
            kept = stages[-1].channels
            stages += [Stage(kept, k, stride, padding, depthwise=True, activation="none")]
            stages += [Stage(c, kernel=1, stride=1, activation=activation, slope=slope)]
        else:
            stages += [Stage(c, k, stride, padding, activation=activation, slope=slope)]
    return Spec(features, tuple(stages), projection=projection or stages[-1].channels)


def _parakeet(
    features: int,
    channels: PerStage = 256,
    kernel: PerStage = 3,
    factor: int = 8,
    projection: int = 1024,
    causal: bool = False,
    stride: int = 2,
    activation: Activation = "relu",
    slope: float = LEAKY_SLOPE,
) -> Spec:
    return _nemo(
        features,
        channels,
        kernel,
        factor,
        projection,
        "dw_striding",
        causal,
        stride,
        activation,
        slope,
    )


def _whisper(features: int, channels: PerStage = 384, kernel: PerStage = 3) -> Spec:
    stages = (
        Stage(c, k, stride, (k // 2, k // 2), activation="gelu")
        for (c, k), stride in zip(
            _per_stage(2, channels=channels, kernel=kernel), (1, 2), strict=True
        )
    )
    return Spec(features, tuple(stages), "sequence")


def _speech2text(features: int, channels: PerStage = (512, 256), kernel: PerStage = 5) -> Spec:
    # Here `channels` counts what a stage passes on, so that any number is valid.
    stages = (
        Stage(2 * c, k, 2, (k // 2, k // 2), activation="glu")
        for c, k in _per_stage(channels=channels, kernel=kernel)
    )
    return Spec(features, tuple(stages), "sequence")


def _speechbrain(
    features: int,
    channels: PerStage = (64, 32),
    kernel: PerStage = 3,
    dropout: float = 0.0,
    stride: PerStage = 2,
    feature_stride: PerStage | None = None,
    padding: Words = "same",
    activation: Activations = "leaky_relu",
    slope: float | Sequence[float] = LEAKY_SLOPE,
) -> Spec:
    stages = []
    for c, k, along, across, word, function, leak in _per_stage(
        channels=channels,
        kernel=kernel,
        stride=stride,
        feature_stride=feature_stride,
        padding=padding,
        activation=activation,
        slope=slope,
    ):
        paddings: dict[str, dict[str, Any]] = {
            "same": {"padding": (k // 2, k // 2), "pad_mode": "reflect"},
            "valid": {},
            # Upstream has transposed the image by then, so it pads the features and not time.
            "causal": {"feature_padding": (k - 1, 0)},
        }
        rest = {"feature_stride": across, "activation": function, "slope": leak, "dropout": dropout}
        norm = Norm("frame", epsilon=1e-5)
        stages.append(Stage(c, k, along, norm=norm, **rest, **_chosen("padding", word, paddings)))
    return Spec(features, tuple(stages), flatten="feature")


def _tensorflowasr(
    features: int,
    channels: PerStage = 144,
    kernel: PerStage = 3,
    norm: Words = "batch",
    stride: PerStage = 2,
    feature_stride: PerStage | None = None,
    padding: Words = "causal",
    activation: Activations = "swish",
) -> Spec:
    norms = {
        "batch": Norm("batch", 1e-3, unbiased=False),
        "layer": Norm("channel", 1e-3),
        "none": None,
    }
    stages = []
    for c, k, kind, along, across, word, function in _per_stage(
        channels=channels,
        kernel=kernel,
        norm=norm,
        stride=stride,
        feature_stride=feature_stride,
        padding=padding,
        activation=activation,
    ):
        paddings: dict[str, Padding] = {"causal": (k - 1, 0), "same": "same", "valid": (0, 0)}
        stage = Stage(c, k, along, _chosen("padding", word, paddings), feature_stride=across)
        # 0.2 is the slope of Keras's leaky_relu.
        stages.append(
            replace(stage, norm=_chosen("norm", kind, norms), activation=function, slope=0.2)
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
    "thanhtvt": [
        {},
        {"layout": "row"},
        {"stride": 1, "feature_stride": 2},
        {"layout": "row", "kernel": 4, "stride": 3},
    ],
    "espnet": _ESPNET_VARIANTS,
    "wenet": _ESPNET_VARIANTS,
    "nemo": [
        {},
        {"causal": True},
        {"subsampling": "dw_striding", "factor": 8},
        {"subsampling": "dw_striding", "factor": 8, "causal": True},
    ],
    "parakeet": [{}, {"factor": 4, "stride": 3, "activation": "swish"}],
    "speechbrain": [{}, {"padding": "causal", "stride": (1, 2), "slope": 0.2}],
    "tensorflowasr": [
        {},
        {"norm": "layer"},
        {"norm": "none", "feature_stride": 1, "padding": ("same", "valid"), "activation": "relu"},
    ],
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
