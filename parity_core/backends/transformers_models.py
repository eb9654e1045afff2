"""What a model of the transformers library takes, by its config and its parameters' names."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from parity_core.specs import ANY_SIZE, Declared

# A model that has one of these parameters needs it.
_MAIN = ("input_ids", "pixel_values", "input_values", "input_features")
# Where a model of several parts keeps the config of each.
_TEXT, _IMAGE = ("text_config", "encoder"), ("vision_config", "backbone_config", "encoder")
_AUDIO, _DECODER = ("audio_config", "encoder_config", "encoder"), ("decoder", "text_config")
# Each speech model has its own name for the number of features in a frame.
_FEATURES = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")


def is_one(model: Any) -> bool:
    """Of any release, and without importing one."""
    kinds = (kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers."))
    return "transformers" in sys.modules and any("PreTrainedModel" in x.__name__ for x in kinds)


def declared_inputs(config: Any, parameters: Sequence[str]) -> list[Declared]:
    """Empty if the config does not tell all that the model needs."""
    needed = [name for name in _MAIN if name in parameters]
    if getattr(config, "is_encoder_decoder", False) and "decoder_input_ids" in parameters:
        needed.append("decoder_input_ids")
    found = [_DESCRIBERS[name](config) for name in needed]
    declared = [each for each in found if each]
    if not declared or len(declared) < len(found):
        return []
    if declared[0].name == "input_ids":
        declared[1:1] = _beside_the_ids(declared[0], config, parameters)
    return [replace(each, is_keyword=True) for each in declared]


def _beside_the_ids(ids: Declared, config: Any, parameters: Sequence[str]) -> list[Declared]:
    optional = []
    if "attention_mask" in parameters:
        optional.append(replace(ids, name="attention_mask", vocabulary=None, is_mask=True))
    if "token_type_ids" in parameters and (types := _setting(config, _TEXT, "type_vocab_size")):
        optional.append(replace(ids, name="token_type_ids", vocabulary=types))
    return [replace(each, is_optional=True) for each in optional]


def _setting(config: Any, parts: Sequence[str], *names: str) -> Any:
    """The first of these names that the config or one of its parts has."""
    configs = [*(getattr(config, part, None) for part in parts), config]
    values = (getattr(each, name, None) for each in configs for name in names)
    return next((value for value in values if value), None)


def _tokens(name: str, axis: str, config: Any, parts: Sequence[str]) -> Declared | None:
    if not (vocabulary := _setting(config, parts, "vocab_size")):
        return None
    longest = _setting(config, parts, "max_target_positions", "max_position_embeddings") or 0
    sizes = ANY_SIZE, (1, longest) if longest > 0 else ANY_SIZE
    spec = Declared.declared(name, "int64", ["batch", axis])
    return replace(spec, sizes=sizes, vocabulary=vocabulary)


def _pixels(config: Any) -> Declared | None:
    if not (channels := _setting(config, _IMAGE, "num_channels")):
        return None
    size = _setting(config, _IMAGE, "image_size")
    if isinstance(size, list | tuple):
        return Declared.declared("pixel_values", "float32", ["batch", channels, *size])
    shape = ["batch", channels, "height", "width"]
    return replace(Declared.declared("pixel_values", "float32", shape), usual_size=size)


def _samples(config: Any) -> Declared:
    """The audio spectrogram transformer has frames under this name, and all others a waveform."""
    bins = _setting(config, _AUDIO, "num_mel_bins")
    shape = ["batch", config.max_length, bins] if bins else ["batch", "samples"]
    return Declared.declared("input_values", "float32", shape)


def _frames(config: Any) -> Declared | None:
    if not (features := _setting(config, _AUDIO, *_FEATURES)):
        return None
    if config.model_type != "whisper":
        return Declared.declared("input_features", "float32", ["batch", "frames", features])
    # Whisper takes just as many frames as it has positions for.
    shape = ["batch", features, 2 * config.max_source_positions]
    spec = Declared.declared("input_features", "float32", shape)
    return replace(spec, axes=("batch", "features", "frames"))


_DESCRIBERS: dict[str, Callable[[Any], Declared | None]] = {
    "input_ids": lambda config: _tokens("input_ids", "time", config, _TEXT),
    "decoder_input_ids": lambda config: _tokens("decoder_input_ids", "target", config, _DECODER),
    "pixel_values": _pixels,
    "input_values": _samples,
    "input_features": _frames,
}
