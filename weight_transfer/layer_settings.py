"""Settings in pickled modules and Keras configs, which can show a variant that weights do not."""

from conformer_spec import Spec, Stage
from weight_transfer.configs import sections, unsupported
from weight_transfer.files.checkpoint import Checkpoint

_ACTIVATIONS = {"leaky_relu": "leakyrelu", "swish": "silu"}
_NO_EFFECT = ("Dropout", "Identity")


def require_same_settings(
    checkpoint: Checkpoint, prefix: str, spec: Spec, keys: dict[str, str]
) -> None:
    kernels = [keys[f"stages.{index}.conv.kernel"] for index in range(len(spec.stages))]
    for kernel, stage in zip(kernels, spec.stages, strict=True):
        _require_torch_conv(checkpoint, kernel.removesuffix(".weight"), stage, spec.name)
        if spec.name == "thanhtvt" and kernel.endswith("/kernel"):
            _require_keras_conv(checkpoint, kernel.split("/")[-2], stage)
    for container in {key.rsplit(".", 2)[0] for key in keys.values()} - {prefix.rstrip(".")}:
        _require_torch_neighbours(checkpoint, container, spec, keys, kernels)


def _require_torch_conv(checkpoint: Checkpoint, path: str, stage: Stage, preset: str) -> None:
    attributes = checkpoint.modules[path].attributes if path in checkpoint.modules else {}
    # Any padding but even zeros is added before the convolution.
    even = stage.pad_mode == "zeros" and stage.padding[0] == stage.padding[1]
    wanted = {"stride": stage.stride, "dilation": 1, "padding": stage.padding[0] if even else 0}
    for name, value in {**wanted, "padding_mode": "zeros"}.items():
        found = attributes.get(name, value)
        if found not in (value, (value,), (value, value)):
            raise unsupported(f"{path} with {name}={found}", f"{preset}'s {value}")


def _require_torch_neighbours(
    checkpoint: Checkpoint, container: str, spec: Spec, keys: dict[str, str], kernels: list[str]
) -> None:
    """Beside the convolutions, torch's own layers must be the stages' activations, and no more."""
    weighted = {key.rpartition(".")[0] for key in keys.values()}
    found = {
        path: name
        for path, module in checkpoint.modules.items()
        if path.rpartition(".")[0] == container and path not in weighted
        if module.origin.startswith("torch.nn.")
        if not (name := module.origin.rpartition(".")[2]).startswith(_NO_EFFECT)
    }
    wanted = [
        _ACTIVATIONS.get(stage.activation, stage.activation)
        for kernel, stage in zip(kernels, spec.stages, strict=True)
        if kernel.startswith(f"{container}.") and stage.activation != "none"
    ]
    for path, name in found.items():
        if name.lower() not in wanted:
            raise unsupported(f"{path}, a {name},", f"plain {spec.name}")
    if 0 < len(found) < len(wanted):
        raise unsupported(f"{container} with an activation left out", f"plain {spec.name}")


def _require_keras_conv(checkpoint: Checkpoint, layer: str, stage: Stage) -> None:
    every = [section for _, section in sections(checkpoint.config)]
    words = (word.lower() for s in every for word in s.values() if isinstance(word, str))
    may_follow = any(stage.activation in word for word in words)
    wanted: dict[str, list[object]] = {
        "strides": [[stage.stride] * 2],
        "dilation_rate": [[1, 1]],
        "padding": [stage.padding],
        "activation": [stage.activation, "linear"] if may_follow else [stage.activation],
    }
    configs = [section for section in every if section.get("name") == layer]
    for name, allowed in wanted.items():
        found = [config[name] for config in configs if name in config]
        # Nested models may reuse a name, so one that fits is enough.
        if found and not any(value in allowed for value in found):
            raise unsupported(f"{layer} with {name}={found[0]}", allowed[0])
