"""A TensorFlow 1 graph of convolutions and batch norms, with no settings but its sizes."""

from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import TF, Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming(
    "conv{i}_{i}_3x3", ("conv{i}_{i}_3x3/bn",), roles=TF, scope=r"conv(\d+)_\1_3x3/", home=""
)


def _read(found: Evidence) -> None:
    kernels = found.kernels()
    found.record_sizes(kernels, features=kernels[0][-2])


TOOLKIT = Toolkit("tf1-batchnorm", (_NAMING,), _read)
