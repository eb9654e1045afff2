"""thanhtvt/conformer. Its users choose the strides, and its default of 1 is not the preset's."""

from typing import Any

from weight_transfer.toolkits.base.configs import keras_strides, keras_value, mapping, sections
from weight_transfer.toolkits.base.evidence import Evidence, unsupported
from weight_transfer.toolkits.base.naming import KERAS_3, TF, Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMINGS = (
    Naming("conv{n}", roles=TF, home="(?i)subsampl[^/]*[/_]$", commonplace=True),
    Naming("conv{n}", roles=KERAS_3, home="(?i)subsampl[^/]*/$", commonplace=True),
)


def _read(found: Evidence) -> None:
    kernels = found.kernels(count=2)
    is_image = kernels[0][-2] == 1
    layout, features = ("image", None) if is_image else ("row", kernels[0][-2])
    found.record_sizes(kernels, layout=layout, features=features)
    found.required.append("stride")
    every = [section for _, section in sections(found.checkpoint.config)]
    whole = [
        mapping(s.get("config"))
        for s in every
        if str(s.get("class_name")).endswith("ConvSubsampling")
    ]
    convs = [_conv_configs(found, key, every) for key in found.kernel_keys]
    for configs in [whole, *convs]:
        # Several layers may have this class or name. If they differ, the user is asked.
        strides = {keras_strides(config.get("strides")) for config in configs}
        if len(strides) == 1:
            first, second = strides.pop()
            # A row has its height first, and time second.
            stride, across = (first, second) if is_image else (second, None)
            found.record("the config", stride=stride, feature_stride=across)


def _conv_configs(found: Evidence, key: str, every: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of a convolution that is a layer of the model itself, once they fit the preset."""
    path = (found.prefix + key).removesuffix(found.naming.roles[0])
    layer = found.checkpoint.layer_names.get(path, path.rpartition("/")[2])
    words = (word.lower() for s in every for word in s.values() if isinstance(word, str))
    wanted: dict[str, list[object]] = {
        "dilation_rate": [[1, 1]],
        "padding": ["same"],
        "data_format": ["channels_last"],
        "activation": ["relu", "linear"] if any("relu" in word for word in words) else ["relu"],
    }
    configs = [
        section for section in every if section.get("name") == layer and "strides" in section
    ]
    for name, allowed in wanted.items():
        held = [keras_value(config[name]) for config in configs if name in config]
        if held and not any(value in allowed for value in held):
            raise unsupported(f"{layer} with {name}={held[0]}", allowed[0])
    return configs


TOOLKIT = Toolkit("thanhtvt", _NAMINGS, _read)
