"""A report under GitHub Actions: an annotation for each fault, and its text on the job's page."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from layerparity.results import Fault, ReportData
from layerparity.views import text

# What the runner takes for the end of a part, unless it is written as %XX.
_IN_A_MESSAGE, _IN_A_PROPERTY = "%\r\n", "%\r\n:,"


def tell(report: ReportData, name: str = "") -> None:
    """It does nothing anywhere else. `name` says what was checked, and is the test's by default."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    name = name or os.environ.get("PYTEST_CURRENT_TEST", "").removesuffix(" (call)")
    errors = [_annotation_of(fault) for fault in report.faults]
    if not (report.ok or errors):
        errors = [_annotation(report.verdict, [report.finding, report.fix])]
    if errors:
        print("", *errors, sep="\n", flush=True)  # A command has to start its line.
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        # The verdict must not hang on a page that cannot be written.
        with suppress(OSError), Path(summary).open("a", encoding="utf-8") as file:
            file.write(_in_markdown(report, name))


def _annotation_of(fault: Fault) -> str:
    rows = [f"{label}: {words}" for label, words in text.fault_facts(fault)]
    return _annotation(fault.cause, rows, _place_of(fault.port_source))


def _place_of(source: str | None) -> dict[str, str]:
    """GitHub wants a path from the repository's root."""
    file, _, line = (source or "").rpartition(":")
    if not Path(file).is_file():
        return {}
    root, path = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve(), Path(file).resolve()
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return {"file": shown.as_posix(), "line": line}


def _annotation(
    title: str, lines: Sequence[str | None], place: Mapping[str, str] | None = None
) -> str:
    properties = {**(place or {}), "title": f"layerparity: {title}"}
    listed = ",".join(
        f"{key}={_escaped(value, _IN_A_PROPERTY)}" for key, value in properties.items()
    )
    message = "\n".join(text.printable(line) for line in lines if line)
    return f"::error {listed}::{_escaped(message, _IN_A_MESSAGE)}"


def _escaped(words: str, special: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in special else each for each in words)


def _in_markdown(report: ReportData, name: str) -> str:
    """All that comes from the user is in a block of code, whose fence nothing in it can close."""
    body = "\n".join(filter(None, [text.printable(name), text.render(report)]))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"### layerparity: {report.verdict}\n\n{fence}text\n{body}\n{fence}\n\n"
