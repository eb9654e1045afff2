"""A report as plain text: a headline, rows of facts, and then each fault with its rows.

The web page shows the same headline and rows, so those are made apart from their layout.
"""

import math
import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_UP, Context

from layerparity.results import Fault, Logits, PropertyResult, ReportData, SummaryData

WIDTH, LABEL_WIDTH = 100, 16
# More layers than this are only counted, and more faults are left to the JSON and HTML reports.
MOST_LISTED, MOST_FAULTS = 6, 12
# Of more chunks, the first ones and the last are shown.
MOST_CHUNKS = 8
# A wrapped command or path cannot be pasted.
_NEVER_WRAPPED = ("input", "repeat", "reference", "port")
# Each is a label and its text.
Rows = list[tuple[str, str]]


def printable(text: object) -> str:
    """Names come from users' files and models, and must not steer the terminal. Nor may they steer
    GitHub Actions, which takes "##[" in a log for a command, and "::" that starts a line."""
    shown = "".join(
        c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text)
    )
    return _as_no_command(shown.replace("##[", "##\\["))


def _as_no_command(line: str) -> str:
    return re.sub(r"^(\s*)::", r"\1\\::", line)


def table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def share(error: float, allowance: float) -> float:
    """Where nothing is allowed, any error takes all of it."""
    if allowance:
        return error / allowance
    return 1.0 if error else 0.0


def headline(report: ReportData) -> str:
    if report.ok:
        return _headline_of_a_pass(report)
    failed = sum(case.outcome == "different" for case in report.tried)
    if not failed or report.verdict != "different":
        return report.verdict.upper()
    several = f", with {len(report.faults)} faults" if len(report.faults) > 1 else ""
    return f"DIFFERENT in {failed} of {report.cases} cases{several}"


def _headline_of_a_pass(report: ReportData) -> str:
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


def facts(report: ReportData) -> Rows:
    """All but the faults."""
    shape = ", ".join(f"{axis}={size}" for axis, size in (report.shape or {}).items())
    lossy = ", ".join(f"{layer_name(path)} (to {snr:g} dB)" for path, snr in report.lossy_layers)
    rows = [
        *(("input", each) for each in report.inputs),
        ("smallest shape", shape),
        ("chunk sizes", _chunks_in_words(report)),
        ("finding", report.finding),
        ("fix", None if report.faults else report.fix),
        ("signal to noise", None if report.snr is None else f"{report.snr:g} dB"),
        ("lose the most", lossy),
        *_of_the_logits(report.logits),
        ("unchecked", listed(report.unchecked)),
        ("repeat", report.repeat),
        *(("note", note) for note in report.notes),
    ]
    return _filled(rows)


def _of_the_logits(logits: Logits | None) -> Rows:
    if logits is None:
        return []
    inputs = "your samples" if logits.is_of_samples else "random inputs"
    agreeing = round(logits.top1_agreement * logits.rows)
    share = math.floor(1000 * logits.top1_agreement) / 1000  # So that 100% means all.
    return [
        (
            "top-1 agreement",
            f"{share:.1%} ({agreeing:,} of {logits.rows:,} rows of {logits.output}, on {inputs})",
        ),
        ("KL divergence", f"{logits.kl_divergence:.2g} nats for each row"),
    ]


def listed_chunks(sizes: Sequence[int]) -> str:
    words = list(map(str, sizes))
    if len(sizes) <= MOST_CHUNKS:
        return ", ".join(words)
    return f"{', '.join(words[: MOST_CHUNKS - 2])}, ..., {words[-1]} ({len(sizes)} in all)"


def _chunks_in_words(report: ReportData) -> str:
    words = listed_chunks(report.chunks)
    if report.first_frame is None:
        return words
    return f"{words}; it first differs in chunk {report.first_chunk}, at frame {report.first_frame}"


def layer_name(path: str | None) -> str:
    return "not found" if path is None else printable(path) or "(the model itself)"


def listed(paths: Sequence[str]) -> str:
    names = [layer_name(path) for path in paths[:MOST_LISTED]]
    if len(paths) > MOST_LISTED:
        names.append(f"and {len(paths) - MOST_LISTED} more")
    return ", ".join(names)


