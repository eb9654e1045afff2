"""Weight files that need no twin to write."""

import io
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from conformer_spec import Spec
from conformer_spec.stamp import STAMP_KEY, stamp
from parity_core.arrays import Array
from weight_transfer.toolkits import upstream_keys


def write_safetensors(spec: Spec, weights: Mapping[str, Array], path: Path) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides.
    contiguous = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    path.write_bytes(save(contiguous, metadata={STAMP_KEY: stamp(spec)}))


def write_state_dict(
    spec: Spec, weights: Mapping[str, Array], path: Path, projection_key: str = ""
) -> None:
    import torch

    naming, keys = upstream_keys(spec, projection_key)
    axes = naming.stored_axes(spec)
    state = OrderedDict(
        (keys[n], torch.from_numpy(a.transpose(axes[n]).copy())) for n, a in weights.items()
    )
    # Where torch keeps each module's version. A strict load lets it pass, unlike an extra key.
    state._metadata = {STAMP_KEY: {STAMP_KEY: stamp(spec)}}  # type: ignore[attr-defined]
    torch.save(state, written := io.BytesIO())  # torch hides why a write to disk failed.
    path.write_bytes(written.getbuffer())
