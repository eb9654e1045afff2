"""TensorFlowASR's Conv2dSubsampling. Its users choose every setting of every stage."""

import re
from typing import Any

from weight_transfer.toolkits.base.configs import (
    activation,
    keras_strides,
    keras_value,
    mapping,
    sections,
)
from weight_transfer.toolkits.base.evidence import Evidence, Options, unsupported
from weight_transfer.toolkits.base.naming import KERAS_3, Naming, parent_of
from weight_transfer.toolkits.base.toolkit import Toolkit

_BLOCK = "convs/sequential{_i}/layers/"
_NAMING = Naming(
    _BLOCK + "conv2d",
    (_BLOCK + "batch_normalization", _BLOCK + "layer_normalization"),
    roles=KERAS_3,
    scope="convs/",
    home="subsampling/$",
    beside=r"(linear|(layers/)?dense(_\d+)?)/vars/0$",
)
_LAYERS = re.compile(r"conv2d|(batch|layer)_normalization|activation|(dropout|identity)(_\d+)?")
_ACTIVATIONS = {
    **{n: n for n in ("relu", "relu6", "leaky_relu", "elu", "gelu", "mish", "tanh", "sigmoid")},
    **dict.fromkeys(("swish", "silu"), "swish"),
    **dict.fromkeys(("hard_swish", "hard_silu"), "hard_swish"),
    **dict.fromkeys(("linear", "None"), "none"),
}
_CLASS_DEFAULTS = {
    "strides": [[2, 1]] * 2,
    "paddings": ["causal"] * 2,
    "norms": ["none"] * 2,
    "activations": ["relu"] * 2,
}


def _read(found: Evidence) -> None:
    kernels = found.kernels()
    found.record_sizes(kernels, norm=tuple(_norm(found, index) for index in range(len(kernels))))
    functions = _activations(found)
    stated = [_options(config) for config in _configs(found)]
    if stated and all(options == stated[0] for options in stated):
        found.record("the config", **stated[0])
    # The preset follows its Conformer recipes. The class's own default keeps every feature.
    stride = found.known.get("stride", 2)
    found.usual = {
        "stride": 2,
        "feature_stride": stride,
        "padding": "causal",
        "activation": functions,
    }
    found.variants.append({"feature_stride": 1})
    found.next_layer = _next_layer(found)
    layers = (*found.checkpoint.layer_names, *found.checkpoint.tensors)
    if any("feature_extraction/" in f"{path}/" for path in layers):
        found.before.append("feature_extraction (features from the waveform, normalized as set)")


def _norm(found: Evidence, index: int) -> str:
    def has(role: str) -> bool:
        return any(found.naming.key(n, role, index) in found.shapes for n in found.naming.norms)

    return "batch" if has("variance") else "layer" if has("scale") else "none"


def _activations(found: Evidence) -> tuple[str, ...]:
    """Upstream names each activation layer after its function. One with no name is assumed."""
    functions = []
    for index in range(len(found.kernel_keys)):
        block = found.prefix + _BLOCK.format(_i=f"_{index}" if index else "")
        names = {
            path.removeprefix(block).partition("/")[0]: name
            for path, name in found.checkpoint.layer_names.items()
            if path.startswith(block)
        }
        for layer in names:
            if not _LAYERS.fullmatch(layer):
                raise unsupported(f"a front end with {block}{layer}", "plain tensorflowasr")
        word = re.sub(r"_\d+$", "", names.get("activation", "activation"))
        functions.append(None if word == "activation" else activation(word, _ACTIVATIONS))
    found.record("the layers' names", activation=tuple(functions))
    return tuple(function or "swish" for function in functions)


def _configs(found: Evidence) -> list[dict[str, Any]]:
    """The layer's arguments, in its own config or in its model's, where the filters fit."""
    configs = []
    for _, section in sections([found.checkpoint.config, *found.checkpoint.sidecars.values()]):
        if str(section.get("class_name")).endswith("Conv2dSubsampling"):
            config = mapping(section.get("config"))
            # A config that leaves out the required argument says nothing of the others.
            configs.append((_CLASS_DEFAULTS if "filters" in config else {}) | config)
        elif section.get("type") == "conv2d" and isinstance(section.get("filters"), list):
            configs.append(_CLASS_DEFAULTS | section)
        elif "paddings" in section and "strides" in section:
            configs.append(_CLASS_DEFAULTS | section if "filters" in section else section)
    channels = found.recorded["channels"]
    return [config for config in configs if _each(config, "filters") == channels] or configs


def _each(config: dict[str, Any], key: str) -> tuple[Any, ...]:
    value = keras_value(config.get(key))
    return tuple(value) if isinstance(value, list) else ()


def _options(config: dict[str, Any]) -> Options:
    strides = [keras_strides(value) for value in _each(config, "strides")]
    return {
        "channels": _each(config, "filters"),
        "stride": tuple(along for along, _ in strides),
        "feature_stride": tuple(across for _, across in strides),
        "padding": tuple(str(word).lower() for word in _each(config, "paddings")),
        "norm": tuple(n if n in ("batch", "layer") else "none" for n in _each(config, "norms")),
        "activation": tuple(activation(n, _ACTIVATIONS) for n in _each(config, "activations")),
    }


def _next_layer(found: Evidence) -> tuple[str, int] | None:
    """The encoders' `linear`, or else a dense layer that is all there is beside the front end."""
    tensors, parent = found.checkpoint.tensors, parent_of(found.prefix)
    others = {
        key.rpartition("/vars/")[0]
        for key in tensors
        if key.startswith(parent) and not key.startswith(found.prefix)
    }
    for key in _NAMING.keys_beside(found.prefix, tensors):
        path = key.removesuffix("/vars/0")
        is_linear = "linear" in (found.checkpoint.layer_names.get(path), path.removeprefix(parent))
        if (is_linear or others == {path}) and len(tensors[key].shape) == 2:
            return key, tensors[key].shape[0]
    return None


TOOLKIT = Toolkit("tensorflowasr", (_NAMING,), _read)
