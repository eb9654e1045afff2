"""`layerparity convert`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from layerparity.converting import format_for, verified
from layerparity.report import Report
from layerparity.views.specs import settings
from layerparity.views.text import printable, table
from weight_transfer import read_front_end
from weight_transfer.files.locate import is_part_of
from weight_transfer.staging import require_writable, staged

Source = Annotated[str, Argument(help="A checkpoint file or folder, or a Hugging Face hub name.")]


class _NotEqual(Exception):
    """Leaves `staged`, so that the draft is dropped."""


def convert(
    src: Source,
    dst: Annotated[
        Path, Argument(help="Ends in .keras, .weights.h5, .pt, .safetensors, .tflite or .pt2.")
    ],
    preset: Annotated[str | None, Option(help="Needed if the file does not identify it.")] = None,
    features: Annotated[int | None, Option(help="The size of an input frame.")] = None,
    stride: Annotated[int | None, Option(help="thanhtvt's stride, as it was trained.")] = None,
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
    options = {"features": features, "stride": stride, "factor": factor, "causal": causal}
    found = read_front_end(src, preset, prefix, **options)
    if dst.exists() and is_part_of(dst, src):
        raise ValueError(f"{dst} is the source, and would lose all but its front end; rename DST")
    print(f"Took {len(found.keys)} tensors from {printable(src)} ({found.form}):")
    print(table([(key, "->", n, found.weights[n].shape) for n, key in found.keys.items()], "  "))
    print(f"Settings:\n{table(settings(found.spec), '  ')}", flush=True)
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
    print(f"Wrote {printable(dst)}" + ("" if verify else ", without running it"))
    return 0
