"""`layerparity check`"""

import os
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import layerparity
from layerparity.commands.loading import TargetError, without_options
from layerparity.commands.report_files import require_report_paths, write_reports
from layerparity.commands.screen import Verbose, frameworks_silenced
from layerparity.commands.targets import is_target, with_target
from layerparity.recording.reading import is_recording
from layerparity.report import EXIT_STATUS, Report, Summary
from layerparity.twins.runtimes import RUNTIME_NAMES
from layerparity.views.progress import shown_progress
from layerparity.views.text import printable

# Each worker holds both frameworks, which is about 1 GB.
MOST_WORKERS = 4


def check(
    subjects: Annotated[
        list[str] | None,
        Argument(
            metavar="[PRESET... | FILE.py:NAME... | MODULE:NAME...]",
            help="By default, every preset.",
        ),
    ] = None,
    examples: Annotated[int | None, Option(min=1, help="Random cases to try.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Repeats a run.")] = None,
    runtime: Annotated[
        list[str] | None, Option(help=f"For presets: all, or any of {', '.join(RUNTIME_NAMES)}.")
    ] = None,
    json_path: Annotated[Path | None, Option("--json", help="Write the report as JSON.")] = None,
    html_path: Annotated[Path | None, Option("--html", help="Write it as a web page.")] = None,
    verbose: Verbose = False,
) -> int:
    """Check the built-in twins, or your own pairs.

    NAME is a tuple (reference, port, *inputs), or a function that returns one. A dict at its end
    holds options for layerparity.check.
    """
    require_report_paths(json_path, html_path)
    given = {name: n for name, n in (("examples", examples), ("seed", seed)) if n is not None}
    subjects = list(dict.fromkeys(subjects or ()))
    result: Report | Summary
    if any(map(is_target, subjects)):
        if runtime or not all(map(is_target, subjects)):
            raise ValueError(
                "pairs of your own take no presets and no --runtime; write each as file.py:name"
            )
        result = _check_pairs(subjects, given, verbose)
    else:
        names = [name.strip() for listed in runtime or () for name in listed.split(",")]
        runtimes = {"runtimes": RUNTIME_NAMES if "all" in names else names} if names else {}
        result = _check_presets(subjects, given | runtimes, verbose)
        print(result, flush=True)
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


def _check_pairs(targets: list[str], given: dict[str, int], verbose: bool) -> Report | Summary:
    if len(targets) == 1:
        return _shown_check(targets[0], given, verbose)
    reports = {}
    for target in targets:
        print(printable(target), flush=True)
        reports[target] = _shown_check(target, given, verbose)
        print()
    print(summary := Summary(reports), flush=True)
    return summary


def _shown_check(target: str, given: dict[str, int], verbose: bool) -> Report:
    try:
        report = with_target(target, partial(_check_pair, target, given), verbose)
        print(report, flush=True)
    except TargetError as error:
        print(f"{error.trace}error: {printable(error)}", file=sys.stderr, flush=True)
        report = Report("could not run", finding=str(error), cause="unknown")
    return report


def _check_pair(target: str, given: dict[str, int], pair: Any) -> Report:
    if not isinstance(pair, tuple | list) or len(pair) < (2 if any(map(is_recording, pair)) else 3):
        raise ValueError(
            f"{target} is not a pair; make it (reference, port, Input(...)), or return that"
        )
    arguments, options = without_options(pair)
    options = options | given
    report = layerparity.check(*arguments, **options)
    flags = [word for flag, n in given.items() for word in (f"--{flag}", str(n))]
    command = printable(shlex.join(["layerparity", "check", target, *flags]))
    return report if report.ok else replace(report, repeat=command)
