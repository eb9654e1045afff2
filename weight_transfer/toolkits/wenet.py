"""WeNet. It took its front ends from ESPnet, but only those that their kernels tell apart."""

from typing import Any

from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits import espnet
from weight_transfer.toolkits.base.configs import count
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.toolkit import Toolkit


def _config(checkpoint: Checkpoint) -> dict[str, Any]:
    return espnet.config_with(checkpoint, "dataset_conf", "input_dim", "cmvn", "cmvn_file")


def _recognizes(checkpoint: Checkpoint, prefix: str) -> bool:
    has_cmvn = espnet.NAMING.keys_beside(prefix, checkpoint.tensors)
    return bool(has_cmvn or _config(checkpoint)) or espnet.is_pickled_by(
        "wenet", checkpoint, prefix
    )


def _read(found: Evidence) -> None:
    config = _config(found.checkpoint)
    espnet.read_factor(found, config)
    found.record("the weights", factor=espnet.factor_of_kernels(found))
    found.record("global_cmvn", features=(found.shape_around("global_cmvn.mean") or (None,))[-1])
    if espnet.encoder_name(found) == "encoder":
        found.record("the config", features=count(config.get("input_dim")))
    configured = config.get("cmvn") or config.get("cmvn_file")
    found.note_before("global_cmvn", "mean and variance normalization", configured)


TOOLKIT = Toolkit(
    "wenet",
    (espnet.NAMING,),
    _read,
    recognizes=_recognizes,
    projection_name=lambda spec: "linear" if spec.factor > 4 else None,
)
