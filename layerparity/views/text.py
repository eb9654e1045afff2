"""A report as plain text."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_UP, Context
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A report shows itself through its views.
    from layerparity.report import Fault, PropertyResult, Report, Summary


WIDTH, MOST_LISTED, MOST_FAULTS = 100, 6, 12
Rows = list[tuple[str, str]]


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
        return _headline_of_a_pass(report)
    failed = sum(case.outcome == "different" for case in report.tried)
    if not failed or report.verdict != "different":
        return report.verdict.upper()
    several = f", with {len(report.faults)} faults" if len(report.faults) > 1 else ""
    return f"DIFFERENT in {failed} of {report.cases} cases{several}"


def _headline_of_a_pass(report: Report) -> str:
    words = "EQUAL" if report.snr is None else f"EQUAL at {report.precision}"
    words += f" in {counted(report.cases, 'case')}"
    if report.properties:
        presets = {result.preset for result in report.properties}
        properties = {result.property for result in report.properties}
        words += f" of {counted(len(presets), 'preset')} and {len(properties)} properties"
    if sizes := _sizes_in_words(report.sizes):
        words += f" ({sizes})"
    if report.unchecked:
        words += f", with {len(report.unchecked)} unchecked"
    if report.resolution is None:
        return words
    if report.resolution == 0:
        return f"{words}: any change of an output would have failed"
    return f"{words}: outputs off by {_as_a_percentage(report.resolution)} would have failed"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _sizes_in_words(sizes: Mapping[str, tuple[int, int]]) -> str:
    return ", ".join(
        f"{printable(axis)} {low}" if low == high else f"{printable(axis)} {low} to {high}"
        for axis, (low, high) in sizes.items()
    )


def _as_a_percentage(share: float) -> str:
    """To two digits, and rounded up, so that what is said stays true."""
    percent = Context(prec=2, rounding=ROUND_UP).create_decimal(f"{100 * share:.6g}")
    return f"{percent:f}%"


def facts(report: Report) -> Rows:
    """All but the faults."""
    rows = [
        ("smallest shape", ", ".join(f"{k}={v}" for k, v in (report.shape or {}).items())),
        ("finding", report.finding),
        ("fix", None if report.faults else report.fix),
        ("signal to noise", None if report.snr is None else f"{report.snr:g} dB"),
        (
            "lose the most",
            ", ".join(f"{layer_name(p)} (to {n:g} dB)" for p, n in report.lossy_layers),
        ),
        ("unchecked", listed(report.unchecked)),
        ("repeat", report.repeat),
        *(("note", note) for note in report.notes),
    ]
    return [(label, printable(text)) for label, text in rows if text]


def layer_name(path: str | None) -> str:
    return "not found" if path is None else printable(path) or "(the model itself)"


def listed(paths: Sequence[str]) -> str:
    more = f", and {len(paths) - MOST_LISTED} more" * (len(paths) > MOST_LISTED)
    return ", ".join(map(layer_name, paths[:MOST_LISTED])) + more


def fault_facts(fault: Fault) -> Rows:
    is_placed = fault.layer is not None or fault.port_layer is not None
    rows = [
        (
            "layer",
            f"{layer_name(fault.layer)}  (in the port: {layer_name(fault.port_layer)})" * is_placed,
        ),
        ("also in", listed(fault.also_in)),
        ("evidence", fault.evidence),
        ("fix", fault.fix),
    ]
    return [(label, printable(text)) for label, text in rows if text]


def short_source(source: str) -> str:
    """From the working folder, if it lies in there."""
    return printable(source.removeprefix(os.getcwd() + os.sep))  # noqa: PTH109


def _source_rows(fault: Fault) -> Iterator[tuple[str, str]]:
    sides = (("reference", fault.source, fault.code), ("port", fault.port_source, fault.port_code))
    for role, source, code in sides:
        if source:
            line = dict(code).get(int(source.rpartition(":")[2]), "")
            yield role, f"{short_source(source)}  {printable(line.strip())}"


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
    lines += [headline(report), *_wrapped(facts(report))]
    for number, fault in enumerate(report.faults[:MOST_FAULTS], 1):
        *place, evidence, fix = [*fault_facts(fault), *[("fix", "")] * (not fault.fix)]
        lines += [
            f"fault {number}: {fault.cause}",
            *_wrapped([*place, *_source_rows(fault), evidence, fix]),
        ]
    if len(report.faults) > MOST_FAULTS:
        lines.append(
            f"The JSON and HTML reports have {len(report.faults) - MOST_FAULTS} more faults."
        )
    return "\n".join(lines)


def _wrapped(rows: Rows) -> Iterator[str]:
    for label, text in rows:
        margin = f"  {label:<16}"
        if label in ("repeat", "reference", "port"):  # A wrapped command or path cannot be pasted.
            yield margin + text
        else:
            indents = {"initial_indent": margin, "subsequent_indent": " " * len(margin)}
            yield from textwrap.wrap(text, WIDTH, **indents)  # type: ignore[arg-type]


def summary_headline(summary: Summary) -> str:
    verdicts = [report.verdict for report in summary.pairs.values()]
    counts = (f"{verdicts.count(word)} {word}" for word in sorted(set(verdicts), key=len))
    return f"{summary.verdict.upper()}: of {len(verdicts)} pairs, {', '.join(counts)}"


def pair_rows(summary: Summary) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("pair", "result", "cases", "first layer", "cause")]
    for target, report in summary.pairs.items():
        where = (layer_name(report.layer), str(report.cause)) if report.faults else ("-", "-")
        rows.append((printable(target), report.verdict, str(report.cases), *where))
    return rows


def render_summary(summary: Summary) -> str:
    return f"{table(pair_rows(summary))}\n\n{summary_headline(summary)}"
