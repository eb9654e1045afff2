"""ESPnet. Its users choose an input_layer, and three of those have the same keys and kernels."""

from collections.abc import Mapping
from typing import Any

from conformer_spec.presets import ESPNET_FACTORS
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits.base.configs import count, mapping, require
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming, parent_of
from weight_transfer.toolkits.base.pickles import saved_stages
from weight_transfer.toolkits.base.toolkit import Toolkit

NAMING = Naming(
    "conv.{slot}",
    projections=("out.0", "out", "linear"),
    # A positional encoding may follow the projection, but no further layer.
    scope=r"(?!pos_enc\.|out\.1\.(?!weight$|bias$))",
    home=r"embed\.$",
    beside=r"global_cmvn\.",
    chained=True,
)
_INPUT_LAYERS = {"conv2d" if n == 4 else f"conv2d{n}": n for n in ESPNET_FACTORS}


def config_with(checkpoint: Checkpoint, *own_keys: str) -> dict[str, Any]:
    """The training config beside the weights, if it has a key that only one toolkit writes."""
    configs = map(mapping, checkpoint.sidecars.values())
    return next((c for c in configs if "encoder_conf" in c and c.keys() & set(own_keys)), {})


def is_pickled_by(package: str, checkpoint: Checkpoint, prefix: str) -> bool:
    module = checkpoint.modules.get(prefix.removesuffix("."))
    return module is not None and module.origin.startswith(package)


def encoder_name(found: Evidence) -> str:
    """A model can have several encoders, each with a section in the config."""
    return parent_of(found.prefix).removesuffix(".").rpartition(".")[2] or "encoder"


def read_factor(found: Evidence, config: Mapping[str, Any]) -> None:
    """From the config and the saved layers. Kernels only show it in part."""
    encoder = mapping(config.get(f"{encoder_name(found)}_conf"))
    require(encoder, "input_layer", *_INPUT_LAYERS)
    found.record_sizes(found.kernels())
    found.required.append("factor")
    strides = tuple(stage.stride for stage in saved_stages(found))
    for factor, (_, usual_strides) in ESPNET_FACTORS.items():
        if strides == usual_strides:
            found.record("the saved layers", factor=factor)
    found.record("the config", factor=_INPUT_LAYERS.get(encoder.get("input_layer", "")))


def factor_of_kernels(found: Evidence) -> int | None:
    fitting = [n for n, (sizes, _) in ESPNET_FACTORS.items() if sizes == found.recorded["kernel"]]
    return 4 if 4 in fitting else next(iter(fitting), None)


def _config(checkpoint: Checkpoint) -> dict[str, Any]:
    return config_with(checkpoint, "token_list", "token_type", "normalize", "specaug")


def _recognizes(checkpoint: Checkpoint, prefix: str) -> bool:
    model = parent_of(parent_of(prefix))
    own = (f"{model}normalize.mean", f"{model}frontend.logmel.melmat")
    has_own = any(key in checkpoint.tensors for key in own)
    return has_own or bool(_config(checkpoint)) or is_pickled_by("espnet", checkpoint, prefix)


def _read(found: Evidence) -> None:
    config = _config(found.checkpoint)
    read_factor(found, config)
    if (factor := factor_of_kernels(found)) == 4 and "factor" not in found.recorded:
        found.usual["factor"] = 4
        found.other_cause = "it is ESPnet's conv2d1 or conv2d2, which are not implemented"
    else:
        found.record("the weights", factor=factor)

    size = config.get("input_size")  # Set only where features come from files, not a frontend.
    found.note_before("frontend", "features from the waveform", config.get("frontend") and not size)
    found.note_before("normalize", "mean and variance normalization", config.get("normalize"))
    keeping_the_size = len(found.before)
    found.note_before("preencoder", "layers of its own", config.get("preencoder"))
    if len(found.before) == keeping_the_size and encoder_name(found) == "encoder":
        for key in ("normalize.mean", "frontend.logmel.melmat"):
            found.record(key, features=(found.shape_around(key) or (None,))[-1])
        if config.get("frontend") == "default":
            size = size or mapping(config.get("frontend_conf")).get("n_mels", 80)
        found.record("the config", features=count(size))


TOOLKIT = Toolkit(
    "espnet",
    (NAMING,),
    _read,
    recognizes=_recognizes,
    projection_name=lambda spec: "out" if spec.factor == 8 else None,
)
