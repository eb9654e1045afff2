"""`layerparity translate`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from layerparity.commands.loading import model_and_inputs
from layerparity.commands.record import Target
from layerparity.commands.screen import Verbose
from layerparity.commands.targets import with_target
from layerparity.report import EXIT_STATUS, Report
from layerparity.translation.folder import (
    DATA,
    RECORDING,
    SOURCE,
    TEST,
    place_for_a_draft,
    require_apart,
    written_if_equal,
)
from layerparity.views.text import printable


def translate(
    target: Target,
    out: Annotated[Path, Argument(help="The folder to write.")],
    force: Annotated[
        bool, Option("--force", help="Replace an earlier translation in OUT.")
    ] = False,
    inference_only: Annotated[
        bool, Option("--inference-only", help="Check no training. The port then refuses to train.")
    ] = False,
    keep_draft: Annotated[
        bool, Option("--keep-draft", help="If the port is not equal, keep it in OUT.draft.")
    ] = False,
    verbose: Verbose = False,
) -> int:
    """Write the port of a PyTorch or Keras model in the other, with its weights and a test."""
    out = out.expanduser()
    require_apart(out, [Path(target.rpartition(":")[0])])

    folder = out.absolute()
    kept_at = place_for_a_draft(folder) if keep_draft else None
    given = {"training": False} if inference_only else {}

    data: list[str] = []

    # This process owns the draft, so that it goes however the worker ends.
    def write(draft: Path) -> Report:
        use = partial(_write, target, (folder, kept_at, draft), given)
        report = with_target(target, use, verbose)
        data.extend(name for name in DATA if (draft / name).exists())
        return report

    report = written_if_equal(folder, force, write, kept_at)
    if report.ok:
        print(f"Wrote {', '.join([SOURCE, *data, TEST])} and {RECORDING} in {printable(out)}")
    else:
        print(
            f"Only a draft was written, in {printable(kept_at)}"
            if kept_at
            else "Nothing was written."
        )
    return EXIT_STATUS[report.verdict]


def _write(
    target: str, folders: tuple[Path, Path | None, Path], given: dict[str, Any], value: Any
) -> Report:
    from layerparity.translation.translating import write_checked  # It loads both frameworks.

    module, inputs, options = model_and_inputs(target, value)
    return write_checked(module, inputs, *folders, **(options | given))
