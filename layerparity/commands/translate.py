"""`layerparity translate`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from layerparity.commands.loading import model_and_inputs, with_changes
from layerparity.commands.options import Inputs, Model, Samples, given_options
from layerparity.commands.screen import Verbose
from layerparity.commands.targets import is_target, with_models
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
from layerparity.views import github
from layerparity.views.text import printable


def translate(
    target: Model,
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
    changes: Inputs = None,
    samples: Samples = None,
    verbose: Verbose = False,
) -> int:
    """Write the port of a PyTorch or Keras model in the other, with its weights and a test."""
    out = out.expanduser()
    require_apart(out, [Path(target.rpartition(":")[0] if is_target(target) else target)])

    folder = out.absolute()
    kept_at = place_for_a_draft(folder) if keep_draft else None
    given = given_options(samples=samples) | ({"training": False} if inference_only else {})

    data: list[str] = []

    # This process owns the draft, so that it goes however the worker ends.
    def write(draft: Path) -> Report:
        use = partial(_write, target, (folder, kept_at, draft), given, changes or [])
        report = with_models([target], use, verbose)
        data.extend(name for name in DATA if (draft / name).exists())
        return report

    report = written_if_equal(folder, force, write, kept_at)
    github.tell(report, f"layerparity translate {target}")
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
    target: str,
    folders: tuple[Path, Path | None, Path],
    given: dict[str, Any],
    changes: list[str],
    value: Any,
) -> Report:
    from layerparity.translation.translating import write_checked  # It loads both frameworks.

    module, inputs, options = model_and_inputs(target, value)
    return write_checked(module, with_changes(inputs, changes), *folders, **(options | given))
