"""Writing `--json` and `--html`, and never over an input.

Users' code may read any file, through libraries that we cannot watch. So a report replaces only
an earlier report or an empty file.
"""

import json
import re
from contextlib import ExitStack
from pathlib import Path

from layerparity.report import Report, Summary
from weight_transfer.staging import require_writable, staged

_REPORT_START = re.compile(
    rb'\{\s*"ok":\s*\w+,\s*"verdict":|<!doctype html>.*<title>layerparity: ', re.DOTALL
)


def require_report_paths(json_path: Path | None, html_path: Path | None) -> None:
    paths = [path for path in (json_path, html_path) if path]
    for path in paths:
        require_writable(path, force=True)
        require_writable(path.resolve(), force=True)
        if path.exists() and not _is_replaceable(path.resolve()):
            raise ValueError(
                f"{path} exists and is not a report, so it may be an input; "
                "choose another name, or delete it first"
            )
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"--json and --html both name {html_path}; give each its own file")


def _is_replaceable(path: Path) -> bool:
    if not path.is_file() or path.suffix == ".py":  # An empty __init__.py is an input too.
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return not start.strip() or bool(_REPORT_START.match(start))


def write_reports(result: Report | Summary, json_path: Path | None, html_path: Path | None) -> None:
    require_report_paths(json_path, html_path)  # The run may have made files.
    texts = {}
    if json_path:
        texts[json_path] = json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"
    if html_path:
        texts[html_path] = result.to_html()
    with ExitStack() as drafts:  # Neither takes its place until both are written.
        for path, text in texts.items():
            draft = drafts.enter_context(staged(path.resolve(), force=True))
            draft.write_text(text, encoding="utf-8")
