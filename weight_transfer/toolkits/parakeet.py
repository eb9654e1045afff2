"""Parakeet in transformers: NeMo's dw_striding, whose users choose the stride and activation."""

from weight_transfer.toolkits import nemo
from weight_transfer.toolkits.base.configs import activation, count, hugging_face
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit

_NAMING = Naming(
    "layers.{slot}", projections=("linear",), home=r"subsampling\.$", commonplace=True, chained=True
)
_ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "leaky_relu", "mish", "tanh", "sigmoid")},
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"),
        "gelu_tanh",
    ),
    **dict.fromkeys(("silu", "swish"), "swish"),
    "hardswish": "hard_swish",
    "linear": "none",
}


def _read(found: Evidence) -> None:
    config = hugging_face(found.checkpoint.config, "parakeet")
    nemo.read_stages(found, separable=True)
    function = activation(config.get("subsampler_hidden_act", "relu"), _ACTIVATIONS)
    found.usual = {"stride": 2, "activation": function}
    if config:
        found.record(
            "the config",
            features=count(config.get("num_mel_bins")),
            factor=count(config.get("subsampling_factor")),
            kernel=count(config.get("subsampling_conv_kernel_size")),
            stride=config.get("subsampling_conv_stride", 2),
            causal=bool(config.get("causal_downsampling")),
            # transformers 4.57 runs ReLU whatever this key says, so the user confirms any other.
            activation=function if function == "relu" else None,
        )


TOOLKIT = Toolkit("parakeet", (_NAMING,), _read)
