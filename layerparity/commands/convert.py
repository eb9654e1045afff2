"""`layerparity convert`"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from layerparity.report import Report
from layerparity.twins.converting import format_for, verified
from layerparity.views.specs import settings
from layerparity.views.text import printable, table
from weight_transfer import read_front_end
from weight_transfer.files.locate import is_part_of
from weight_transfer.staging import require_writable, staged
from weight_transfer.toolkits.base.evidence import flags

Source = Annotated[str, Argument(help="A checkpoint file or folder, or a Hugging Face hub name.")]


_EACH = "One value, or one for each stage with commas between."


class _NotEqual(Exception):
    """Leaves `staged`, so that the draft is dropped."""


def convert(
    src: Source,
    dst: Annotated[
        Path, Argument(help="Ends in .keras, .weights.h5, .pt, .safetensors, .tflite or .pt2.")
    ],
    preset: Annotated[str | None, Option(help="Needed if the file leaves settings open.")] = None,
    features: Annotated[int | None, Option(help="The size of an input frame.")] = None,
    stride: Annotated[str | None, Option(help=f"Along time. {_EACH}")] = None,
    feature_stride: Annotated[str | None, Option(help="If it is not the same as --stride.")] = None,
    padding: Annotated[str | None, Option(help=f"causal, same or valid. {_EACH}")] = None,
    activation: Annotated[str | None, Option(help=f"Such as relu or swish. {_EACH}")] = None,
    slope: Annotated[str | None, Option(help="That of leaky_relu below zero.")] = None,
    factor: Annotated[int | None, Option(help="ESPnet's factor, for unusual kernels.")] = None,
    causal: Annotated[bool | None, Option(help="NeMo's padding, if it has no config.")] = None,
    prefix: Annotated[str | None, Option(help="Which of several front ends to take.")] = None,
    format: Annotated[str | None, Option(help="'savedmodel' writes DST as a folder.")] = None,
    force: Annotated[bool, Option("--force", help="Overwrite DST.")] = False,
    verify: Annotated[bool, Option(help="Run the written file in both frameworks.")] = True,
) -> int:
    """Write a checkpoint's front end (not the whole model) in another format."""
    dst = dst.expanduser()
    chosen = format_for(dst, format)
    require_writable(dst, force)
    options = {
        "features": features,
        "stride": _per_stage("--stride", stride, int),
        "feature_stride": _per_stage("--feature-stride", feature_stride, int),
        "padding": _per_stage("--padding", padding, str),
        "activation": _per_stage("--activation", activation, str),
        "slope": _per_stage("--slope", slope, float),
        "factor": factor,
        "causal": causal,
    }
    found = read_front_end(src, preset, prefix, **options)
    if dst.exists() and is_part_of(dst, src):
        raise ValueError(f"{dst} is the source, and would lose all but its front end; rename DST")
    print(f"Took {len(found.keys)} tensors from {printable(src)} ({found.form}):")
    print(table([(key, "->", n, found.weights[n].shape) for n, key in found.keys.items()], "  "))
    shown = f"Settings:\n{table(settings(found.spec), '  ')}"
    print(shown, *notes(found.assumed, found.before), sep="\n", flush=True)
    report: Report | None = None
    try:
        with staged(dst, force) as draft:
            chosen.write(found, draft)
            if verify and not (report := verified(found, chosen, draft)):
                raise _NotEqual
    except _NotEqual:
        print(f"{report}\nNothing was written.")
        return 1
    if report:
        print(f"Verified in PyTorch and TensorFlow. {report}")
        print(
            "That covers the written file and both twins, against our reference on these settings."
        )
        print("The original model was not run.")
    print(f"Wrote {printable(dst)}" + ("" if verify else ", without running it"))
    return 0


def notes(assumed: Mapping[str, Any], before: Sequence[str]) -> list[str]:
    """What a user must know that no comparison of ours can show."""
    lines = []
    if assumed:
        lines += ["Naming the preset assumes these. Give any that differ:", f"  {flags(assumed)}"]
    if before:
        lines.append("The model applies these before the front end. They are not converted:")
        lines += (f"  {printable(layer)}" for layer in before)
    return lines


def _per_stage(flag: str, text: str | None, parse: Callable[[str], Any]) -> Any:
    if text is None:
        return None
    try:
        values = tuple(parse(part.strip()) for part in text.split(","))
    except ValueError:
        raise ValueError(f"{flag} takes numbers, as in 2 or 2,1; got {text!r}") from None
    return values[0] if len(values) == 1 else values
