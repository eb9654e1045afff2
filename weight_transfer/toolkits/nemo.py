"""NeMo. Its users choose the kind of subsampling and its padding. Its encoders all use ReLU."""

from typing import Any

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits.base.configs import count, mapping, require, sections
from weight_transfer.toolkits.base.evidence import Evidence, Options
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.pickles import saved_stages
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming("conv.{slot}", projections=("out",), home=r"pre_encode\.$", chained=True)
_FILTER_BANK = "preprocessor.featurizer.fb"


def read_stages(found: Evidence, separable: bool) -> None:
    """Where `separable`, each stage after the first is a depthwise and a pointwise convolution."""
    kernels = found.kernels()
    if separable:
        pairs = zip(kernels[1::2], kernels[2::2], strict=False)
        kernels[1:] = [(*depthwise[:-1], pointwise[-1]) for depthwise, pointwise in pairs]
    found.record_sizes(kernels, factor=2 ** len(kernels))
    for first in saved_stages(found)[:1]:
        found.record(
            "the saved layers",
            stride=first.stride,
            activation=first.activation,
            slope=first.slope,
            causal="_left_padding" in first.conv.attributes,
        )


def _read(found: Evidence) -> None:
    stated = _stated(found.checkpoint, found.prefix)
    kernels = found.kernels()
    separable = any(kernel[0] == 1 for kernel in kernels[2::2])
    read_stages(found, separable)
    if len(kernels) > 1:  # With one stage, the two kinds are the same.
        found.record("the weights", subsampling="dw_striding" if separable else "striding")
    found.record("the config", **stated)
    if pickled := found.checkpoint.modules.get(found.prefix.removesuffix(".")):
        found.record("the saved layers", features=count(pickled.attributes.get("_feat_in")))
    if "features" not in found.recorded and len(bank := found.shape_around(_FILTER_BANK)) == 3:
        found.record(_FILTER_BANK, features=bank[1])
    if not stated and not _NAMING.is_home(found.prefix):  # Outside an encoder it is an argument.
        found.usual["activation"] = "relu"
    found.variants = [{"causal": False}, {"causal": True}]
    configured = mapping(found.checkpoint.config).get("preprocessor")
    found.note_before("preprocessor", "features from the waveform, normalized as set", configured)


def _stated(checkpoint: Checkpoint, prefix: str = "") -> Options:
    encoders = {
        path: section
        for path, section in sections(checkpoint.config)
        if "subsampling" in section or str(section.get("_target_")).endswith("formerEncoder")
    }
    own = encoders.get(prefix.removesuffix("pre_encode."))
    stated = [_encoder(section) for section in ([own] if own else encoders.values())]
    if any(options != stated[0] for options in stated):
        raise CheckpointError(
            f"the config has encoders that differ, and none at {prefix}; unpack the archive, and "
            "pass the weights alone with --features and --causal or --no-causal"
        )
    return stated[0] if stated else {}


def _encoder(encoder: dict[str, Any]) -> Options:
    require(encoder, "subsampling", "striding", "dw_striding")
    causal = encoder.get("causal_downsampling", False)
    return {
        "features": count(encoder.get("feat_in")),
        "factor": count(encoder.get("subsampling_factor")),
        "subsampling": encoder.get("subsampling"),
        "causal": bool(causal) if isinstance(causal, int) else None,
        "stride": 2,
        "activation": "relu",
    }


# Parakeet models are also published as NeMo archives.
TOOLKIT = Toolkit("nemo", (_NAMING,), _read, aliases=("parakeet",), refuse_unseen=_stated)