def fault_facts(fault: Fault) -> Rows:
    """All but its source lines."""
    return [*_where(fault), *_why(fault)]


def _where(fault: Fault) -> Rows:
    layers = None
    if fault.layer is not None or fault.port_layer is not None:
        layers = f"{layer_name(fault.layer)}  (in the port: {layer_name(fault.port_layer)})"
    return _filled([("layer", layers), ("also in", listed(fault.also_in))])


def _why(fault: Fault) -> Rows:
    return _filled([("evidence", fault.evidence), ("fix", fault.fix)])


def _filled(rows: Sequence[tuple[str, str | None]]) -> Rows:
    return [(label, printable(text)) for label, text in rows if text]


def line_number(source: str) -> int:
    return int(source.rpartition(":")[2])


def short_source(source: str) -> str:
    """From the working folder, if it lies in there."""
    return printable(source.removeprefix(os.getcwd() + os.sep))  # noqa: PTH109


def _source_rows(fault: Fault) -> Iterator[tuple[str, str]]:
    sides = (("reference", fault.source, fault.code), ("port", fault.port_source, fault.port_code))
    for role, source, code in sides:
        if source:
            line = dict(code).get(line_number(source), "")
            yield role, f"{short_source(source)}  {printable(line.strip())}"


def property_rows(results: list[PropertyResult]) -> list[tuple[str, ...]]:
    """One row a property, over all presets."""
    by_property: dict[str, list[PropertyResult]] = {}
    for result in results:
        by_property.setdefault(result.property, []).append(result)
    heading = ("property", "cases", "error", "allowance", "in", "result")
    return [heading, *map(_property_row, by_property.values())]


def _property_row(results: list[PropertyResult]) -> tuple[str, ...]:
    worst = max(results, key=lambda each: (not each.ok, share(each.error, each.allowance)))
    if worst.allowance:
        figures = (f"{worst.error:.1e}", f"{worst.allowance:.1e}", worst.preset)
    elif worst.ok:
        figures = ("exact", "exact", "all")
    else:
        figures = ("-", "-", worst.preset)
    cases = sum(result.cases for result in results)
    return worst.property, str(cases), *figures, "ok" if worst.ok else "FAILED"


def render(report: ReportData) -> str:
    lines = [table(property_rows(report.properties)), ""] if report.properties else []
    lines += [headline(report), *_wrapped(facts(report))]
    for number, fault in enumerate(report.faults[:MOST_FAULTS], 1):
        lines.append(f"fault {number}: {fault.cause}")
        lines += _wrapped([*_where(fault), *_source_rows(fault), *_why(fault)])
    if len(report.faults) > MOST_FAULTS:
        lines.append(
            f"The JSON and HTML reports have {len(report.faults) - MOST_FAULTS} more faults."
        )
    return "\n".join(lines)


def _wrapped(rows: Rows) -> Iterator[str]:
    for label, text in rows:
        margin = f"  {label:<{LABEL_WIDTH}}"
        if label in _NEVER_WRAPPED:
            yield margin + text
        else:
            indent = " " * len(margin)
            lines = textwrap.wrap(text, WIDTH, initial_indent=margin, subsequent_indent=indent)
            yield from map(_as_no_command, lines)


def summary_headline(summary: SummaryData) -> str:
    verdicts = [report.verdict for report in summary.pairs.values()]
    counts = (f"{verdicts.count(word)} {word}" for word in sorted(set(verdicts), key=len))
    return f"{summary.verdict.upper()}: of {len(verdicts)} pairs, {', '.join(counts)}"


def pair_rows(summary: SummaryData) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("pair", "result", "cases", "first layer", "cause")]
    for target, report in summary.pairs.items():
        where = (layer_name(report.layer), str(report.cause)) if report.faults else ("-", "-")
        rows.append((printable(target), report.verdict, str(report.cases), *where))
    return rows


def render_summary(summary: SummaryData) -> str:
    return f"{table(pair_rows(summary))}\n\n{summary_headline(summary)}"
