"""Whisper in transformers. Its class fixes every setting but the sizes."""

from weight_transfer.toolkits.base.configs import count, hugging_face
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming("conv{n}", scope=r"conv\d+\.", home=r"encoder\.$", commonplace=True)


def _read(found: Evidence) -> None:
    # Its activation_function is the transformer's. The convolutions always use GELU.
    config = hugging_face(found.checkpoint.config, "whisper")
    kernels = found.kernels(rank=3, count=2)
    found.record_sizes(kernels, features=kernels[0][-2])
    found.record("the config", features=count(config.get("num_mel_bins")))


TOOLKIT = Toolkit("whisper", (_NAMING,), _read)
