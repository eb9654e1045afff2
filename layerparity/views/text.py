"""A report as plain text that fits one screen."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from layerparity.report import EXIT_STATUS, PropertyResult, Report, Summary

WIDTH = 100


def printable(text: object) -> str:
    """Names come from users' files and models, and must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def share(error: float, allowance: float) -> float:
    return error / allowance if allowance else float(bool(error))


def headline(report: Report) -> str:
    if report.ok:
        return (
            f"EQUAL in {report.cases} cases: the error closest to its allowance is "
            f"{report.error:.2g}, where {report.allowance:.2g} is allowed"
        )
    failed = sum(case.outcome == "different" for case in report.tried)
    return report.verdict.upper() + (f" in {failed} of {report.cases} cases" if failed else "")


def facts(report: Report) -> list[tuple[str, str]]:
    layers = [
        "not found" if name is None else name or "(the model itself)"
        for name in (report.layer, report.port_layer)
    ]
    located = report.layer is not None or report.port_layer is not None
    rows = [
        ("smallest shape", ", ".join(f"{k}={v}" for k, v in (report.shape or {}).items())),
        ("finding", report.finding),
        ("first layer", f"{layers[0]}  (in the port: {layers[1]})" if located else None),
        ("cause", report.cause if report.verdict == "different" else None),
        ("evidence", report.evidence),
        ("fix", report.fix),
        ("repeat", report.repeat),
        *(("note", note) for note in report.notes),
    ]
    return [(label, printable(text)) for label, text in rows if text]


def property_rows(results: list[PropertyResult]) -> list[tuple[str, ...]]:
    """One row a property, over all presets."""
    order = list(dict.fromkeys(result.property for result in results))
    by_property = sorted(results, key=lambda result: order.index(result.property))
    rows: list[tuple[str, ...]] = [("property", "cases", "error", "allowance", "in", "result")]
    for name, group in groupby(by_property, key=lambda result: result.property):
        each = list(group)
        top = max(each, key=lambda r: (not r.ok, share(r.error, r.allowance)))
        exact = "exact" if top.ok else "-"
        figures = [f"{n:.1e}" if top.allowance else exact for n in (top.error, top.allowance)]
        where = top.preset if top.allowance or not top.ok else "all"
        cases = str(sum(result.cases for result in each))
        rows.append((name, cases, *figures, where, "ok" if top.ok else "FAILED"))
    return rows


def render(report: Report) -> str:
    lines = [table(property_rows(report.properties)), ""] if report.properties else []
    lines.append(headline(report))
    for label, text in facts(report):
        margin = f"  {label:<16}"
        if label == "repeat":  # A wrapped command cannot be pasted.
            lines.append(margin + text)
        else:
            indents = {"initial_indent": margin, "subsequent_indent": " " * len(margin)}
            lines += textwrap.wrap(text, WIDTH, **indents)  # type: ignore[arg-type]
    return "\n".join(lines)


def summary_headline(summary: Summary) -> str:
    verdicts = [report.verdict for report in summary.pairs.values()]
    counts = (f"{verdicts.count(word)} {word}" for word in EXIT_STATUS if word in verdicts)
    return f"{summary.verdict.upper()}: of {len(verdicts)} pairs, {', '.join(counts)}"


def pair_rows(summary: Summary) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("pair", "result", "cases", "first layer", "cause")]
    for target, report in summary.pairs.items():
        found = dict(facts(report))
        where = (found.get(label, "-") for label in ("first layer", "cause"))
        rows.append((printable(target), report.verdict, str(report.cases), *where))
    return rows


def render_summary(summary: Summary) -> str:
    return f"{table(pair_rows(summary))}\n\n{summary_headline(summary)}"
