"""sooftware/conformer. Its class fixes every setting but the sizes."""

from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming(
    "sequential.{slot}",
    home=r"conv_subsample\.$",
    beside=r"input_projection\.(0\.)?(linear\.)?weight$",
    chained=True,
)


def _read(found: Evidence) -> None:
    found.record_sizes(found.kernels())
    for key in _NAMING.keys_beside(found.prefix, found.checkpoint.tensors):
        if len(shape := found.checkpoint.tensors[key].shape) == 2:
            found.next_layer = key, shape[1]


TOOLKIT = Toolkit("sooftware", (_NAMING,), _read)
