"""A preset's options, as far as the shapes of its weights fix them."""

from conformer_spec import preset as make_preset
from conformer_spec.presets import ESPNET_FACTORS, option_names
from weight_transfer.candidates import Candidate
from weight_transfer.configs import Options, unsupported
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint


def options_from_weights(checkpoint: Checkpoint, candidate: Candidate, preset: str) -> Options:
    naming, prefix = candidate.naming, candidate.prefix
    default = make_preset(preset)
    shapes = {
        key.removeprefix(prefix): checkpoint.tensors[key].shape
        for key in naming.keys_under(prefix, checkpoint.tensors)
    }

    def neutral(key: str) -> tuple[int, ...]:
        axes = naming.kernel_axes(len(shapes[key]))
        return tuple(shapes[key][axes.index(axis)] for axis in range(len(axes)))

    rank = 3 if default.layout == "sequence" else 4
    numbered = [
        (int(match[1] or 0), key)
        for key in shapes
        if (match := naming.kernel_pattern.fullmatch(key))
    ]
    keys = [key for _, key in sorted(numbered)]
    for key in keys:
        if len(shapes[key]) != rank:
            raise unsupported(f"a front end with {prefix}{key} {shapes[key]}", f"plain {preset}")
    if preset == "whisper" and len(keys) > 2:
        raise unsupported(f"a front end with {prefix}{keys[2]}", "Whisper's two stages")
    if preset in ("whisper", "thanhtvt") and len(keys) < 2:
        second = prefix + naming.key(naming.conv, "kernel", 1)
        raise CheckpointError(f"{second} is missing, which {preset} needs; pass a whole checkpoint")
    kernels = [neutral(key) for key in keys]
    options: Options = {}

    if preset in ("nemo", "parakeet"):
        separable = preset == "parakeet" or any(kernel[0] == 1 for kernel in kernels[2::2])
        if separable:  # Each later stage is a depthwise and a pointwise convolution.
            pairs = zip(kernels[1::2], kernels[2::2], strict=False)
            kernels[1:] = [(*depthwise[:-1], pointwise[-1]) for depthwise, pointwise in pairs]
        if len(kernels) > 1:  # With one stage, the two kinds are the same.
            options["subsampling"] = "dw_striding" if separable else "striding"
        options["factor"] = 2 ** len(kernels)
    options["kernel"] = tuple(kernel[0] for kernel in kernels)
    passed_on = 2 if default.stages[0].activation == "glu" else 1
    options["channels"] = tuple(kernel[-1] // passed_on for kernel in kernels)
    if preset in ("espnet", "wenet"):
        factors = {sizes: factor for factor, (sizes, _) in ESPNET_FACTORS.items()}
        options["factor"] = factors.get(options["kernel"])

    layout = default.layout
    if preset == "thanhtvt":
        options["layout"] = layout = "image" if kernels[0][-2] == 1 else "row"
    if layout != "image":
        options["features"] = kernels[0][-2]
    if preset == "tensorflowasr":
        has_statistics = any(naming.key(norm, "variance") in shapes for norm in naming.norms)
        options["norm"] = "batch" if has_statistics else "layer"
    for key in (naming.key(template, "kernel") for template in naming.projections):
        if key in shapes:
            options["projection"] = neutral(key)[-1]
    return {k: v for k, v in options.items() if k in option_names(preset) and v is not None}


def options_to_ask(preset: str, known: Options) -> list[str]:
    """Settings that would be a guess. thanhtvt's default stride is not ours, and is not stored."""
    needed = {"thanhtvt": ["stride"], "espnet": ["factor"], "wenet": ["factor"]}.get(preset, [])
    return [name for name in ("features", *needed) if name not in known]
