"""Pickled torch modules, whose layers record what weights alone do not."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from conformer_spec import Spec, Stage
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Module
from weight_transfer.toolkits.base.evidence import Evidence, unsupported

_LIBRARIES = ("torch.nn.", "transformers.activations.", "speechbrain.nnet.activations.")
_ACTIVATIONS = {
    "relu": ("ReLU",),
    "relu6": ("ReLU6",),
    "leaky_relu": ("LeakyReLU",),
    "elu": ("ELU",),
    "gelu": ("GELU", "GELUActivation"),
    "gelu_tanh": (
        "GELUTanh",
        "PytorchGELUTanh",
        "NewGELUActivation",
        "FastGELUActivation",
        "AccurateGELUActivation",
    ),
    "swish": ("SiLU", "SiLUActivation", "Swish"),
    "hard_swish": ("Hardswish",),
    "mish": ("Mish", "MishActivation"),
    "tanh": ("Tanh",),
    "sigmoid": ("Sigmoid",),
    "none": ("Identity", "LinearActivation", "Dropout", "Dropout1d", "Dropout2d"),
}


@dataclass(frozen=True)
class SavedStage:
    """`activation` is None where the toolkit calls a function, which leaves no trace."""

    path: str
    conv: Module
    stride: int | None
    feature_stride: int | None
    activation: str | None
    slope: float | None


def activation_of(where: str, module: Module) -> str:
    name, attributes = module.origin.rpartition(".")[2], module.attributes
    ours = next((ours for ours, names in _ACTIVATIONS.items() if name in names), None)
    if ours is None or not module.origin.startswith(_LIBRARIES):
        raise unsupported(f"{where}, a {name},", f"one of {', '.join(_ACTIVATIONS)}")
    for scale in ("alpha", "beta"):
        if attributes.get(scale, 1) != 1:
            raise unsupported(f"{where} with {scale}={attributes[scale]}", 1)
    return "gelu_tanh" if attributes.get("approximate") == "tanh" else ours


def saved_stages(found: Evidence) -> list[SavedStage]:
    """One for each convolution, or none if the file holds only weights."""
    paths = [found.prefix + key.removesuffix(".weight") for key in found.kernel_keys]
    if not all(path in found.checkpoint.modules for path in paths):
        return []
    stages = []
    for path in paths:
        conv = found.checkpoint.modules[path]
        strides = conv.attributes.get("stride")
        strides = strides if isinstance(strides, tuple | list) and strides else [strides]
        stride, across = strides[0], strides[-1]
        if found.naming.axes[2:] == (1, 0):
            stride, across = across, stride
        activation, slope = ("none" if found.naming.chained else None), None
        for where, module in _layers_after(found, path, paths) if found.naming.chained else ():
            if (function := activation_of(where, module)) == "none":
                continue
            if activation != "none":
                raise unsupported(f"a second activation, {where},", "one for each stage")
            activation, slope = function, module.attributes.get("negative_slope")
        stages.append(SavedStage(path, conv, stride, across, activation, slope))
    return stages


def require_same_layers(found: Evidence, spec: Spec, keys: dict[str, str]) -> None:
    """Whatever the saved layers show and the preset's options could not take is refused here."""
    saved = saved_stages(found)
    for index, (layer, stage) in enumerate(zip(saved, spec.stages, strict=False)):
        _require_same_stage(layer, stage, spec.name)
        path = keys.get(f"stages.{index}.norm.scale", "").removesuffix(".weight")
        if stage.norm and (norm := found.checkpoint.modules.get(path)):
            _require(path, norm, spec.name, eps=stage.norm.epsilon)
    if saved and spec.projection:
        projection = keys["projection.kernel"].removesuffix(".weight")
        for where, module in _layers_after(found, projection, []):
            # The toolkits' own classes here are positional encodings, which come after our output.
            if module.origin.startswith("torch.nn.") and activation_of(where, module) != "none":
                raise unsupported(f"an activation after the projection, {where},", "none")


def _require_same_stage(layer: SavedStage, stage: Stage, preset: str) -> None:
    # Any padding but even zeros is added before the convolution.
    even = stage.pad_mode == "zeros" and stage.padding[0] == stage.padding[1]
    padding = stage.padding[0] if even else 0
    _require(layer.path, layer.conv, preset, dilation=1, padding=padding, padding_mode="zeros")
    if (layer.stride, layer.feature_stride) != (stage.stride, stage.along_features.stride):
        strides = layer.conv.attributes.get("stride")
        raise unsupported(f"{layer.path} with stride={strides}", f"{preset}'s {stage.stride}")
    if layer.activation not in (None, stage.activation):
        shown = "an activation left out" if layer.activation == "none" else layer.activation.upper()
        raise unsupported(f"{layer.path} with {shown}", f"{preset}'s {stage.activation}")
    if layer.slope not in (None, stage.slope):
        raise CheckpointError(
            f"the activation after {layer.path} has a slope of {layer.slope}, not "
            f"{stage.slope}; give --slope {layer.slope}"
        )


def _require(path: str, module: Module, preset: str, **wanted: object) -> None:
    for name, value in wanted.items():
        held = module.attributes.get(name, value)
        if held not in (value, (value,), (value, value), [value, value]):
            raise unsupported(f"{path} with {name}={held}", f"{preset}'s {value}")


def _layers_after(found: Evidence, path: str, stops: list[str]) -> Iterator[tuple[str, Module]]:
    """The layers without weights that follow `path` in its container, up to one of `stops`."""
    modules = found.checkpoint.modules
    container = found.prefix + path.removeprefix(found.prefix).partition(".")[0] + "."
    parts = [(found.prefix + key).split(".") for key in found.shapes]
    weighted = {".".join(key[:end]) for key in parts for end in range(len(key))}
    later = dropwhile(lambda other: other != path, modules)
    for other in takewhile(lambda other: other == path or other not in stops, later):
        is_outermost = other not in weighted and other.rpartition(".")[0] in weighted
        if other.startswith(container) and is_outermost:
            yield other, modules[other]
