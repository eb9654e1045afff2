"""A spec in words."""

from itertools import count, groupby

from conformer_spec import Spec, Stage


def stages_in_words(spec: Spec, with_sizes: bool = True) -> str:
    kind = "1-D" if spec.layout == "sequence" else "2-D"
    runs = groupby(_stage_in_words(stage, with_sizes) for stage in spec.stages)
    parts = [
        f"{n} x [{words}]" if (n := len(list(run))) > 1 else f"[{words}]" for words, run in runs
    ]
    linear = f", linear {spec.projection}" if with_sizes else ", linear"
    return f"{kind} {', '.join(parts)}{linear if spec.projection else ''}"


def length_rule(spec: Spec) -> str:
    """Floor divisions compose into one, so the first step up fixes the whole rule."""
    frames = spec.output_length(spec.min_length) + 1
    step = next(time for time in count(spec.min_length) if spec.output_length(time) == frames)
    offset = frames * spec.factor - step
    if spec.factor > 1 and offset == spec.factor - 1:
        return f"ceil(T / {spec.factor})"
    shifted = f"(T {'+' if offset > 0 else '-'} {abs(offset)})" if offset else "T"
    return f"{shifted} // {spec.factor}" if spec.factor > 1 else shifted


def settings(spec: Spec) -> list[tuple[str, str]]:
    return [
        ("preset", spec.name),
        ("features", f"{spec.features}, in the {spec.layout} layout"),
        ("stages", stages_in_words(spec)),
        ("output", f"{length_rule(spec)} frames of {spec.width}, for T >= {spec.min_length}"),
    ]


def _stage_in_words(stage: Stage, with_sizes: bool) -> str:
    across = stage.along_features
    words = [
        f"{stage.channels} channels" if with_sizes else "",
        "depthwise" if stage.depthwise else "",
        f"k{stage.kernel} stride {stage.stride}",
        "reflect" if stage.pad_mode == "reflect" else "",
        "" if stage.padding == (0, 0) else _padding_in_words(stage),
        f"(features: stride {across.stride} {_padding_in_words(across)})"
        if across != stage
        else "",
        ("batch-norm" if stage.norm.kind == "batch" else "layer-norm") if stage.norm else "",
        "" if stage.activation == "none" else stage.activation,
        f"{stage.slope:g}" if stage.activation == "leaky_relu" else "",
    ]
    return " ".join(filter(None, words))


def _padding_in_words(stage: Stage) -> str:
    return "same" if stage.padding == "same" else "pad {},{}".format(*stage.padding)
