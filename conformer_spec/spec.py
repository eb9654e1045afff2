"""A front end as frozen data, and the sizes that follow from it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

Activation = Literal[
    "relu",
    "relu6",
    "leaky_relu",
    "elu",
    "gelu",
    "gelu_tanh",
    "swish",
    "hard_swish",
    "mish",
    "tanh",
    "sigmoid",
    "glu",
    "none",
]
Padding = tuple[int, int] | Literal["same"]
Layout = Literal["image", "row", "sequence"]
Flatten = Literal["channel", "feature"]
NormKind = Literal["batch", "channel", "frame"]
PadMode = Literal["zeros", "reflect"]
Init = Literal["default", "orthogonal"]

LEAKY_SLOPE = 0.01


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")


@dataclass(frozen=True)
class Norm:
    """Batch norm, or layer norm over each position's channels or over a whole frame.

    `momentum` is the share of the old statistics that a step keeps, as in Keras. `unbiased`
    says whether the running variance divides by n - 1.
    """

    kind: NormKind
    epsilon: float
    momentum: float = 0.99
    unbiased: bool = True

    def __post_init__(self) -> None:
        require_choice("norm kind", self.kind, get_args(NormKind))
        if not (self.epsilon > 0 and 0 <= self.momentum <= 1):
            raise ValueError(f"epsilon must be above 0 and momentum from 0 to 1, got {self}")


@dataclass(frozen=True)
class Stage:
    """Convolution, norm, activation, dropout.

    `channels` counts the convolution's outputs; "glu" passes half of them on. `padding` is
    (before, after), or "same" for TensorFlow's rule, which depends on the length. An image's
    features get the stride and padding of time, unless `feature_stride` or `feature_padding` says
    otherwise. `slope` is that of "leaky_relu" below zero.
    """

    channels: int
    kernel: int = 3
    stride: int = 2
    padding: Padding = (0, 0)
    pad_mode: PadMode = "zeros"
    depthwise: bool = False
    norm: Norm | None = None
    activation: Activation = "relu"
    dropout: float = 0.0
    feature_stride: int | None = None
    feature_padding: Padding | None = None
    slope: float = LEAKY_SLOPE

    def __post_init__(self) -> None:
        for name in ("channels", "kernel", "stride"):
            require_count(name, getattr(self, name))
        require_choice("pad_mode", self.pad_mode, get_args(PadMode))
        require_choice("activation", self.activation, get_args(Activation))
        if self.padding != "same":
            if not isinstance(self.padding, tuple | list) or len(self.padding) != 2:
                raise ValueError(f'padding must be (before, after) or "same", got {self.padding!r}')
            object.__setattr__(self, "padding", tuple(self.padding))
            for side in self.padding:
                require_count("padding", side, least=0)
            widest = (self.kernel - 1) // (2 if self.pad_mode == "reflect" else 1)
            if max(self.padding) > widest:
                raise ValueError(f"a kernel of {self.kernel} allows padding of at most {widest}")
        elif self.pad_mode == "reflect":
            raise ValueError('reflect padding needs (before, after), not "same"')
        if self.activation == "glu" and self.channels % 2:
            raise ValueError(f"glu halves the channels, so they must be even, got {self.channels}")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {self.dropout!r}")
        if not 0 <= self.slope <= 1:
            raise ValueError(f"slope must be from 0 to 1, got {self.slope!r}")
        # One spelling for each stage, so that stages that compute the same compare equal.
        across = self.along_features
        for name in ("stride", "padding"):
            theirs = getattr(across, name)
            own = None if theirs == getattr(self, name) else theirs
            object.__setattr__(self, f"feature_{name}", own)
        if self.activation != "leaky_relu":
            object.__setattr__(self, "slope", LEAKY_SLOPE)

    @property
    def along_features(self) -> "Stage":
        """This stage with the stride and padding that it has along an image's features."""
        own: dict[str, Any] = {"stride": self.feature_stride, "padding": self.feature_padding}
        own = {name: value for name, value in own.items() if value is not None}
        return replace(self, **own, feature_stride=None, feature_padding=None) if own else self

    @property
    def out_channels(self) -> int:
        return self.channels // 2 if self.activation == "glu" else self.channels

    def output_size(self, size: int) -> int:
        if self.padding == "same":
            return -(-size // self.stride)
        return len(range(self.kernel, size + sum(self.padding) + 1, self.stride))

    def least_input(self, outputs: int) -> int:
        """The smallest size that gives this many outputs."""
        if self.padding == "same":
            return (outputs - 1) * self.stride + 1
        mirrored = max(self.padding) if self.pad_mode == "reflect" else 0
        return max((outputs - 1) * self.stride + self.kernel - sum(self.padding), mirrored + 1)


@dataclass(frozen=True)
class Spec:
    """Stages, a flatten order and an optional projection, over (batch, time, features).

    Layouts: "image" convolves time and features of a one-channel image. "sequence" convolves
    time, with the features as channels. "row" does that with 2-D kernels on an image of height 1.
    `l2` is a penalty on the convolutions that the Keras twin reports in `losses`.
    """

    features: int
    stages: tuple[Stage, ...]
    layout: Layout = "image"
    flatten: Flatten = "channel"
    projection: int | None = None
    l2: float = 0.0
    init: Init = "default"
    name: str = "custom"

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        require_count("features", self.features)
        require_count("the number of stages", len(self.stages))
        require_choice("layout", self.layout, get_args(Layout))
        require_choice("flatten", self.flatten, get_args(Flatten))
        require_choice("init", self.init, get_args(Init))
        if self.projection is not None:
            require_count("projection", self.projection)
        if self.layout == "image" and self.features < self.min_features:
            raise ValueError(
                f"these stages need at least {self.min_features} features, got {self.features}"
            )
        channels = 1 if self.layout == "image" else self.features
        for stage in self.stages:
            if self.layout == "row" and stage.padding != "same":
                raise ValueError('the "row" layout needs "same" padding in every stage')
            if self.layout != "image" and stage.along_features != stage:
                raise ValueError('only the "image" layout has a feature stride or padding')
            if stage.depthwise and stage.feature_stride:
                raise ValueError("TensorFlow's depthwise convolution has one stride for both axes")
            if stage.depthwise and stage.channels != channels:
                raise ValueError(f"a depthwise stage must keep its {channels} input channels")
            channels = stage.out_channels

    @property
    def factor(self) -> int:
        """This many more input frames give exactly one more output frame."""
        return math.prod(stage.stride for stage in self.stages)

    @property
    def min_length(self) -> int:
        size = 1
        for stage in reversed(self.stages):
            size = stage.least_input(size)
        return size

    @property
    def min_features(self) -> int:
        size = 1
        for stage in reversed(self.stages if self.layout == "image" else ()):
            size = stage.along_features.least_input(size)
        return size

    @property
    def width(self) -> int:
        """The size of an output frame."""
        columns = self.features
        for stage in self.stages:
            columns = stage.along_features.output_size(columns) if self.layout == "image" else 1
        return self.projection or columns * self.stages[-1].out_channels

    def output_length(self, time: int) -> int:
        """The number of frames that an input of `time` frames gives."""
        if time < self.min_length:
            raise ValueError(f"{time} frames are too few: the minimum is {self.min_length}")
        for stage in self.stages:
            time = stage.output_size(time)
        return time

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor by its neutral name, in the layout of docs/architecture.md."""
        shapes: dict[str, tuple[int, ...]] = {}
        columns, channels = (self.features, 1) if self.layout == "image" else (1, self.features)
        for index, stage in enumerate(self.stages):
            window = (stage.kernel,) * (1 if self.layout == "sequence" else 2)
            fan_in = 1 if stage.depthwise else channels
            shapes[f"stages.{index}.conv.kernel"] = (*window, fan_in, stage.channels)
            shapes[f"stages.{index}.conv.bias"] = (stage.channels,)
            columns = stage.along_features.output_size(columns) if self.layout == "image" else 1
            if stage.norm:
                statistics = ("mean", "variance") if stage.norm.kind == "batch" else ()
                leading = (columns,) if stage.norm.kind == "frame" else ()
                for role in ("scale", "offset", *statistics):
                    shapes[f"stages.{index}.norm.{role}"] = (*leading, stage.channels)
            channels = stage.out_channels
        if self.projection:
            shapes["projection.kernel"] = (columns * channels, self.projection)
            shapes["projection.bias"] = (self.projection,)
        return shapes

    def without_dropout(self) -> "Spec":
        return replace(self, stages=tuple(replace(stage, dropout=0.0) for stage in self.stages))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Spec":
        stages = tuple(
            Stage(**{**stage, "norm": Norm(**stage["norm"]) if stage["norm"] else None})
            for stage in fields["stages"]
        )
        return cls(**{**fields, "stages": stages})
