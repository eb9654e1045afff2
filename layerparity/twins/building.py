"""Building a twin in either framework, from neutral weights or from a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from conformer_spec import Spec
from conformer_spec.spec import require_choice
from parity_core.arrays import Array
from weight_transfer import read_front_end, set_weights

Framework = Literal["torch", "tf"]
FRAMEWORKS: tuple[Framework, ...] = ("torch", "tf")


def new_twin(spec: Spec, framework: Framework, dtype: str = "float32") -> Any:
    if framework == "tf":
        import impl_tf

        return impl_tf.ConvSubsampling(spec, dtype=dtype)
    import torch

    import impl_torch

    return impl_torch.ConvSubsampling(spec).to(getattr(torch, dtype)).eval()


def twin_with(spec: Spec, weights: Mapping[str, Array], framework: Framework) -> Any:
    twin = new_twin(spec, framework, np.result_type(*weights.values()).name)
    set_weights(twin, weights)
    return twin


def load(
    source: str | Path,
    framework: Framework,
    preset: str | None = None,
    *,
    prefix: str | None = None,
    **options: Any,
) -> Any:
    """The front end of a checkpoint, as a torch module in eval mode or as a Keras layer.

    `options` are the preset's own, such as `features` and `stride`, where the file lacks them.
    Naming `preset` assumes its defaults for the settings that neither the file nor you state.
    `prefix` chooses among several front ends in one file.
    """
    require_choice("framework", framework, FRAMEWORKS)
    found = read_front_end(source, preset, prefix, **options)
    return twin_with(found.spec, found.weights, framework)
