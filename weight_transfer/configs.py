"""What a toolkit's own config says about its front end, and which variants that rules out."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from conformer_spec.stamp import STAMP_KEY
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint

Options = dict[str, Any]
_LONGEST_PATH = 200


def stated_options(checkpoint: Checkpoint, preset: str, prefix: str) -> Options:
    """The preset's options that the file states beside its weights."""
    stated = _READERS[preset](checkpoint, prefix) if preset in _READERS else {}
    return {name: value for name, value in stated.items() if value is not None}


def stamp_for(checkpoint: Checkpoint, prefix: str) -> str | None:
    """A Keras model can hold several of our twins, each with its stamp in its own config."""
    stamped = [s for _, s in sections(checkpoint.config) if isinstance(s.get(STAMP_KEY), str)]
    name = checkpoint.layer_names.get(prefix.rstrip("/"))
    stamps = {section[STAMP_KEY] for section in stamped if name in (None, section.get("name"))}
    return checkpoint.stamp or (stamps.pop() if len(stamps) == 1 else None)


def unsupported(what: str, implemented: object) -> CheckpointError:
    return CheckpointError(f"{what} is a variant that is not implemented; only {implemented} is")


def sections(config: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every mapping in a config, outermost first, with the dotted path of keys that leads to it."""
    waiting, seen = deque([("", config)]), set()
    while waiting:
        key, value = waiting.popleft()
        if isinstance(value, dict | list) and id(value) not in seen:  # YAML can alias.
            seen.add(id(value))
            if isinstance(value, dict):
                yield key, value
            waiting += (
                ((f"{key}{inner}."[-_LONGEST_PATH:], v) for inner, v in value.items())
                if isinstance(value, dict)
                else ((key, v) for v in value)
            )


def _require(section: dict[str, Any], key: str, *allowed: object) -> None:
    if section.get(key, allowed[0]) not in allowed:
        value = section[key] if isinstance(section[key], str | int | None) else "this value"
        value = repr(value) if str(value) in map(str, allowed) else value  # Such as "2" for 2.
        raise unsupported(f"the config's {key}: {value}", " or ".join(map(str, allowed)))


def _count(value: object) -> int | None:
    """None for a reference such as ${preprocessor.features}, so that the user is asked."""
    return value if isinstance(value, int) else None


def _nemo(checkpoint: Checkpoint, prefix: str) -> Options:
    encoders = {
        path: section
        for path, section in sections(checkpoint.config)
        if "subsampling" in section or str(section.get("_target_")).endswith("formerEncoder")
    }
    own = encoders.get(prefix.removesuffix("pre_encode."))
    stated = [_nemo_encoder(section) for section in ([own] if own else encoders.values())]
    if any(options != stated[0] for options in stated):
        raise CheckpointError(
            f"the config has encoders that differ, and none at {prefix}; unpack the archive, and "
            "pass the weights alone with --features and --causal or --no-causal"
        )
    return stated[0] if stated else {}


def _nemo_encoder(encoder: dict[str, Any]) -> Options:
    _require(encoder, "subsampling", "striding", "dw_striding")
    causal = encoder.get("causal_downsampling", False)
    return {
        "features": _count(encoder.get("feat_in")),
        "factor": _count(encoder.get("subsampling_factor")),
        "subsampling": encoder.get("subsampling"),
        "causal": bool(causal) if isinstance(causal, int) else None,
    }


def _hugging_face(checkpoint: Checkpoint, model_type: str) -> dict[str, Any]:
    """Other models reuse these tensor names for other arithmetic, such as causal padding."""
    typed = [s for _, s in sections(checkpoint.config) if isinstance(s.get("model_type"), str)]
    ours = [section for section in typed if section["model_type"].startswith(model_type)]
    if typed and not ours:
        raise unsupported(f"the config's model_type: {typed[0]['model_type']}", model_type)
    return {key: value for section in ours for key, value in section.items()}


def _parakeet(checkpoint: Checkpoint, prefix: str) -> Options:
    config = _hugging_face(checkpoint, "parakeet")
    _require(config, "subsampler_hidden_act", "relu")
    _require(config, "subsampling_conv_stride", 2)
    _require(config, "causal_downsampling", False)
    return {
        "features": config.get("num_mel_bins"),
        "factor": config.get("subsampling_factor"),
        "kernel": config.get("subsampling_conv_kernel_size"),
    }


def _whisper(checkpoint: Checkpoint, prefix: str) -> Options:
    # Its activation_function is the transformer's. The convolutions always use GELU.
    return {"features": _hugging_face(checkpoint, "whisper").get("num_mel_bins")}


def _speech2text(checkpoint: Checkpoint, prefix: str) -> Options:
    kernels = _hugging_face(checkpoint, "speech_to_text").get("conv_kernel_sizes")
    return {"kernel": tuple(kernels) if isinstance(kernels, list) else None}


def _thanhtvt(checkpoint: Checkpoint, prefix: str) -> Options:
    strides = {
        _count(section["config"].get("strides"))
        for _, section in sections(checkpoint.config)
        if str(section.get("class_name")).endswith("ConvSubsampling") and "config" in section
    }
    return {"stride": strides.pop() if len(strides) == 1 else None}


def _tensorflowasr(checkpoint: Checkpoint, prefix: str) -> Options:
    for path, name in checkpoint.layer_names.items():
        if not path.startswith(f"{prefix}convs/"):
            continue
        if "pooling" in path:
            raise unsupported(f"a front end with {path}", "plain tensorflowasr")
        # Upstream names each activation layer after its function.
        if path.endswith("/activation"):
            function = name.rpartition("_")[0]
            if function not in ("swish", "silu"):
                raise unsupported(f"the activation {function or name}", "swish")
    implemented = {
        "strides": (2, [2, 2]),
        "paddings": ("causal",),
        "activations": ("swish", "silu"),
    }
    for _, section in sections(checkpoint.config):
        for key, allowed in implemented.items() if "paddings" in section else ():
            for value in section.get(key, ()):
                value = value.get("config", {}).get("value") if isinstance(value, dict) else value
                if value not in allowed:
                    raise unsupported(f"the config's {key}: {value}", allowed[0])
    return {}


_READERS: dict[str, Callable[[Checkpoint, str], Options]] = {
    "nemo": _nemo,
    "parakeet": _parakeet,
    "whisper": _whisper,
    "speech2text": _speech2text,
    "thanhtvt": _thanhtvt,
    "tensorflowasr": _tensorflowasr,
}
