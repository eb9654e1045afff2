"""Our own twins' keys, which can hold any preset, and the spec that their files carry."""

import json
from typing import Any

from conformer_spec.stamp import FORMAT_VERSION, STAMP_KEY
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits.base.configs import sections
from weight_transfer.toolkits.base.naming import KERAS_3, ROLES, Naming

_LAYERS = "stages.{i}.conv", ("stages.{i}.norm",), ("projection",)
TORCH_TWIN = Naming(*_LAYERS, scope=r"stages\.|projection\.")
TWIN_NAMINGS = (
    TORCH_TWIN,
    Naming(
        "layers/conv_stage{_i}/conv", ("layers/conv_stage{_i}/norm",), ("layers/dense",), KERAS_3
    ),
    # The neutral names themselves, as in our .safetensors files.
    Naming(*_LAYERS, tuple(f".{role}" for role in ROLES)),
)


def stamp_for(checkpoint: Checkpoint, prefix: str) -> str | None:
    """A user's model can hold several of our twins, each with its own spec."""
    pickled = checkpoint.modules.get(prefix.removesuffix("."))
    if pickled and pickled.origin.startswith("impl_torch."):
        fields = {"format_version": FORMAT_VERSION, "spec": pickled.attributes.get("spec")}
        return json.dumps(fields, default=_state)
    stamped = [s for _, s in sections(checkpoint.config) if isinstance(s.get(STAMP_KEY), str)]
    name = checkpoint.layer_names.get(prefix.rstrip("/"))
    stamps = {section[STAMP_KEY] for section in stamped if name in (None, section.get("name"))}
    return checkpoint.stamp or (stamps.pop() if len(stamps) == 1 else None)


def _state(pickled: object) -> Any:
    return getattr(pickled, "state", None)
