"""`layerparity check`"""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import layerparity
from layerparity.commands.options import Inputs, Samples, given_options
from layerparity.commands.pairs import check_pairs, pairs_among
from layerparity.commands.report_files import require_report_paths, write_reports
from layerparity.commands.screen import Verbose, frameworks_silenced
from layerparity.report import EXIT_STATUS, Report, Summary
from layerparity.twins.runtimes import RUNTIME_NAMES
from layerparity.views import github
from layerparity.views.progress import shown_progress

# Each worker holds both frameworks, which is about 1 GB.
MOST_WORKERS = 4


def check(
    subjects: Annotated[
        list[str] | None,
        Argument(
            metavar="[REFERENCE PORT | FILE.py:NAME... | MODULE:NAME... | PRESET...]",
            help="By default, every preset.",
        ),
    ] = None,
    changes: Inputs = None,
    samples: Samples = None,
    gradients: Annotated[bool, Option("--gradients", help="Compare gradients too.")] = False,
    training: Annotated[bool, Option("--training", help="Run both in training mode.")] = False,
    seconds: Annotated[
        float | None, Option(min=0, help="Try more sizes and cases until this time is up.")
    ] = None,
    more_cases: Annotated[
        int | None, Option(min=0, help="Repeats a run with --seconds, as its report says.")
    ] = None,
    examples: Annotated[int | None, Option(min=1, help="Random cases to try.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Repeats a run.")] = None,
    signature: Annotated[
        str | None, Option(help="The one to check, of a SavedModel or a LiteRT file.")
    ] = None,
    runtime: Annotated[
        list[str] | None, Option(help=f"For presets: all, or any of {', '.join(RUNTIME_NAMES)}.")
    ] = None,
    json_path: Annotated[Path | None, Option("--json", help="Write the report as JSON.")] = None,
    html_path: Annotated[Path | None, Option("--html", help="Write it as a web page.")] = None,
    verbose: Verbose = False,
) -> int:
    """Check two models against each other, your own pairs, or the built-in twins.

    REFERENCE and PORT are each a model's file, a hub name or a translation's folder. One of them
    may be FILE.py:NAME, for a model that Python builds.

    For a pair, NAME is a tuple (reference, port, *inputs), or a function that returns one. A dict
    at its end holds options for layerparity.check.
    """
    require_report_paths(json_path, html_path)
    for_all = given_options(examples=examples, seed=seed)
    for_pairs = given_options(
        input=changes,
        samples=samples,
        gradients=gradients,
        training=training,
        seconds=seconds,
        more_cases=more_cases,
        signature=signature,
    )
    result: Report | Summary
    if pairs := pairs_among(subjects or []):
        if runtime:
            raise ValueError("pairs of your own take no presets and no --runtime; leave it out")
        result = check_pairs(pairs, for_all | for_pairs, verbose)
    elif for_pairs:
        flag = next(iter(for_pairs)).replace("_", "-")
        raise ValueError(f"--{flag} is for models of your own; the presets take --examples")
    else:
        names = [name.strip() for listed in runtime or () for name in listed.split(",")]
        runtimes = {"runtimes": RUNTIME_NAMES if "all" in names else names} if names else {}
        result = _check_presets(list(dict.fromkeys(subjects or ())), for_all | runtimes, verbose)
        print(result, flush=True)
        github.tell(result, "layerparity check")
    write_reports(result, json_path, html_path)
    return EXIT_STATUS[result.verdict]


def _check_presets(presets: list[str], options: dict[str, Any], verbose: bool) -> Report:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # New processes would not see what this one has done to the frameworks or the twins, and
    # their logs would be lost.
    stays_here = verbose or {"torch", "tensorflow"} & set(sys.modules)
    workers = 0 if stays_here else min(cores, MOST_WORKERS)
    with frameworks_silenced(verbose), shown_progress() as show:
        return layerparity.check_twins(*presets, **options, workers=workers, progress=show)
