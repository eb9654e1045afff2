"""`layerparity refresh`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from layerparity.commands.loading import model_and_inputs, of_the_cases
from layerparity.commands.options import Model, Samples, given_options
from layerparity.commands.screen import Verbose
from layerparity.commands.targets import with_models
from layerparity.report import EXIT_STATUS, Report
from layerparity.translation.folder import RECORDING, refreshed_if_equal, require_another_file
from layerparity.views import github
from layerparity.views.text import printable


def refresh(
    target: Model,
    out: Annotated[Path, Argument(help="The folder that translate wrote.")],
    back: Annotated[
        Path | None,
        Option(metavar="FILE", help="Take the port's weights, and write them as the original's."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite the file of --back.")] = False,
    samples: Samples = None,
    verbose: Verbose = False,
) -> int:
    """Put the original's new weights into its translation, or those of the translation back.

    It renews the recording too. It never touches model.py, and changes nothing unless the two are
    then equal.
    """
    out, given = out.expanduser(), given_options(samples=samples)

    # This process owns the drafts, so that they go however the worker ends.
    def write(draft: Path, draft_of_the_original: Path | None) -> Report:
        places = (out.absolute(), draft, draft_of_the_original)
        return with_models([target], partial(_write, target, places, given), verbose)

    destination = back.expanduser().absolute() if back else None
    require_another_file(destination, target)
    report = refreshed_if_equal(out.absolute(), destination, force, write)
    github.tell(report, f"layerparity refresh {target}")
    if not report.ok:
        print("Nothing was changed.")
    elif back:
        print(f"Wrote {printable(back)}, and renewed {RECORDING} in {printable(out)}")
    else:
        print(f"Renewed the weights and {RECORDING} in {printable(out)}")
    return EXIT_STATUS[report.verdict]


def _write(
    target: str, places: tuple[Path, Path, Path | None], given: dict[str, Any], value: Any
) -> Report:
    from layerparity.translation.refreshing import write_refreshed  # It loads both frameworks.

    model, inputs, options = model_and_inputs(target, value)
    return write_refreshed(model, inputs, *places, **of_the_cases(options | given))
