"""`layerparity check`"""

import json
import os
import runpy
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import layerparity
from layerparity.pairs.pair import summary_of
from layerparity.report import EXIT_STATUS, Report
from layerparity.runtimes import RUNTIME_NAMES
from layerparity.views.progress import shown_progress
from layerparity.views.text import printable
from weight_transfer.running.frameworks import framework_of
from weight_transfer.staging import require_writable, staged

# Each worker holds both frameworks, which is about 1 GB.
MOST_WORKERS = 4


def check(
    subjects: Annotated[
        list[str] | None,
        Argument(metavar="[PRESET... | FILE.py:NAME]", help="By default, every preset."),
    ] = None,
    examples: Annotated[int | None, Option(min=1, help="Random cases to try.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Repeats a run.")] = None,
    runtime: Annotated[
        list[str] | None, Option(help=f"For presets: all, or any of {', '.join(RUNTIME_NAMES)}.")
    ] = None,
    json_path: Annotated[Path | None, Option("--json", help="Write the report as JSON.")] = None,
    html_path: Annotated[Path | None, Option("--html", help="Write it as a web page.")] = None,
) -> int:
    """Check the built-in twins, or your own pair.

    NAME is a tuple (reference, port, *inputs), or a function that returns one. A dict at its end
    holds options for layerparity.check.
    """
    for path in filter(None, (json_path, html_path)):
        require_writable(path, force=True)
    given = {name: n for name, n in (("examples", examples), ("seed", seed)) if n is not None}
    subjects = subjects or []
    if any(":" in subject or subject.endswith(".py") for subject in subjects):
        if len(subjects) > 1 or runtime:
            raise ValueError("a pair of your own is checked alone, and takes no --runtime")
        report = _check_pair(subjects[0], given)
    else:
        names = [name.strip() for listed in runtime or () for name in listed.split(",")]
        runtimes = {"runtimes": RUNTIME_NAMES if "all" in names else names} if names else {}
        report = _check_presets(subjects, given | runtimes)
    print(report)
    if json_path:
        _write(json_path, json.dumps(report.to_dict(), indent=2, allow_nan=False) + "\n")
    if html_path:
        _write(html_path, report.to_html())
    return EXIT_STATUS[report.verdict]


def _check_presets(presets: list[str], options: dict[str, Any]) -> Report:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # New processes would not see what this one has done to the frameworks or the twins.
    workers = 0 if {"torch", "tensorflow"} & set(sys.modules) else min(cores, MOST_WORKERS)
    with shown_progress() as show:
        return layerparity.check_twins(*presets, **options, workers=workers, progress=show)


def _check_pair(target: str, given: dict[str, int]) -> Report:
    file, _, name = target.rpartition(":")
    if not (file and name.isidentifier()):
        raise ValueError(f"{target} names no pair; write it as path/to/file.py:name")
    if not Path(file).is_file():
        raise ValueError(f"{file}: no such file; check the path")
    sys.path.insert(0, str(Path(file).resolve().parent))  # As for a script.
    try:
        defined = runpy.run_path(file, run_name=Path(file).stem)
        pair = defined.get(name)
        pair = pair() if callable(pair) and framework_of(pair) is None else pair
    except (Exception, SystemExit) as error:
        raise ValueError(f"{target} raised {summary_of(error)}; mend the file") from error
    if not isinstance(pair, tuple | list) or len(pair) < 3:
        what = "not a pair" if name in defined else f"not defined in {file}"
        raise ValueError(f"{name} is {what}; make it (reference, port, Input(...)), or return that")
    *arguments, options = pair if isinstance(pair[-1], dict) else (*pair, {})
    report = layerparity.check(*arguments, **options | given)
    flags = [word for flag, n in given.items() for word in (f"--{flag}", str(n))]
    command = printable(shlex.join(["layerparity", "check", target, *flags]))
    return report if report.ok else replace(report, repeat=command)


def _write(path: Path, text: str) -> None:
    with staged(path.resolve(), force=True) as draft:
        draft.write_text(text, encoding="utf-8")
