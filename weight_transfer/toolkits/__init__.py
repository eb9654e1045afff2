"""One file for each toolkit: its keys, its config, what its users can vary, and its refusals."""

from collections.abc import Iterable

from conformer_spec import Spec
from weight_transfer.toolkits import (
    espnet,
    nemo,
    parakeet,
    sooftware,
    speech2text,
    speechbrain,
    tensorflowasr,
    tf1_batchnorm,
    thanhtvt,
    wenet,
    whisper,
)
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit
from weight_transfer.toolkits.base.twins import TORCH_TWIN, TWIN_NAMINGS

TOOLKITS: tuple[Toolkit, ...] = (
    sooftware.TOOLKIT,
    thanhtvt.TOOLKIT,
    tf1_batchnorm.TOOLKIT,
    espnet.TOOLKIT,
    wenet.TOOLKIT,
    nemo.TOOLKIT,
    parakeet.TOOLKIT,
    whisper.TOOLKIT,
    speech2text.TOOLKIT,
    speechbrain.TOOLKIT,
    tensorflowasr.TOOLKIT,
)
# Each naming, with the toolkits whose front ends it can hold.
NAMINGS: dict[Naming, tuple[Toolkit, ...]] = {
    naming: tuple(toolkit for toolkit in TOOLKITS if naming in toolkit.namings)
    for each in TOOLKITS
    for naming in each.namings
} | dict.fromkeys(TWIN_NAMINGS, TOOLKITS)


def needed_keys(keys: Iterable[str]) -> list[str]:
    """Those of any front end, and of the layers beside it that show its settings."""
    keys = list(keys)
    found = [(naming, prefix) for naming in NAMINGS for prefix in naming.prefixes(keys)]
    at_home = [(naming, prefix) for naming, prefix in found if naming.is_home(prefix)]
    return [
        key
        for naming, prefix in at_home or found
        for key in (*naming.keys_under(prefix, keys), *naming.keys_beside(prefix, keys))
    ]


def upstream_keys(spec: Spec, projection_key: str = "") -> tuple[Naming, dict[str, str]]:
    """The keys that upstream's PyTorch class loads; our twin's, where there is no such class.

    The projection's name varies by class and release, so it keeps the one in `projection_key`.
    """
    toolkit = next((t for t in TOOLKITS if t.name == spec.name and t.namings[0].is_torch), None)
    if toolkit is None:
        return TORCH_TWIN, TORCH_TWIN.keys_for(spec)
    naming = toolkit.namings[0]
    kept = (name for name in naming.projections if f".{projection_key}".endswith(f".{name}.weight"))
    name = next(kept, toolkit.projection_name(spec))
    present = [naming.key(name, role) for role in ("kernel", "bias")] if name else []
    return naming, naming.keys_for(spec, present)
