"""`layerparity translate`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import layerparity
from layerparity.commands.loading import model_and_inputs
from layerparity.commands.record import Target
from layerparity.commands.targets import with_target
from layerparity.report import EXIT_STATUS, Report
from layerparity.views.text import printable
from weight_transfer.staging import require_writable


def translate(
    target: Target,
    out: Annotated[Path, Argument(help="The folder to write.")],
    force: Annotated[bool, Option("--force", help="Replace OUT.")] = False,
) -> int:
    """Write the Keras port of a PyTorch model, with its weights and a test."""
    out = out.expanduser()
    require_writable(out.absolute(), force, is_folder=True)
    if Path(target.rpartition(":")[0]).resolve().is_relative_to(out.resolve()):
        raise ValueError(f"{out} holds the current folder or the model's source; choose another")
    report = with_target(target, partial(_translate, target, out.absolute(), force))
    files = "model.py, model.weights.h5, test_parity.py and golden.safetensors"
    print(f"Wrote {files} in {printable(out)}" if report.ok else "Nothing was written.")
    return EXIT_STATUS[report.verdict]


def _translate(target: str, out: Path, force: bool, value: Any) -> Report:
    module, inputs, options = model_and_inputs(target, value)
    return layerparity.translate(module, *inputs, to=out, force=force, **options)
