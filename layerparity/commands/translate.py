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
from layerparity.translation.folder import FILES, require_apart, written_if_equal
from layerparity.views.text import printable


def translate(
    target: Target,
    out: Annotated[Path, Argument(help="The folder to write.")],
    force: Annotated[
        bool, Option("--force", help="Replace an earlier translation in OUT.")
    ] = False,
    verbose: Verbose = False,
) -> int:
    """Write the Keras port of a PyTorch model, with its weights and a test."""
    out = out.expanduser()
    require_apart(out, [Path(target.rpartition(":")[0])])

    # This process owns the draft, so that it goes however the worker ends.
    def write(draft: Path) -> Report:
        return with_target(target, partial(_write, target, out.absolute(), draft), verbose)

    report = written_if_equal(out.absolute(), force, write)
    files = f"{', '.join(FILES[:-1])} and {FILES[-1]}"
    print(f"Wrote {files} in {printable(out)}" if report.ok else "Nothing was written.")
    return EXIT_STATUS[report.verdict]


def _write(target: str, out: Path, draft: Path, value: Any) -> Report:
    from layerparity.translation.translating import write_checked  # It loads both frameworks.

    module, inputs, options = model_and_inputs(target, value)
    return write_checked(module, inputs, out, draft, **options)
