"""SpeechBrain's ConvolutionFrontEnd. Its users choose the strides, padding and activation."""

import re
from typing import Any

from conformer_spec.spec import LEAKY_SLOPE
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Module
from weight_transfer.toolkits.base.configs import count, mapping, require, sections
from weight_transfer.toolkits.base.evidence import Evidence, Options, unsupported
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.pickles import activation_of, saved_stages
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming(
    "convblock_{i}.convs.conv_0.conv",
    ("convblock_{i}.convs.norm_0.norm",),
    scope="convblock_",
    home="",
    axes=(3, 2, 1, 0),
    chained=True,
)
# What else its Conv2d takes, with the value that ConvolutionFrontEnd leaves it at.
_FIXED = {"padding_mode": "reflect", "swap": False, "skip_transpose": False, "max_norm": None}


def _read(found: Evidence) -> None:
    found.record_sizes(found.kernels())
    found.usual = {"stride": 2, "padding": "same", "activation": "leaky_relu"}
    _read_saved_layers(found)
    _read_hyperparams(found, mapping(found.checkpoint.sidecars.get("hyperparams.yaml")))
    found.variants += filter(None, (_shown_by_norms(found, word) for word in ("same", "valid")))


def _read_saved_layers(found: Evidence) -> None:
    stages, paddings = saved_stages(found), []
    for stage in stages:
        path = stage.path.removesuffix(".conv")
        wrapper = found.checkpoint.modules.get(path, Module("", {})).attributes
        paddings.append(wrapper.get("padding"))
        for name, value in _FIXED.items():
            if wrapper.get(name, value) != value:
                raise unsupported(f"{path} with {name}={wrapper[name]}", value)
    found.record(
        "the saved layers",
        stride=tuple(stage.stride for stage in stages),
        feature_stride=tuple(stage.feature_stride for stage in stages),
        activation=tuple(stage.activation for stage in stages),
        padding=tuple(paddings),
    )
    if all(paddings):  # Its own classes. For a look-alike, the user confirms an unusual slope.
        slopes = tuple(LEAKY_SLOPE if stage.slope is None else stage.slope for stage in stages)
        found.record("the saved layers", slope=slopes)


def _read_hyperparams(found: Evidence, hyperparams: dict[str, Any]) -> None:
    tagged = [(path, str(s.get("!tag")), s) for path, s in sections(hyperparams)]
    for path, tag, _ in tagged:
        if tag.endswith((".Fbank", ".MFCC")):
            found.before.append(f"{path.rstrip('.')} (features from the waveform)")
        if tag.endswith(".InputNormalization"):
            found.before.append(f"{path.rstrip('.')} (mean and variance normalization)")
    front_ends = [section for _, tag, section in tagged if tag.endswith(".ConvolutionFrontEnd")]
    if len(front_ends) != 1:
        return
    config = {key: _resolved(value, hyperparams) for key, value in front_ends[0].items()}
    blocks = len(found.kernel_keys)
    if count(config.get("num_blocks")) not in (None, blocks):
        raise CheckpointError(
            f"hyperparams.yaml gave num_blocks={config['num_blocks']}, but the file has {blocks}; "
            "use the config of these weights"
        )
    for dilation in _numbers(config.get("dilations", []))[:blocks]:
        require({"dilations": dilation}, "dilations", 1)
    for key, usual in (("norm", "normalization.LayerNorm"), ("conv_module", "CNN.Conv2d")):
        layer = mapping(config.get(key, {"!tag": usual}))
        if not str(layer.get("!tag")).endswith(usual) or layer.keys() - {"!tag", "!value"}:
            raise unsupported(f"the config's {key}: {layer}", f"a plain {usual}")
    function = mapping(config.get("activation", {"!tag": "!name:torch.nn.LeakyReLU"}))
    origin = str(function.get("!tag")).removeprefix("!name:")
    found.record(
        "hyperparams.yaml",
        kernel=_numbers(config.get("kernel_sizes", []))[:blocks],
        channels=_numbers(config.get("out_channels", []))[:blocks],
        features=(_numbers(config.get("input_shape", []))[2:] or (None,))[0],
        stride=_numbers(config.get("strides", [1, 2, 2]))[:blocks],
        padding=padding if isinstance(padding := config.get("padding", "same"), str) else None,
        activation=activation_of("the config's activation", Module(origin, function)),
        slope=function.get("negative_slope"),
    )


def _resolved(value: Any, hyperparams: dict[str, Any]) -> Any:
    """Follows a plain `!ref <name>`. Arithmetic is left as it is, and so shows nothing."""
    name = re.fullmatch(r"<(\w+)>", str(mapping(value).get("!value")))
    return hyperparams.get(name[1], value) if name else value


def _numbers(value: Any) -> tuple[int | None, ...]:
    """HyperPyYAML's tuples, as in (2, 2), are text to any other reader."""
    if isinstance(value, str) and re.fullmatch(r"\([\d, ]+\)", value):
        return tuple(map(int, re.findall(r"\d+", value)))
    return tuple(map(count, value)) if isinstance(value, list) else ()


def _shown_by_norms(found: Evidence, padding: str) -> Options | None:
    """Each norm has a row for each column of its stage's output, which shows the stride."""
    columns = count(found.known.get("features")) or 0
    strides: list[int] = []
    for index, kernel in enumerate(found.recorded["kernel"]):
        scale = found.shapes.get(found.naming.key(found.naming.norms[0], "scale", index))
        starts = columns - (kernel - 1 if padding == "valid" else 0)
        # In the first stage, a longer stride would explain away a wrong number of features.
        tried = (2, 1, 3, 4) if index else (2, 1)
        fitting = [step for step in tried if scale and -(-starts // step) == scale[0]]
        if not scale or not fitting:
            return None
        columns, strides = scale[0], [*strides, fitting[0]]
    return {"stride": tuple(strides), "padding": padding}


TOOLKIT = Toolkit("speechbrain", (_NAMING,), _read)
