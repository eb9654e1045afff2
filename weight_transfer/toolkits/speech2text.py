"""Speech2Text in transformers. Its class fixes every setting but the sizes."""

from weight_transfer.toolkits.base.configs import hugging_face
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming("conv_layers.{i}", home=r"encoder\.conv\.$", commonplace=True)


def _read(found: Evidence) -> None:
    sizes = hugging_face(found.checkpoint.config, "speech_to_text").get("conv_kernel_sizes")
    kernels = found.kernels(rank=3)
    passed_on = tuple(kernel[-1] // 2 for kernel in kernels)  # GLU halves them.
    found.record_sizes(kernels, features=kernels[0][-2], channels=passed_on)
    found.record("the config", kernel=tuple(sizes) if isinstance(sizes, list) else None)


TOOLKIT = Toolkit("speech2text", (_NAMING,), _read)
