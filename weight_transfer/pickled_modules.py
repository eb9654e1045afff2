"""A pickled module records its layers' settings, which can show a variant that weights do not."""

from conformer_spec import Spec
from weight_transfer.configs import unsupported
from weight_transfer.files.checkpoint import Checkpoint

_ACTIVATIONS = {"leaky_relu": "leakyrelu", "swish": "silu"}


def require_same_settings(
    checkpoint: Checkpoint, prefix: str, spec: Spec, keys: dict[str, str]
) -> None:
    for index, stage in enumerate(spec.stages):
        path = keys[f"stages.{index}.conv.kernel"].removesuffix(".weight")
        attributes = checkpoint.modules[path].attributes if path in checkpoint.modules else {}
        # Any padding but even zeros is added before the convolution.
        even = stage.pad_mode == "zeros" and stage.padding[0] == stage.padding[1]
        wanted = {"stride": stage.stride, "dilation": 1, "padding": stage.padding[0] if even else 0}
        for name, value in {**wanted, "padding_mode": "zeros"}.items():
            found = attributes.get(name, value)
            if found not in (value, (value,), (value, value)):
                raise unsupported(f"{path} with {name}={found}", f"{spec.name}'s {value}")
    ours = {_ACTIVATIONS.get(stage.activation, stage.activation) for stage in spec.stages}
    containers = {key.rsplit(".", 2)[0] for key in keys.values()} - {prefix.rstrip(".")}
    for path, module in checkpoint.modules.items():
        package, _, name = module.origin.rpartition(".")
        is_between_stages = path.rpartition(".")[0] in containers
        if is_between_stages and package.endswith(".activation") and name.lower() not in ours:
            raise unsupported(f"{path}, a {name},", f"plain {spec.name}")
